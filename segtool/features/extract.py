"""The features observed at each pixel, for any window."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import Bands
from segtool.features.colour import EDGE_CUES, EdgeCue, edge_energy
from segtool.features.feature import Feature, View
from segtool.features.kinds.raw import Raw
from segtool.features.kinds.texture import Texture
from segtool.image.scene import Patch
from segtool.image.tiles import Triple

MANY_BANDS = 8


class Observed(NamedTuple):
    planes: np.ndarray  # (D, z, y, x), reduced by Features.reduction
    edges: np.ndarray | None  # edge energy over its usual value, at full size


@dataclass
class Features:
    """`parts` holds at least one tone. The planes of the tones come first, and then those of the others, in order."""

    bands: Bands
    parts: dict[str, Feature] = field(default_factory=lambda: {"raw": Raw()})
    usual_edge: float = 1.0
    reduction: int = 1  # 2 where the tones only serve texture, which has no finer detail
    projection: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))  # last, if not empty

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("texture",) if self.reduction > 1 else tuple(self.parts)

    @property
    def halo(self) -> int:
        return max(part.halo for part in self.parts.values())

    @property
    def reach(self) -> Triple:
        """The halo along z, y and x: features keep to their slice."""
        return 0, self.halo, self.halo

    @cached_property
    def _unprojected(self) -> int:
        blank = Patch(np.zeros((self.bands.count, 1, 2, 2)), np.ones((1, 2, 2), bool))
        return sum(map(len, self._groups(self._view(blank, "none"))))

    @property
    def dimensions(self) -> int:
        return len(self.projection) or self._unprojected

    def only(self, kinds: Iterable[str]) -> Features:
        """The tones, and of the others only `kinds`."""
        return replace(self, parts={kind: part for kind, part in self.parts.items() if kind in kinds or not part.halo})

    def tones(self, patch: Patch) -> np.ndarray:
        planes = [part.planes(View(self.bands, patch)) for part in self.parts.values() if not part.halo]
        return planes[0] if len(planes) == 1 else np.concatenate(planes)

    def _view(self, patch: Patch, cue: EdgeCue) -> View:
        tones = self.tones(patch)
        if not self.halo and cue == "none":
            return View(self.bands, patch, tones)
        tones = filled(tones, patch.valid)
        return View(self.bands, patch, tones, EDGE_CUES.get(cue, edge_energy)(tones) / np.float32(self.usual_edge))

    def _groups(self, view: View) -> Iterator[np.ndarray]:
        if isinstance(texture := self.parts.get("texture"), Texture) and self.reduction > 1:
            yield from (filters.blur(filters.halve(view.tones[:3]), 1.5), texture.planes(view, self.reduction))
        else:
            yield view.tones
            yield from chain.from_iterable(part.groups(view) for part in self.parts.values() if part.halo)

    def observe(
        self, patch: Patch, cue: EdgeCue = "none", kept: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> Observed:
        """`kept` takes the wanted pixels out of any few planes."""
        view = self._view(patch, cue)
        planes = kept(next(groups := self._groups(view)))
        if self.halo:
            first, planes, at = planes, np.empty((self._unprojected, *planes.shape[1:]), np.float32), 0
            for group in chain([first], map(kept, groups)):
                planes[at : (at := at + len(group))] = group
        return Observed(np.tensordot(self.projection, planes, 1) if self.projection.size else planes, view.edges)


def filled(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Pixels that are left out take their nearest valid neighbour's value, so filters see no false edge."""
    if valid.all() or not valid.any():
        return planes
    from scipy.ndimage import distance_transform_edt

    return planes[:, *distance_transform_edt(~valid, return_distances=False, return_indices=True)]


def natural_tone(bands: Bands) -> str:
    return "spectral" if len(bands.used) > MANY_BANDS else "colour" if len(bands.used) == 3 else "raw"
