"""The small pictures that the results page shows, made from the outputs alone."""

import contextlib
from pathlib import Path

import numpy as np
from PIL import Image

from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.atomic import drafts
from segtool.io.partners import open_label_map, open_partner

SIDE = 480
FOLDER = ".gallery"  # hidden, so that no later search takes these for inputs
_RAMP = np.column_stack(
    [
        np.interp(np.arange(256), [0, 64, 160, 255], stops)
        for stops in ([12, 110, 240, 255], [12, 30, 100, 245], [30, 120, 50, 170])
    ]
)


def _middle_plane(scene: Scene) -> np.ndarray:
    """(bands, y, x) from the middle frame and depth, thinned to about twice the picture's size."""
    depth, height, width = scene.extent
    step = max(max(height, width) // SIDE, 1)
    plane = Window(scene.frames // 2, (depth // 2, 0, 0), (depth // 2 + 1, height, width))
    rows: dict[int, list[np.ndarray]] = {}
    for part in plane.split((1, 256, 8192)):
        rows.setdefault(part.start[1], []).append(
            scene.stored(part)[:, 0, -part.start[1] % step :: step, -part.start[2] % step :: step].copy()
        )
    return np.block([[rows[top] for top in rows]])


def _render(kind: str, files: dict[str, Path], palette: np.ndarray) -> Image.Image:
    if kind == "overlay":
        return Image.open(files[kind], formats=["PNG"])
    if kind == "labels":
        return Image.fromarray(palette.take(_middle_plane(open_label_map(files[kind]).scene)[0], axis=0, mode="clip"))
    shares = (
        open_partner(files[kind], open_label_map(files["labels"]), "score map").scene
        if "labels" in files
        else open_label_map(files[kind]).scene
    )
    best = _middle_plane(shares).max(axis=0)
    return Image.fromarray(_RAMP.astype(np.uint8)[(np.clip(2 * (1 - best) * (best > 0), 0, 1) * 255).astype(np.uint8)])


def thumbnails(root: Path, key: str, files: dict[str, Path], palette: np.ndarray) -> dict[str, Path]:
    """A picture for each of the `files` that can be read. `key` changes when they do."""
    made = {}
    for kind in files:
        target = root / FOLDER / f"{key}-{kind}.{'jpg' if kind == 'overlay' else 'png'}"
        with contextlib.suppress(SegtoolError, Image.UnidentifiedImageError):
            if not target.exists():
                with _render(kind, files, palette) as picture, drafts() as pending:
                    picture.thumbnail(
                        (SIDE, SIDE), Image.Resampling.NEAREST if kind == "labels" else Image.Resampling.BILINEAR
                    )
                    picture.save(
                        pending.of(target), "JPEG" if kind == "overlay" else "PNG", quality=88, compress_level=1
                    )
            made[kind] = target
    return made
