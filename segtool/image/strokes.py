"""Reading a label image: its values or paints, its ground, and what kind of map it is."""

import numpy as np

from segtool.image import grounds
from segtool.image.annotations import SMALL_IDS, WHITE, Annotations
from segtool.image.blends import BLEND
from segtool.image.paints import BLANK, blank_paints, histogram, is_grey, without_blends
from segtool.image.scene import Scene

OBJECTS_NOTE = (
    "the labels have an id for each object, so object is learned against background; "
    "if the ids are classes, give --label-kind classes"
)


def _rgba(codes: np.ndarray, palette: np.ndarray | None, indexed: bool) -> np.ndarray:
    if not indexed:
        return np.column_stack([codes >> 16 & 255, codes >> 8 & 255, codes & 255, codes >> 24])
    return np.column_stack([codes] * 3 + [np.full(len(codes), 255)]) if palette is None else palette[codes]


def _ground(rgba: np.ndarray, counts: np.ndarray, among: np.ndarray) -> int | None:
    blank = np.zeros(len(rgba), bool)
    if among.any():
        blank[among] = blank_paints(rgba[among], counts[among])
    return int((counts * blank).argmax()) if blank.any() else None


def _are_objects(annotations: Annotations, image: Scene, counts: np.ndarray) -> bool:
    if annotations.ground is None or annotations.coarse or len(counts) <= grounds.FEWEST_OBJECTS:
        return False
    if np.median(counts) < grounds.SMALLEST_OBJECT:  # the blends of a soft brush
        return False
    seen = list(grounds.views(image, annotations.places, annotations.ground, annotations.frame))
    return grounds.ids_are_objects(
        seen, annotations.ground, counts if annotations.scene.frames == 1 else None, image.extent
    )


def _what_white_is(annotations: Annotations, image: Scene, owner: np.ndarray) -> str:
    """Where it was taken for the ground. Among colours it seldom is a class, so there the ground wins a doubt."""
    ground = annotations.ground
    if ground is None or annotations.paints[ground] != WHITE or annotations.ignored(None) != annotations.keys[ground]:
        return ""
    if len(set(owner.tolist()) - {BLEND}) < 3:
        return ""
    seen = grounds.views(image, lambda window: owner[annotations.places(window)], ground, annotations.frame)
    verdict = grounds.what_white_is(list(seen), ground)
    return "ground" if verdict == "unclear" and annotations.painted else verdict


def read_annotations(
    scene: Scene,
    palette: np.ndarray | None = None,
    lossy: bool = False,
    image: Scene | None = None,
    frame: int | None = None,
    kind: str | None = None,
) -> Annotations:
    """`palette` is (N, 4) RGBA for an image of indices. `kind` is --label-kind."""
    codes, counts = histogram(scene, lossy)
    indexed = scene.stored_bands == 1 and not lossy
    rgba, absent = _rgba(codes, palette, indexed), np.isin(codes, (*scene.nodata, BLANK)) & indexed
    annotations = Annotations(
        scene, codes, codes, codes, _ground(rgba, counts, ~absent | (codes == 0)), False, palette is not None
    )
    annotations.coarse, annotations.frame, annotations.objects = lossy, frame, kind == "objects"
    if image and kind is None and _are_objects(annotations, image, counts):
        annotations.objects, annotations.notes = True, [OBJECTS_NOTE]
    owner, cleaned, ground = np.arange(len(codes)), None, annotations.ground
    exact = annotations.objects or (
        indexed and (absent[codes != 0].any() or (palette is None and not SMALL_IDS <= codes.max() <= 255))
    )
    if ground is not None and not exact and len(codes) > 2:
        owner, cleaned = without_blends(scene, codes, rgba, ground, lossy)

    nothing = (owner == BLEND) | (rgba[:, 3] == 0) | absent
    annotations.numbers = np.where(nothing, BLANK, (rgba[:, 0] if palette is None else codes)[owner])
    annotations.paints = np.where(nothing, BLANK, (rgba[:, :3].astype(np.int64) @ [1 << 16, 1 << 8, 1])[owner])
    if palette is None:
        black_and_white = scene.alpha and not rgba[:, 3].all() and {0, 255} <= set(annotations.numbers)
        annotations.painted = not is_grey(rgba) or black_and_white
    else:  # a palette's indices are the ids, unless an editor packed painted strokes into it
        blank = blank_paints(rgba, counts) & ~(absent & (codes != 0))
        annotations.painted = bool(cleaned or (not blank[codes == 0].any() and counts @ blank > counts.sum() / 2))
    if cleaned:
        annotations.scene, annotations.codes, annotations.coarse = cleaned, np.arange(len(codes)), False
    if image and not annotations.objects:
        annotations.white = _what_white_is(annotations, image, owner)
    return annotations


def drawn_annotations(scene: Scene, names: dict[int, str], tints: dict[int, str], frame: int | None) -> Annotations:
    """For shapes and masks that were burnt into one map, which holds BLANK wherever there are none."""
    codes = histogram(scene, False)[0]
    return Annotations(
        scene, codes, codes, codes, None, False, False, frame=frame, drawn=True, names=names, tints=tints
    )
