"""Reading a label image: its values or paints, its ground, and what kind of map it is."""

import numpy as np

from segtool.image import grounds
from segtool.image.blends import BLEND
from segtool.image.marks import SMALL_IDS, WHITE, Marks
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


def _are_objects(marks: Marks, image: Scene, counts: np.ndarray) -> bool:
    if marks.ground is None or marks.coarse or len(counts) <= grounds.FEWEST_OBJECTS:
        return False
    if np.median(counts) < grounds.SMALLEST_OBJECT:  # the blends of a soft brush
        return False
    seen = list(grounds.views(image, marks.places, marks.ground, marks.frame))
    return grounds.ids_are_objects(seen, marks.ground, counts if marks.scene.frames == 1 else None, image.extent)


def _what_white_is(marks: Marks, image: Scene, owner: np.ndarray) -> str:
    """Where it was taken for the ground. Among colours it seldom is a class, so there the ground wins a doubt."""
    ground = marks.ground
    if ground is None or marks.paints[ground] != WHITE or marks.ignored(None) != marks.keys[ground]:
        return ""
    if len(set(owner.tolist()) - {BLEND}) < 3:
        return ""
    seen = grounds.views(image, lambda window: owner[marks.places(window)], ground, marks.frame)
    verdict = grounds.what_white_is(list(seen), ground)
    return "ground" if verdict == "unclear" and marks.painted else verdict


def read_marks(
    scene: Scene,
    palette: np.ndarray | None = None,
    lossy: bool = False,
    image: Scene | None = None,
    frame: int | None = None,
    kind: str | None = None,
) -> Marks:
    """`palette` is (N, 4) RGBA for an image of indices. `kind` is --label-kind."""
    codes, counts = histogram(scene, lossy)
    indexed = scene.stored_bands == 1 and not lossy
    rgba, absent = _rgba(codes, palette, indexed), np.isin(codes, (*scene.nodata, BLANK)) & indexed
    marks = Marks(scene, codes, codes, codes, _ground(rgba, counts, ~absent | (codes == 0)), False, palette is not None)
    marks.coarse, marks.frame, marks.objects = lossy, frame, kind == "objects"
    if image and kind is None and _are_objects(marks, image, counts):
        marks.objects, marks.notes = True, [OBJECTS_NOTE]
    owner, cleaned, ground = np.arange(len(codes)), None, marks.ground
    exact = marks.objects or (
        indexed and (absent[codes != 0].any() or (palette is None and not SMALL_IDS <= codes.max() <= 255))
    )
    if ground is not None and not exact and len(codes) > 2:
        owner, cleaned = without_blends(scene, codes, rgba, ground, lossy)

    nothing = (owner == BLEND) | (rgba[:, 3] == 0) | absent
    marks.numbers = np.where(nothing, BLANK, (rgba[:, 0] if palette is None else codes)[owner])
    marks.paints = np.where(nothing, BLANK, (rgba[:, :3].astype(np.int64) @ [1 << 16, 1 << 8, 1])[owner])
    if palette is None:
        black_and_white = scene.alpha and not rgba[:, 3].all() and {0, 255} <= set(marks.numbers)
        marks.painted = not is_grey(rgba) or black_and_white
    else:  # a palette's indices are the ids, unless an editor packed painted strokes into it
        blank = blank_paints(rgba, counts) & ~(absent & (codes != 0))
        marks.painted = bool(cleaned or (not blank[codes == 0].any() and counts @ blank > counts.sum() / 2))
    if cleaned:
        marks.scene, marks.codes, marks.coarse = cleaned, np.arange(len(codes)), False
    if image and not marks.objects:
        marks.white = _what_white_is(marks, image, owner)
    return marks


def drawn_marks(scene: Scene, names: dict[int, str], tints: dict[int, str], frame: int | None) -> Marks:
    """For shapes and masks that were burnt into one map, which holds BLANK wherever there are none."""
    codes = histogram(scene, False)[0]
    return Marks(scene, codes, codes, codes, None, False, False, frame=frame, drawn=True, names=names, tints=tints)
