"""What the sampler needs from a kind of site, and how settings become its prior and schedule."""

import math
from typing import Any, Protocol

import numpy as np

from segtool.fitting.labeller import Labeller
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.models.model import Model
from segtool.partition.chain import Posterior, Schedule
from segtool.partition.kernels.state import MANY_TABLES, ONE_TABLE, OWN_CLASS, Prior
from segtool.settings import Settings


class Sites(Protocol):
    """Sites come in pieces, each a window of one scene."""

    kind: str
    posterior: Posterior
    starts: list[np.ndarray]
    schedule: Schedule
    smallest: int  # sites in a class that is not a stray
    sources: list[int]  # each piece's scene
    bounds: np.ndarray  # each piece's first site, then the number of sites
    complete: bool  # the pieces are all the frames of all the scenes
    used: dict[str, Any]  # for the report

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments: ...

    def model(self, labels: np.ndarray, classes: list[Class]) -> Model: ...

    def labeller(self, pieces: list[int], probabilities: list[np.ndarray]) -> Labeller:
        """For one scene."""


def prior_from(settings: Settings, hierarchical: bool, log_alpha: float, log_gamma: float, size_weight: float) -> Prior:
    """The last three are the defaults for this kind of site."""
    # With a small size weight tables multiply until they undo it, so the default allows one for each class and group.
    many = settings.size_weight is not None or size_weight == 1
    return Prior(
        math.log(settings.alpha) if settings.alpha else log_alpha,
        math.log(settings.gamma) if settings.gamma else log_gamma,
        float(size_weight if settings.size_weight is None else settings.size_weight),
        OWN_CLASS if not hierarchical else MANY_TABLES if many else ONE_TABLE,
    )


def schedule_from(settings: Settings, sites: int, deltas: tuple[float, ...], sweeps: int) -> Schedule:
    burn_in = sweeps // 3 if settings.burn_in is None else settings.burn_in
    return Schedule(settings.delta or deltas, burn_in, settings.sweeps or sweeps, redraw_every=1 if sites < 1000 else 8)
