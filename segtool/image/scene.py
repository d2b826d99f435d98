"""An image as the methods see it: frames of bands over (z, y, x), read by window, with a validity mask."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.tiles import PICTURE_BLOCK, VOLUME_BLOCK, Window, whole

ROLES = "TCZYX"
MAX_BANDS = 2048


class Patch(NamedTuple):
    values: np.ndarray  # (bands, z, y, x), in the image's own type
    valid: np.ndarray  # (z, y, x)


@dataclass
class Scene:
    """`array` is anything with a shape, a dtype and slicing. `axes` gives each dimension's role; T and C may repeat."""

    array: Any
    axes: str
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    nodata: tuple[float, ...] = ()
    alpha: bool = False  # the last band is opacity
    masks: list["Scene"] = field(default_factory=list)
    band_names: tuple[str, ...] = ()  # where the file gives them

    def __post_init__(self) -> None:
        shape = tuple(self.array.shape)
        if len(self.axes) != len(shape):
            raise SegtoolError(f"axes {self.axes} do not fit an image of shape {shape}; give one letter a dimension")
        if self.array.dtype.kind not in "buif":
            raise SegtoolError(f"pixels of type {self.array.dtype} cannot be segmented; save real numbers")
        if 0 in shape:
            raise SegtoolError(f"the image is empty: its shape is {shape}")
        if self.bands > MAX_BANDS:
            raise SegtoolError(f"{self.bands} bands is past the limit of {MAX_BANDS}; check --axes")

    def _lengths(self, role: str) -> list[int]:
        return [int(n) for n, axis in zip(self.array.shape, self.axes, strict=True) if axis == role]

    @property
    def frames(self) -> int:
        return math.prod(self._lengths("T"))

    @property
    def bands(self) -> int:
        return math.prod(self._lengths("C")) - self.alpha

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple(math.prod(self._lengths(role)) for role in "ZYX")

    @property
    def grid(self) -> tuple[int, ...]:
        return (self.frames, *self.extent)

    @property
    def pixels(self) -> int:
        return math.prod(self.grid)

    @property
    def shape(self) -> tuple[int, ...]:
        """The label map's shape: (y, x), after frames and depth where there is more than one."""
        return (*(n for n in self.grid[:2] if n > 1), *self.grid[2:])

    def frame_windows(self) -> list[Window]:
        return [whole(self.extent, frame) for frame in range(self.frames)]

    def blocks(self) -> list[Window]:
        side = VOLUME_BLOCK if self.extent[0] > 1 else PICTURE_BLOCK
        return [block for frame in self.frame_windows() for block in frame.split(side)]

    def stored(self, window: Window) -> np.ndarray:
        """The window as (bands, z, y, x), opacity included."""
        times = iter(np.unravel_index(window.frame, self._lengths("T")) if "T" in self.axes else ())
        spans = dict(zip("ZYX", window.slices, strict=True), C=slice(None))
        index = tuple(slice(t := int(next(times)), t + 1) if axis == "T" else spans[axis] for axis in self.axes)
        order = sorted(range(len(self.axes)), key=lambda i: ROLES.index(self.axes[i]))
        return np.asarray(self.array[index]).transpose(order).reshape(-1, *window.shape)

    def read(self, window: Window) -> Patch:
        values, valid = self.stored(window), np.ones(window.shape, bool)
        if self.alpha:
            values, valid = values[:-1], values[-1] > 0
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        for nodata in self.nodata:
            valid &= ~_is_nodata(values, nodata)
        for mask in self.masks:
            patch = mask.read(mask.shared(window))
            valid &= patch.valid & patch.values.any(axis=0)
        return Patch(values, valid)

    def digest(self) -> str:
        """Tells images apart by the ups and downs of their values, which no change of units alters."""
        patch = self.read(self.blocks()[0])
        values = patch.values[:, patch.valid].ravel()
        return hashlib.sha256(np.packbits(values[1:] > values[:-1]).tobytes()).hexdigest()

    def release(self) -> None:
        """Let go of pixels that can be read again."""
        if hasattr(self.array, "release"):
            self.array.release()
        for mask in self.masks:
            mask.release()

    def shared(self, window: Window) -> Window:
        """Where a partner of one frame serves every frame of its image."""
        return window._replace(frame=window.frame % self.frames)

    def check_partner(self, partner: "Scene", role: str) -> None:
        if partner.extent != self.extent or partner.frames not in (1, self.frames):
            theirs, ours = (" x ".join(map(str, scene.shape)) for scene in (partner, self))
            raise SegtoolError(f"the {role} is {theirs} but the image is {ours}; save it at the image's size")


def _is_nodata(values: np.ndarray, nodata: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        equal = values == nodata
    # 0, or any 8-bit value, is an ordinary reading in one band of a real pixel: pure red is (255, 0, 0).
    return equal.all(axis=0) if nodata == 0 or values.dtype.itemsize == 1 else equal.any(axis=0)


def guess_axes(shape: tuple[int, ...]) -> str:
    """The axes of a bare array, where its shape leaves no doubt."""
    if len(shape) == 2:
        return "YX"
    if len(shape) == 3 and shape[2] <= 4 and (shape[0] > 4 or shape[2] in (1, 3)):
        return "YXC"
    if len(shape) == 3 and shape[0] == 1:
        return "CYX"
    choices = {3: "YXC or CYX for bands, ZYX for a volume, TYX for frames", 4: "ZYXC, ZCYX, TYXC, TZYX or the like"}
    if len(shape) < 2 or len(shape) > 5:
        raise SegtoolError(f"an array of shape {shape} is not an image: it needs 2 to 5 dimensions")
    raise SegtoolError(
        f"the axes of shape {shape} are ambiguous; give --axes {choices.get(len(shape), 'TZCYX or the like')}"
    )


def partner_axes(shape: tuple[int, ...], image: Scene) -> str:
    """The axes of a mask, label or score array: those of `image`, and any other dimension as bands."""
    named = [(axis, n) for axis, n in zip("TZYX", image.grid, strict=True) if n > 1 or axis in "YX"]
    for wanted in (named, [pair for pair in named if pair[0] != "T"]):
        axes, lengths = "".join(axis for axis, _ in wanted), tuple(n for _, n in wanted)
        if shape == lengths:
            return axes
        for at in (0, len(lengths), len(lengths) - 2):
            if shape[:at] + shape[at + 1 :] == lengths:
                return axes[:at] + "C" + axes[at:]
    if len(shape) > 3 and shape[0] == 1:  # a network's batch of one
        return "T" + partner_axes(shape[1:], image)
    # Nothing fits, so any reading will do for the message that gives both sizes.
    return "YXC" if len(shape) == 3 and shape[2] <= 4 else ("T" * len(shape) + "ZYX")[-len(shape) :]
