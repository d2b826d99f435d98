"""Settings for what is written, and for the objects among it."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from segtool.errors import UsageError
from segtool.settings.declare import Kind, Needs, group, is_word, listed, setting, some_of, within
from segtool.settings.running import steering

USUAL_OUTPUTS = ("labels", "probs", "overlay", "report")
OUTPUTS = (*USUAL_OUTPUTS, "objects", "polygons")
CHOICES = ("none", "auto", "all")


def _object_classes(value: Any) -> Any:
    if isinstance(value, bool):
        return "auto" if value else "none"
    if is_word(value, *CHOICES):
        return value.strip().lower()
    # A name may hold spaces, so they part only numbers.
    parts = re.split(r"[,;]", value.strip("[] ")) if isinstance(value, str) and re.search(r"[^\d\s]", value) else value
    words = [word for part in listed(parts) if (word := str(part).strip())]
    if not words or any(re.fullmatch(r"-[\d.]+|0+|\d*\.\d+", word) for word in words):
        raise ValueError
    return tuple(int(word) if word.isdecimal() else word for word in words)


OBJECT_CLASSES = Kind(
    Any, "none, auto, all, or a list of class ids or names", "auto|all|LIST", _object_classes, words=CHOICES
)
Pixels = Annotated[int, within(1, 2**53)]
of_objects = partial(setting, needs=Needs("--objects", lambda settings: settings.objects != "none"))


@group
class Writing:
    write: Annotated[Sequence[str], some_of(*OUTPUTS).or_auto()] = steering(
        None, "The outputs to compute and write; default the first four, and objects under --objects."
    )
    labels_format: Literal["png", "tif"] | None = steering(
        None, "The label file's type.", needs=Needs("labels in --write", lambda settings: "labels" in settings.write)
    )
    objects: Annotated[str | Sequence[int | str], OBJECT_CLASSES] = setting(
        "none",
        "The classes to cut into objects, by id or name; auto is all but the ground.",
        needs=Needs("objects, polygons, overlay or report in --write", lambda s: {*s.write} - {"labels", "probs"}),
    )
    outline: Literal["level", "labels"] | None = of_objects(
        None, "Draw each object at its own level, or as labelled; auto takes the level for discovered classes."
    )
    keep_whole: bool = of_objects(False, "Do not split touching objects.")
    min_size: Pixels = of_objects(1, "Drop objects of fewer pixels than this.")
    max_size: Pixels | None = of_objects(None, "Drop objects of more pixels than this.")
    drop_border: bool = of_objects(False, "Drop objects that touch the image's edge, or pixels left out.")

    @property
    def cuts(self) -> bool:
        """Whether labels are cut into objects or regions."""
        return self.objects != "none" or "polygons" in self.write

    def __post_init__(self) -> None:
        """Either of --objects and --write objects implies the other."""
        if self.write is None:
            object.__setattr__(self, "write", USUAL_OUTPUTS + ("objects",) * (self.objects != "none"))
        if "objects" in self.write and self.objects == "none":
            object.__setattr__(self, "objects", "auto")
        if self.max_size and self.max_size < self.min_size:
            raise UsageError("--max-size is below --min-size, so no object could stay; swap them")
        count = getattr(self, "classes", None)  # which only some commands have
        if isinstance(count, int) and any(isinstance(word, int) and word > count for word in self.objects):
            raise UsageError(f"-k {count} gives classes 1 to {count}; choose --objects among those")
