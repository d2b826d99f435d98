"""What a user knows a class by: its id, name and colour."""

import colorsys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segtool.image.moments import Moments

_FIRST_COLOURS = "2f7ed8 f28e1c 2ca858 e0343c 9b5fd0 f2d22e 22c3d6 f07cc0 96603a a9d94a 17708a 9aa0a8"


def default_colour(class_id: int) -> str:
    first = _FIRST_COLOURS.split()
    if 1 <= class_id <= len(first):
        return f"#{first[class_id - 1]}"
    # Steps of the golden ratio keep any run of hues well apart.
    rgb = colorsys.hsv_to_rgb(class_id * 0.618034 % 1, 0.5 + class_id % 3 * 0.2, 0.95 - class_id % 2 * 0.25)
    return "#" + bytes(int(255 * part) for part in rgb).hex()


@dataclass
class Class:
    id: int
    name: str = ""
    colour: str = ""
    source: int | str | None = None  # its value or colour in the user's labels, where that is not its id
    mean: list[float] = field(default_factory=list)  # of the image's bands, for images in which it has no pixels
    covariance: list[list[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = self.name or f"class {self.id}"
        self.colour = self.colour or default_colour(self.id)

    def described(self, pixels: int, measured: Moments | None) -> dict[str, Any]:
        entry = {"id": self.id, "name": self.name, "colour": self.colour, "pixels": pixels}
        if self.source is not None:
            entry["source"] = self.source
        if measured is not None and (pixels or not self.mean):
            return entry | {"mean": measured.mean.tolist(), "covariance": measured.covariance.tolist()}
        return entry | {"mean": self.mean, "covariance": self.covariance}


def palette_of(classes: list[Class]) -> np.ndarray:
    """The RGB of each id, in at least the 256 rows that an 8-bit file's table has."""
    palette = np.zeros((max(256, *(entry.id + 1 for entry in classes)), 3), np.uint8)
    for entry in classes:
        palette[entry.id] = list(bytes.fromhex(entry.colour[1:]))
    return palette


def remember(classes: list[Class], moments: Moments) -> list[Class]:
    """Store in each class the moments of the bands that it was fitted on."""
    for entry, mean, covariance in zip(classes, moments.mean, moments.covariance, strict=True):
        entry.mean, entry.covariance = mean.tolist(), covariance.tolist()
    return classes


def dark_to_bright(moments: Moments) -> tuple[np.ndarray, list[Class]]:
    """The occupied classes' indices in order of brightness, and the classes 1, 2, ... that they become."""
    order = np.argsort(moments.mean.mean(axis=1), kind="stable")
    order = order[moments.count[order] > 0]
    return order, remember([Class(place + 1) for place in range(len(order))], moments.pick(order))
