"""An image as the methods see it: frames of bands over (z, y, x), read by window, with a validity mask."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.correction import Correction
from segtool.image.tiles import Triple, Window, plan_blocks, whole

ROLES = "TCZYX"
MAX_BANDS = 2048
NODATA_TOLERANCE = 4 * float(np.finfo(np.float32).eps)  # GDAL's


class Patch(NamedTuple):
    values: np.ndarray  # (bands, z, y, x), in the image's own type, or floats where it declares a scale
    valid: np.ndarray  # (z, y, x)


class Scaling(NamedTuple):
    """value = gain * stored + offset, with one entry for each band or one for all."""

    gain: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def of(cls, gain: Iterable[float], offset: Iterable[float]) -> Scaling | None:
        """None where it would change nothing."""
        scaling = cls(tuple(float(each) or 1.0 for each in gain), tuple(map(float, offset)))
        return scaling if set(scaling.gain) != {1} or any(scaling.offset) else None

    def pick(self, bands: Sequence[int]) -> Scaling:
        return Scaling(*(tuple(own[band % len(own)] for band in bands) for own in self))

    def uniform(self) -> Scaling:
        if len(set(zip(*self, strict=True))) > 1:
            raise SegtoolError("its bands have different scales, so they cannot be slices or frames; check --axes")
        return self.pick([0])

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """For (bands, z, y, x). An offset such as 273.15 beside a fine step would be too much for float32."""
        fine = any(abs(offset) > 2**17 * abs(gain) for gain, offset in zip(*self, strict=True))
        dtype = np.promote_types(stored.dtype, np.float64 if fine else np.float32)
        gain, offset = np.array(self, dtype)[:, :, None, None, None]
        with np.errstate(over="ignore", invalid="ignore"):  # nodata may be the largest float
            return stored * gain + offset


@dataclass
class Scene:
    """`array` is anything with a shape, a dtype and slicing. `axes` gives each dimension's role; T and C may repeat."""

    array: Any
    axes: str
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    nodata: tuple[float, ...] = ()
    alpha: bool = False  # the last band is opacity
    masks: list[Scene] = field(default_factory=list)
    band_names: tuple[str, ...] = ()  # of the bands in use, where the file gives them
    scaling: Scaling | None = None
    picked: tuple[int, ...] = ()  # the stored bands in use, unless that is all of them in order
    all_names: tuple[str, ...] = ()  # of the stored bands, where some are picked
    correction: Correction = field(default_factory=Correction)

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
    def stored_bands(self) -> int:
        return math.prod(self._lengths("C"))

    @property
    def bands(self) -> int:
        return len(self.picked) or self.stored_bands - self.alpha

    def pick(self, bands: Sequence[int]) -> Scene:
        """These of the bands in use, in this order."""
        picked = tuple(self.picked[band] if self.picked else band for band in bands)
        names = tuple(self.band_names[band] for band in bands) if self.band_names else ()
        return replace(self, picked=picked, band_names=names, all_names=self.all_names or self.band_names)

    def with_all_bands(self) -> Scene:
        return replace(self, picked=(), band_names=self.all_names) if self.picked else self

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

    def blocks(self, shape: Triple | None = None) -> list[Window]:
        shape = shape or plan_blocks(self.extent, self.bands).shape
        return [block for frame in self.frame_windows() for block in frame.split(shape)]

    def stored(self, window: Window) -> np.ndarray:
        """The window as (bands, z, y, x): every band as it is stored, opacity included."""
        times = iter(np.unravel_index(window.frame, self._lengths("T")) if "T" in self.axes else ())
        spans = dict(zip("ZYX", window.slices, strict=True), C=slice(None))
        index = tuple(slice(t := int(next(times)), t + 1) if axis == "T" else spans[axis] for axis in self.axes)
        order = sorted(range(len(self.axes)), key=lambda i: ROLES.index(self.axes[i]))
        return np.asarray(self.array[index]).transpose(order).reshape(-1, *window.shape)

    def unmasked(self, window: Window) -> np.ndarray:
        kept = np.ones(window.shape, bool)
        for mask in self.masks:
            patch = mask.read(mask.shared(window))
            kept &= patch.valid & patch.values.any(axis=0)
        return kept

    def read(self, window: Window) -> Patch:
        values, valid = self.stored(window), self.unmasked(window)
        if self.alpha:
            valid &= values[-1] > 0
        values = values[list(self.picked)] if self.picked else values[: self.bands]
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        for nodata in self.nodata:
            valid &= ~_is_nodata(values, nodata)
        if self.scaling:
            values = self.scaling.pick(self.picked or range(self.bands)).apply(values)
        return Patch(self.correction.applied(values, valid, window) if self.correction else values, valid)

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

    def check_partner(self, partner: Scene, role: str) -> None:
        if partner.extent != self.extent or partner.frames not in (1, self.frames):
            theirs, ours = (" x ".join(map(str, scene.shape)) for scene in (partner, self))
            raise SegtoolError(f"the {role} is {theirs} but the image is {ours}; save it at the image's size")


def _is_nodata(values: np.ndarray, nodata: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        if values.dtype.kind == "f" and nodata and math.isfinite(nodata):
            # Files give it as text, and the extremes of float32 to as few as six digits.
            slack = abs(nodata) * (1e-5 if abs(nodata) > 1e30 else NODATA_TOLERANCE)
            equal = (values >= nodata - slack) & (values <= nodata + slack)
        else:
            equal = values == nodata
    # 0, or any 8-bit value, is an ordinary reading in one band of a real pixel: pure red is (255, 0, 0).
    return np.asarray(equal.all(axis=0) if nodata == 0 or values.dtype.itemsize == 1 else equal.any(axis=0))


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
    own = [(axis, n) for axis, n in zip(image.axes, image.array.shape, strict=True) if axis != "C"]
    named = [(axis, n) for axis, n in zip("TZYX", image.grid, strict=True) if n > 1 or axis in "YX"]
    for wanted in (own, named, *([pair for pair in each if pair[0] != "T"] for each in (own, named))):
        axes, lengths = "".join(axis for axis, _ in wanted), tuple(n for _, n in wanted)
        if shape == lengths:
            return axes
        for at in (0, len(lengths), len(lengths) - 2):
            if len(shape) > len(lengths) and shape[:at] + shape[at + 1 :] == lengths:
                return axes[:at] + "C" + axes[at:]
    if shape == tuple(image.array.shape):
        return image.axes
    if len(shape) > 3 and shape[0] == 1:  # a network's batch of one
        return "T" + partner_axes(shape[1:], image)
    # Nothing fits, so any reading will do for the message that gives both sizes.
    return "YXC" if len(shape) == 3 and shape[2] <= 4 else ("T" * len(shape) + "ZYX")[-len(shape) :]
