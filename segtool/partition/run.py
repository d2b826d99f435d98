"""Running chains until their diagnostics pass, or their budget ends."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from segtool.partition.chain import Chain, Moves, Posterior
from segtool.runtime.workers import Workers

CONVERGED_R_HAT = 1.2
GROWTH = 1.25  # of a run's length between one diagnosis and the next
STORED_LABELS = 2**26  # in all; between the next two samples, and thinned evenly beyond
FEWEST_STORED, MOST_STORED = 32, 8192


@dataclass(frozen=True)
class Schedule:
    moves: Moves
    burn_in: int  # at least; likewise the sweeps kept after it
    sweeps: int
    budget: int = 0  # steps in all, up to which a run is lengthened
    fixed_burn_in: bool = False

    def discarded(self, steps: int) -> int:
        return self.burn_in if self.fixed_burn_in else min(steps - self.sweeps, max(steps // 2, self.burn_in))


class Counting(NamedTuple):
    """What makes a class count, in the samples as in the map."""

    smallest: int  # sites, or their summed `sizes`
    observed: np.ndarray | slice = slice(None)  # the sites that are part of the result
    sizes: np.ndarray | None = None


class Draw(NamedTuple):
    chain: int
    step: int
    labels: np.ndarray  # of the observed sites


@dataclass
class Samples:
    draws: list[Draw]
    log_posterior: np.ndarray  # (chains, steps) with burn-in, as are the next two
    occupied: np.ndarray
    counted: np.ndarray
    burn_in: int

    @property
    def r_hat(self) -> float:
        return max(split_r_hat(trace[:, self.burn_in :]) for trace in (self.log_posterior, self.counted))


def split_r_hat(traces: np.ndarray) -> float:
    """Gelman and Rubin's ratio over the halves of (chains, sweeps) traces: near 1 when they agree."""
    half = traces.shape[1] // 2
    if half < 2:
        return np.inf
    halves = np.concatenate([traces[:, :half], traces[:, -half:]])
    within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(ddof=1)
    if between < 1e-12:
        return 1.0
    return float(np.sqrt((half - 1) / half + between / within)) if within > 0 else np.inf


def sample(
    posterior: Posterior, starts: list[np.ndarray], schedule: Schedule, counting: Counting, seed: int, workers: Workers
) -> Samples:
    """Run a chain from each start."""
    local, total = workers.local, schedule.burn_in + schedule.sweeps
    chains = [Chain(posterior, start, (seed, c), local if len(starts) == 1 else None) for c, start in enumerate(starts)]
    traces = np.zeros((3, len(chains), max(total, schedule.budget)))
    room = np.clip(STORED_LABELS // len(starts[0]), FEWEST_STORED, MOST_STORED)

    def advance(stored: range, c: int) -> list[Draw]:
        chain, draws = chains[c], []
        for step in range(chain.turn, stored.stop):
            traces[:2, c, step] = chain.step(schedule.moves)
            labels = chain.state.label[counting.observed].astype(np.uint8)
            traces[2, c, step] = np.count_nonzero(np.bincount(labels, counting.sizes) >= counting.smallest) or 1
            if step in stored:
                draws.append(Draw(c, step, labels))
            if workers.progress and c == 0:
                workers.progress(step + 1, stored.stop)
        return draws

    draws: list[Draw] = []
    while True:
        burn_in = schedule.discarded(total)
        every = 1 << int(min((total - burn_in) * len(chains) // (room + 1), (total - burn_in) // 2)).bit_length()
        stored = range(burn_in + -burn_in % every, total, every)
        draws = [draw for draw in draws if draw.step in stored]
        draws += [draw for own in local.map(partial(advance, stored), range(len(chains))) for draw in own]
        occupied, counted = traces[1:, :, :total].astype(int)
        samples = Samples(draws, traces[0, :, :total], occupied, counted, burn_in)
        if total >= schedule.budget or samples.r_hat < CONVERGED_R_HAT:
            return samples
        total = min(int(total * GROWTH) + 1, schedule.budget)
