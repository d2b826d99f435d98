"""What the sampler needs from a kind of site, and how settings become its prior and schedule."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from segtool.fitting.labeller import Labeller
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.models.model import Model
from segtool.partition.chain import Moves, Posterior
from segtool.partition.kernels.state import MANY_TABLES, ONE_TABLE, OWN_CLASS, Prior
from segtool.partition.run import Counting, Schedule
from segtool.settings import Settings


class Rival(NamedTuple):
    posterior: Posterior
    start: np.ndarray
    counting: Counting


class Sites(Protocol):
    """Sites come in pieces, each a window of one scene."""

    kind: str
    posterior: Posterior
    schedule: Schedule
    counting: Counting
    sources: list[int]  # each piece's scene
    bounds: np.ndarray  # each piece's first observed site, then the number of those
    complete: bool  # the pieces are all the frames of all the scenes
    used: dict[str, Any]  # for the report

    def rival(self, count: float) -> Rival | None:
        """Another posterior that is as defensible, if the chain's usual `count` is in doubt."""

    def likely_start(self, chain: int) -> np.ndarray:
        """Labels near the posterior's mode."""

    def scattered_start(self, rng: np.random.Generator) -> np.ndarray:
        """Labels of far more classes than the posterior will keep."""

    def softened(self, probabilities: np.ndarray) -> np.ndarray:
        """The probabilities to deliver, given the samples'. Their argmax is the same."""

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


def starts_far(settings: Settings) -> bool:
    """Whether a chain begins far from the mode."""
    return bool(settings.start) or settings.chains > 1


def schedule_from(settings: Settings, moves: Moves, sweeps: int, budget: int) -> Schedule:
    """Keep at least `sweeps`, and run up to `budget` steps, unless the settings say otherwise."""
    moves = replace(moves, deltas=settings.delta or moves.deltas)
    far = starts_far(settings)  # then burn-in is long, since a chain that is stuck passes its diagnostics too
    if settings.sweeps:
        usual = budget // 2 if far else sweeps // 3
        return Schedule(moves, usual if settings.burn_in is None else settings.burn_in, settings.sweeps, 0, True)
    if settings.burn_in is None:
        return Schedule(moves, budget // 4 if far else sweeps // 3, sweeps, budget)
    return Schedule(moves, settings.burn_in, sweeps, settings.burn_in + budget, True)
