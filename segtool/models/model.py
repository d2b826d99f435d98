"""A fitted model: everything needed to turn a window of any image into log-likelihoods."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters
from segtool.features.bands import Bands
from segtool.features.extract import Features
from segtool.image.classes import Class
from segtool.image.scene import Patch
from segtool.image.tiles import Window, whole
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians

PINNED = np.float32(-1e6)


class ClassModel(Protocol):
    def fits(self, dimensions: int, classes: int) -> bool:
        """Whether its arrays agree with each other and with these sizes."""

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """(K, N) for (D, N) features."""


@dataclass
class Model:
    features: Features
    likelihood: ClassModel
    classes: list[Class]
    temper: float = 1.0  # below 1 where neighbouring pixels repeat one another's evidence
    levels: int = 2
    edge_aware: bool = False
    dissent: float = 0.0  # the share of the probabilities that is each pixel's own, unsmoothed, opinion
    discovered: bool = False  # its ids were found, not given, so they mean nothing to anyone's truth
    band_names: tuple[str, ...] = ()
    stored_units: bool = False  # it reads values as stored, whatever scale and offset a file declares

    @property
    def halo(self) -> int:
        return self.features.halo or 4 * self.edge_aware

    def check(self, bands: int) -> None:
        if bands != self.features.bands.count:
            raise SegtoolError(
                f"the classes describe {self.features.bands.count} band(s) but the image has {bands}; "
                "check --axes, or use classes made for such images"
            )

    def evidence(self, patch: Patch, part: Window | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Tempered (K, z, y, x) log-likelihoods for `part` of the patch, and any edge-aware conductance."""
        part, step = part or whole(patch.valid.shape), self.features.reduction
        planes, edges = self.features.observe(patch, self.edge_aware)
        if step == 1:
            evidence = log_likelihoods(self.likelihood, planes[:, *part.slices], self.temper)
        else:
            evidence = filters.enlarge_window(log_likelihoods(self.likelihood, planes, self.temper), step, part)
        return evidence, conductance(edges[part.slices]) if self.edge_aware and edges is not None else None


def log_likelihoods(likelihood: ClassModel, planes: np.ndarray, temper: float = 1.0) -> np.ndarray:
    evidence = likelihood.log_likelihood(planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])
    if temper != 1:
        evidence *= np.float32(temper)
    return evidence


def conductance(edges: np.ndarray) -> np.ndarray:
    return 1 / (1 + 0.5 * edges)


def constrain(evidence: np.ndarray, valid: np.ndarray, pins: np.ndarray | None = None) -> np.ndarray:
    """In place: no evidence where a pixel is left out, and certainty where it is labelled."""
    if not valid.all():
        np.copyto(evidence, 0, where=~valid)
    if pins is not None:
        at = np.nonzero(valid & (pins < len(evidence)))
        evidence[:, at[0], at[1], at[2]] = PINNED
        evidence[pins[at], *at] = 0
    return evidence


def known_model(known: tuple[dict[str, Any], ...]) -> Model:
    """The Gaussian classes of a config, which are in the image's own units."""
    means = np.array([entry["mean"] for entry in known])
    identity = np.eye(means.shape[1])
    covariances = np.array([entry.get("covariance") or identity * np.square(entry["std"]) for entry in known])
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    # The narrowest class sets the units, unless the classes lie too far apart for float32 in those units.
    scale = np.maximum(
        np.sqrt(variances.min(axis=0)), np.maximum(np.ptp(means, axis=0), np.sqrt(variances.max(axis=0))) / 500
    )
    scale = np.where(scale > 0, scale, 1)
    bands = Bands.given(np.sort(means, axis=0)[len(means) // 2], scale)
    scaled = covariances / np.outer(scale, scale)
    floor = VARIANCE_FLOOR * (1 + 2 * np.trace(scaled, axis1=1, axis2=2))[:, None, None] * identity
    weights = [entry.get("weight", 1 / len(known)) for entry in known]
    classes = [
        Class(
            e.get("id", k + 1),
            e.get("name", ""),
            e.get("colour", ""),
            e.get("source"),
            means[k].tolist(),
            covariances[k].tolist(),
        )
        for k, e in enumerate(known)
    ]
    return Model(
        Features(("raw",), bands), Gaussians((means - bands.offset) / scale, scaled + floor, np.log(weights)), classes
    )
