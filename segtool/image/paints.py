"""The distinct values of a label image, and which of them are the blank ground."""

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.blends import BLEND, erase_rims, true_paints
from segtool.image.scene import Scene
from segtool.image.tiles import Window

BLANK = -1  # blends, transparent pixels, and places that the labels do not cover
MAX_DISTINCT = 20_000
WHITE_GROUND = 0.75
OFF_WHITE = 20
FEWEST_LOSSY_PIXELS = 8
NEARLY_WHOLE = 1e-3


def codes_of(scene: Scene, window: Window, coarse: bool) -> np.ndarray:
    """One integer for each pixel: its index, or its colour as 0xAARRGGBB with 0 for transparent."""
    stored = scene.stored(window)
    if len(stored) == 1 and not coarse:
        values = stored[0]
        if values.dtype.kind == "f":
            values = np.where(scene.read(window).valid, values, BLANK)
            if (np.abs(values - np.rint(values)) > NEARLY_WHOLE).any():
                raise SegtoolError("labels must be whole numbers; for probabilities use --scores")
            if np.abs(values).max() > 2**53:
                raise SegtoolError(
                    f"the labels hold {np.abs(values).max():g}; declare that as their nodata, or save 0 there"
                )
            values = np.rint(values)
        codes = values.astype(np.int64)
        return np.where(scene.unmasked(window), codes, BLANK) if scene.masks else codes
    if scene.bands not in (1, 3):
        raise SegtoolError(f"labels have {scene.bands} bands; save an index map or an RGB picture")
    top = float(stored.max()) if stored.dtype.kind == "f" or stored.dtype == bool else 255
    stored = stored >> 8 if stored.dtype == np.uint16 else stored * 255.0 if top <= 1 else stored
    channels = stored.astype(np.int64)
    if coarse:  # JPEG scatters each paint over many near colours
        channels = (channels + 8) // 17 * 17
    red, green, blue = np.broadcast_to(channels[: scene.bands], (3, *window.shape))
    opacity = channels[-1] if scene.alpha else 255
    return np.where((opacity > 0) & scene.unmasked(window), opacity << 24 | red << 16 | green << 8 | blue, 0)


def blank_paints(rgba: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which values are the unpainted canvas: transparent, or else white or black."""
    rgb, grey = rgba[:, :3].astype(np.int64), is_grey(rgba)
    # Paper and dark themes are a little off, where the values are colours and not ids.
    slack = np.where((np.arange(len(rgb)) == counts.argmax()) & (not grey), OFF_WHITE, 0)
    clear, black, white = rgba[:, 3] == 0, *(np.abs(rgb - level).max(axis=1) <= slack for level in (0, 255))
    mostly_white = counts @ white >= WHITE_GROUND * counts.sum() and len(counts) > 2
    return clear if clear.any() else white if mostly_white or (not grey and counts @ white > counts @ black) else black


def is_grey(rgba: np.ndarray) -> bool:
    return bool((rgba[:, :3] == rgba[:, :1]).all())


def histogram(scene: Scene, lossy: bool) -> tuple[np.ndarray, np.ndarray]:
    found = [np.unique(codes_of(scene, block, lossy), return_counts=True) for block in scene.blocks()]
    codes, place = np.unique(np.concatenate([values for values, _ in found]), return_inverse=True)
    if len(codes) > MAX_DISTINCT and (scene.stored_bands > 1 or lossy):
        raise SegtoolError(f"the labels hold {len(codes):,} distinct values; paint strokes on a blank layer")
    return codes, np.bincount(place, np.concatenate([tally for _, tally in found]))


def without_blends(
    scene: Scene, codes: np.ndarray, rgba: np.ndarray, ground: int, lossy: bool
) -> tuple[np.ndarray, Scene | None]:
    """The code that each code stands for, or BLEND; and if any is a blend, every pixel's place among the codes."""
    paints = np.column_stack([rgba[:, :3] * rgba[:, 3:].astype(float) / 255, rgba[:, 3]])
    frames = [np.searchsorted(codes, codes_of(scene, w, lossy)).astype(np.int16) for w in scene.frame_windows()]
    index = np.concatenate(frames)
    owner = true_paints(index, paints, ground, lossy)
    if (owner != BLEND).all():
        return owner, None
    erase_rims(index, owner, paints, ground, FEWEST_LOSSY_PIXELS if lossy else 1)
    return owner, Scene(index.reshape(scene.grid), "TZYX")
