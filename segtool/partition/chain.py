"""A Markov chain over partitions of a site graph."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from segtool.partition.kernels.classes import draw_classes, recount, score
from segtool.partition.kernels.splits import split_and_merge
from segtool.partition.kernels.state import OWN_CLASS, Family, Graph, Prior, State
from segtool.partition.kernels.sweep import sweep
from segtool.partition.kernels.tables import redraw_tables
from segtool.runtime.workers import Workers

MOST_CLASSES = 250
SITES_FOR_THREADS = 10_000


@dataclass(frozen=True)
class Posterior:
    graph: Graph
    family: Family
    prior: Prior


@dataclass(frozen=True)
class Schedule:
    deltas: tuple[float, ...]
    burn_in: int
    sweeps: int
    splits: int = 8  # split or merge attempts a sweep
    redraw_every: int = 4  # sweeps between redraws of whole tables; 0 for none
    walk: int = 0  # steps of the random walk that softens the probabilities


class Chain:
    def __init__(
        self,
        posterior: Posterior,
        labels: np.ndarray,
        seed: tuple[int, ...],
        workers: Workers | None = None,
        classes: int = 0,
    ) -> None:
        """Starts with one table for each of a group's `labels`."""
        self.graph, self.family, self.prior = posterior.graph, posterior.family, posterior.prior
        bounds, (sites, width) = self.graph.groups, self.graph.statistics.shape
        groups, classes = len(bounds) - 1, classes or max(min(MOST_CLASSES, 8 * sites), int(labels.max()) + 1)
        size = np.array([np.bincount(labels[a:b], minlength=classes) for a, b in pairwise(bounds)])
        serves = np.tile(np.arange(classes, dtype=np.uint16), (groups, 1))
        parameters = (
            np.zeros((classes, width)),
            np.zeros((classes, width)),
            np.zeros(classes),
            np.full(classes, -np.inf),
        )
        self.state = State(labels.astype(np.uint16), labels.astype(np.uint16), size, serves, *parameters)
        streams = np.random.SeedSequence(seed).generate_state(groups + 1, np.uint64)
        self.stream, self.streams, self.scratch = streams[:1], streams[1:], np.empty((2, sites), np.uint32)
        self.workers = workers if workers and sites > SITES_FOR_THREADS else Workers()
        self.shares = np.array_split(np.arange(groups), min(groups, self.workers.count))
        self.turn = 0

    def _sweep_share(self, delta: float, groups: np.ndarray) -> None:
        sweep(self.graph, self.family, self.prior, self.state, groups, delta, self.scratch, self.streams)

    def sweep(self, delta: float) -> None:
        """Move the sites, under the classes' current parameters."""
        list(self.workers.map(partial(self._sweep_share, float(delta)), self.shares))

    def step(self, schedule: Schedule) -> tuple[float, int]:
        """One round of every move. Returns the log posterior, up to a constant, and the number of classes."""
        model = self.family, self.prior, self.state
        if self.turn == 0:
            recount(self.graph, self.state)
        draw_classes(*model, self.stream)
        self.sweep(schedule.deltas[self.turn % len(schedule.deltas)])
        agreement = recount(self.graph, self.state)
        if self.prior.seating == OWN_CLASS:
            agreement += split_and_merge(self.graph, *model, schedule.splits, self.stream)
        elif schedule.redraw_every and self.turn % schedule.redraw_every == 0:
            agreement += redraw_tables(self.graph, *model, self.stream)
        self.turn += 1
        rest, classes = score(*model)
        return agreement + rest, classes
