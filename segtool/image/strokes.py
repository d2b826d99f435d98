"""Reading a label image: its values or paints, its ground, and what kind of map it is."""

import numpy as np

from segtool.image import grounds
from segtool.image.blends import BLEND
from segtool.image.marks import SMALL_IDS, Marks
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


def _consult_image(marks: Marks, image: Scene, rgba: np.ndarray, counts: np.ndarray, kind: str | None) -> None:
    """Settle what the values alone leave open."""
    if marks.ground is None:
        return
    white, many = rgba[marks.ground].min() == 255, kind is None and len(counts) > grounds.FEWEST_OBJECTS
    if marks.coarse or not (white or many):
        return
    seen = list(grounds.views(image, marks.places, marks.ground, marks.frame))
    if many and not white:
        totals = counts if marks.scene.frames == 1 else None
        marks.objects = grounds.ids_are_objects(seen, marks.ground, totals, image.extent)
        marks.notes += [OBJECTS_NOTE] * marks.objects
    elif marks.palette:
        return
    elif verdict := grounds.white_is_a_class(seen, marks.ground):
        marks.ground = _ground(rgba, counts, (np.arange(len(counts)) != marks.ground) & (marks.codes != BLANK))
        marks.notes.append("the labels' white lies over something unlike the rest, so it is a class")
    else:
        marks.white_unclear = verdict is None and is_grey(rgba)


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
    if image and not marks.objects:
        _consult_image(marks, image, rgba, counts, kind)
    owner, cleaned, ground = np.arange(len(codes)), None, marks.ground
    exact = marks.objects or (indexed and (absent[codes != 0].any() or (palette is None and not SMALL_IDS <= codes.max() <= 255)))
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
    return marks


def drawn_marks(scene: Scene, names: dict[int, str], tints: dict[int, str], frame: int | None) -> Marks:
    """For shapes and masks that were burnt into one map, which holds BLANK wherever there are none."""
    codes = histogram(scene, False)[0]
    return Marks(scene, codes, codes, codes, None, False, False, frame=frame, drawn=True, names=names, tints=tints)
