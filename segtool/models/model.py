"""A fitted model: everything needed to turn a window of any image into evidence."""

import math
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters
from segtool.features.colour import EdgeCue
from segtool.features.extract import Features
from segtool.image.classes import Class
from segtool.image.scene import Patch
from segtool.image.tiles import Window, whole
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel
from segtool.models.evidence import CLASS_MODEL, CLASS_SHARES, Observation, total
from segtool.models.forest import Forest
from segtool.models.gaussian import Gaussians
from segtool.models.reference import Reference
from segtool.models.soft_edges import without_blends


class Smoothing(NamedTuple):
    """The fields of a Model that say how it is solved."""

    temper: float = 1.0
    levels: int = 2
    reduction: int = 1
    edge_cue: EdgeCue = "none"


@dataclass
class Model:
    features: Features
    likelihood: ClassModel
    classes: list[Class]
    temper: float = 1.0  # the power on the likelihood
    levels: int = 2  # of the wavelet prior
    reduction: int = 1  # the side of the cells whose evidence is pooled before solving
    edge_cue: EdgeCue = "none"
    log_shares: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # (K,), or empty for equal ones
    calibration: Calibration = field(default_factory=Calibration)
    edge_blur: float = 0.0  # the width over which a step between classes is spread; only format 2 has any
    light: str = "none"  # as the setting: the field to fit to each image that it meets
    reference: Reference | None = None
    discovered: bool = False  # its ids were found, not given, so they mean nothing to anyone's truth
    band_names: tuple[str, ...] = ()
    stored_units: bool = False  # it reads values as stored, whatever scale and offset a file declares

    @property
    def halo(self) -> int:
        return self.features.halo or max(4 * (self.edge_cue != "none"), math.ceil(5 * self.edge_blur))

    def check(self, bands: int) -> None:
        if bands != self.features.bands.count:
            raise SegtoolError(
                f"the classes describe {self.features.bands.count} band(s) but the image has {bands}; "
                "check --axes and --bands, or use classes made for such images"
            )

    def sharpened(self, planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if self.edge_blur and self.features.reduction == 1 and isinstance(self.likelihood, Gaussians):
            return without_blends(planes, valid, self.likelihood.means, self.edge_blur)
        return planes

    def observe(self, patch: Patch, part: Window | None = None) -> Observation:
        """For `part` of the patch."""
        part, step = part or whole(patch.valid.shape), self.features.reduction
        if self.features.halo:  # features keep to their slice
            patch = Patch(patch.values[:, part.slices[0]], patch.valid[part.slices[0]])
            part = part._replace(start=(0, *part.start[1:]), stop=(part.shape[0], *part.stop[1:]))
        within = itemgetter((..., *part.slices))
        if step > 1:
            planes, edges = self.features.observe(patch, self.edge_cue)
            terms = {CLASS_MODEL: filters.enlarge_window(log_likelihoods(self.likelihood, planes), step, part)}
        else:
            planes, edges = self.features.observe(patch, self.edge_cue, np.asarray if self.edge_blur else within)
            planes = within(self.sharpened(planes, patch.valid)) if self.edge_blur else planes
            terms = {CLASS_MODEL: log_likelihoods(self.likelihood, planes)}
        if self.log_shares.size:
            terms[CLASS_SHARES] = self.log_shares[:, None, None, None]
        return Observation(terms, None if self.edge_cue == "none" or edges is None else conductance(edges[part.slices]))

    def evidence(self, patch: Patch, part: Window | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """The (K, z, y, x) total of its own terms, and any conductance."""
        terms, conducting = self.observe(patch, part)
        return total(terms, self.temper), conducting


def log_likelihoods(likelihood: ClassModel, planes: np.ndarray) -> np.ndarray:
    if isinstance(likelihood, Forest):  # which is quicker for knowing each pixel's neighbours
        return likelihood.log_likelihood(planes)
    return likelihood.log_likelihood(planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def conductance(edges: np.ndarray) -> np.ndarray:
    return 1 / (1 + 0.5 * edges)
