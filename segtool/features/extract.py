"""The features observed at each pixel: chosen and scaled on a sample, then computed for any window."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import Bands
from segtool.features.colour import edge_energy, lab
from segtool.features.context import context
from segtool.features.texture import Bank, texture
from segtool.image.scene import Patch

MANY_BANDS = 8
LOG_FLOOR = np.float32(0.004)  # a thousandth of the range
# Lab / 100 to about unit spread. Shading changes lightness more than hue, so hue counts for more.
COLOUR_SCALE = np.array([5, 7.5, 7.5], np.float32)[:, None, None, None]
MID_GREY = np.array([0.5, 0, 0], np.float32)[:, None, None, None]


class Observed(NamedTuple):
    planes: np.ndarray  # (D, z, y, x), reduced by Features.reduction
    edges: np.ndarray | None  # edge energy over its usual value, at full size


@dataclass
class Features:
    """`tone` is what each pixel shows by itself; the other kinds look at its neighbours."""

    kinds: tuple[str, ...]
    bands: Bands
    spectrum: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))  # bands to components
    knee: float = 1.0  # where `contrast` starts to compress
    usual_edge: float = 1.0
    bank: Bank = field(default_factory=Bank)
    projection: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))  # last, if not empty

    @property
    def reduction(self) -> int:
        return 2 if self.kinds == ("texture",) else 1

    @property
    def halo(self) -> int:
        return max(48 * ("context" in self.kinds), 32 * self.bank.zoom * ("texture" in self.kinds))

    @property
    def dimensions(self) -> int:
        blank = Patch(np.zeros((self.bands.count, 1, 2, 2)), np.ones((1, 2, 2), bool))
        return len(self.observe(blank).planes)

    def tones(self, patch: Patch) -> np.ndarray:
        kinds = [kind for kind in self.kinds if kind not in ("texture", "context")] or [natural_tone(self.bands)]
        planes = [self._tone(kind, patch) for kind in kinds]
        return planes[0] if len(planes) == 1 else np.concatenate(planes)

    def _tone(self, kind: str, patch: Patch) -> np.ndarray:
        if kind == "colour" and len(self.bands.used) > 1:
            return (lab(self.bands.unit_range(patch)) - MID_GREY) * COLOUR_SCALE
        planes = self.bands.standard(patch)
        if kind == "spectral":
            return np.tensordot(self.spectrum, planes, 1)
        if kind == "log":
            darkest = ((self.bands.low - self.bands.offset) / self.bands.scale)[self.bands.used].astype(np.float32)
            return np.log(np.maximum(planes - darkest[:, None, None, None], 0) + LOG_FLOOR)
        if kind == "contrast":
            # Objects differ from one another more than the dimmest does from the ground, unless compressed.
            distance = np.sqrt((planes * planes).mean(axis=0)) / np.float32(self.knee) + np.float32(1e-6)
            return planes * (np.arcsinh(distance) / distance / np.float32(self.knee))
        return planes

    def observe(self, patch: Patch, edges: bool = False) -> Observed:
        tones = self.tones(patch)
        if self.halo or edges:
            tones = filled(tones, patch.valid)
        strength = edge_energy(tones) / np.float32(self.usual_edge) if edges or "context" in self.kinds else None
        planes = [filters.blur(filters.halve(tones[:3]), 1.5) if self.reduction == 2 else tones]
        if "texture" in self.kinds:
            energies = texture(filters.shrink(tones[:1], self.bank.zoom), self.bank)
            planes.append(filters.enlarge(energies, 2 * self.bank.zoom // self.reduction, tones.shape[2:]))
        if strength is not None and "context" in self.kinds:
            planes.append(context(tones, strength))
        stacked = planes[0] if len(planes) == 1 else np.concatenate(planes)
        return Observed(np.tensordot(self.projection, stacked, 1) if self.projection.size else stacked, strength)


def filled(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Pixels that are left out take their nearest valid neighbour's value, so filters see no false edge."""
    if valid.all() or not valid.any():
        return planes
    from scipy.ndimage import distance_transform_edt

    return planes[:, *distance_transform_edt(~valid, return_distances=False, return_indices=True)]


def natural_tone(bands: Bands) -> str:
    return "spectral" if len(bands.used) > MANY_BANDS else "colour" if len(bands.used) == 3 else "raw"
