"""A Markov chain over partitions of a site graph."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from segtool.partition.kernels.bonds import bonded_blocks, contract, whole_blocks
from segtool.partition.kernels.classes import draw_classes, recount, score
from segtool.partition.kernels.splits import split_and_merge
from segtool.partition.kernels.state import MANY_TABLES, OWN_CLASS, Family, Graph, Prior, State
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
    most_classes: int = MOST_CLASSES


@dataclass(frozen=True)
class Moves:
    """What a step does. Each tuple is cycled through."""

    deltas: tuple[float, ...]  # the bond strength of the sweep; none for no sweep
    splits: tuple[tuple[float, int], ...] = ()  # the bond strength of the blocks to split and merge, and the attempts
    redraw_every: int = 1  # steps between redraws of whole tables; 0 for none
    split_every: int = 1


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
        groups, classes = len(bounds) - 1, classes or max(min(posterior.most_classes, 8 * sites), int(labels.max()) + 1)
        size, serves = np.zeros((groups, classes), np.int64), np.zeros((groups, classes), np.uint16)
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
        self.turn, self.ones = 0, np.ones(sites, np.float32)
        self._seat_by_class()

    def _seat_by_class(self) -> None:
        state = self.state
        state.table[:], state.serves[:] = state.label, np.arange(len(state.totals))
        state.size[:] = [
            np.bincount(state.label[a:b], minlength=len(state.totals)) for a, b in pairwise(self.graph.groups)
        ]

    def _sweep_share(self, delta: float, groups: np.ndarray) -> None:
        sweep(self.graph, self.family, self.prior, self.state, groups, delta, self.scratch, self.streams)

    def sweep(self, delta: float) -> None:
        """Move the sites, under the classes' current parameters."""
        list(self.workers.map(partial(self._sweep_share, float(delta)), self.shares))

    def blocks(self, delta: float) -> tuple[Graph, np.ndarray]:
        """Bond the sites. Returns the graph of blocks, with what the bonds leave of the Potts term, and each site's."""
        bonded_blocks(self.graph, self.state.table, float(delta), self.scratch, self.stream)
        return contract(self.graph, self.scratch, 1.0 - delta)

    def _move_classes(self, graph: Graph, prior: Prior, sizes: np.ndarray, label: np.ndarray, attempts: int) -> bool:
        return split_and_merge(graph, self.family, prior, sizes, label, len(self.state.totals), attempts, self.stream)

    def _move_blocks(self, delta: float, attempts: int) -> None:
        """Split and merge classes by their sites or, for a `delta` up to 1, by bonded blocks of them."""
        if delta:
            blocks, owner = self.blocks(delta)
            label = np.empty(len(blocks.statistics), np.uint16)
            label[owner] = self.state.label
            changed = self._move_classes(blocks, self.prior, np.bincount(owner).astype(np.float32), label, attempts)
            if changed:
                self.state.label[:] = label[owner]
        else:
            changed = self._move_classes(self.graph, self.prior, self.ones, self.state.label, attempts)
        if changed:
            self._seat_by_class()

    def _move_tables(self, attempts: int) -> None:
        """Tables are the customers of the top level, which is a dp-mrf of its own with concentration gamma."""
        state, bounds = self.state, self.graph.groups
        whole_blocks(bounds, state.table, self.scratch)
        tables, owner = contract(self.graph, self.scratch, 1.0)
        label = np.empty(len(tables.statistics), np.uint16)
        label[owner] = state.label
        top, together = Prior(self.prior.log_gamma, 0.0, 1.0, OWN_CLASS), np.array([0, len(label)])
        if self._move_classes(tables._replace(groups=together), top, self.ones, label, attempts):
            state.label[:] = label[owner]
            state.serves[np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), state.table] = state.label

    def step(self, moves: Moves) -> tuple[float, int]:
        """One round of every move. Returns the log posterior, up to a constant, and the number of classes."""
        model = self.family, self.prior, self.state
        if self.turn == 0:
            recount(self.graph, self.state)
        if moves.deltas:
            draw_classes(*model, self.stream)
            self.sweep(moves.deltas[self.turn % len(moves.deltas)])
        if moves.splits and self.turn % moves.split_every == 0:
            delta, attempts = moves.splits[self.turn // moves.split_every % len(moves.splits)]
            if self.prior.seating == MANY_TABLES:
                self._move_tables(attempts)
            else:
                self._move_blocks(delta, attempts)
        agreement = recount(self.graph, self.state)
        if self.prior.seating != OWN_CLASS and moves.redraw_every and self.turn % moves.redraw_every == 0:
            agreement += redraw_tables(self.graph, *model, self.stream)
        self.turn += 1
        rest, classes = score(*model)
        return agreement + rest, classes
