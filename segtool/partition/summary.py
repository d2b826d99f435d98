"""From samples of a partition to labels, probabilities and diagnostics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segtool.partition.chain import Chain, Posterior, Schedule
from segtool.partition.graph import packed, walked
from segtool.runtime.jit import kernel
from segtool.runtime.workers import Workers

TRACE_POINTS = 500
CONVERGED_R_HAT = 1.2


@kernel
def _tally(labels: np.ndarray, reference: np.ndarray, classes: int, votes: np.ndarray) -> None:
    """Count a sample, each of its classes standing for the reference class that it overlaps most."""
    overlap = np.zeros((classes, votes.shape[1]), np.int64)
    for i in range(len(labels)):
        overlap[labels[i], reference[i]] += 1
    aligned = np.empty(classes, np.uint16)
    for k in range(classes):
        aligned[k] = overlap[k].argmax()
    for i in range(len(labels)):
        votes[i, aligned[labels[i]]] += 1


@dataclass
class Summary:
    probabilities: np.ndarray  # (sites, K)
    log_posterior: np.ndarray  # (chains, burn-in and kept sweeps), as is the next
    class_count: np.ndarray
    burn_in: int

    def details(self) -> dict[str, Any]:
        kept, counts = self.log_posterior[:, self.burn_in :], self.class_count[:, self.burn_in :]
        values, times = np.unique(counts, return_counts=True)
        every = -(-self.log_posterior.shape[1] // TRACE_POINTS)
        r_hat = max(split_r_hat(kept), split_r_hat(counts))
        converged = bool(r_hat < CONVERGED_R_HAT)
        judged = "the chains agree" if len(kept) > 1 else "the chain's two halves agree"
        return {
            "converged": converged,
            "stopped": f"after {kept.shape[1]} kept sweeps; {judged if converged else 'more sweeps would mix better'}",
            "r_hat": float(min(r_hat, 1e6)),
            "k_posterior": {str(k): float(n / counts.size) for k, n in zip(values, times, strict=True)},
            "traces": {
                "every": every,
                "burn_in": self.burn_in,
                "class_count": self.class_count[:, ::every].tolist(),
                "log_posterior": self.log_posterior[:, ::every].round(2).tolist(),
            },
        }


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


def _without_strays(votes: np.ndarray, smallest: int) -> np.ndarray:
    """Probabilities over the classes that win at least `smallest` sites."""
    while True:
        wins = np.bincount(votes.argmax(axis=1), minlength=votes.shape[1])
        kept = wins >= min(smallest, wins.max())
        if kept.all():
            return votes / votes.sum(axis=1, keepdims=True)
        # A site that voted only for a stray goes to the largest class.
        votes = votes[:, kept] + (1e-6 * wins[kept] / wins.sum()).astype(np.float32)


def sample(
    posterior: Posterior, starts: list[np.ndarray], schedule: Schedule, seed: int, smallest: int, workers: Workers
) -> Summary:
    """Run a chain from each start. Samples are aligned to the best state met in the second half of burn-in."""
    local, total = workers.local, schedule.burn_in + schedule.sweeps
    chains = [Chain(posterior, start, (seed, c), local if len(starts) == 1 else None) for c, start in enumerate(starts)]
    traces = np.zeros((2, len(chains), total))

    def advance(c: int, turn: int) -> None:
        traces[:, c, turn] = chains[c].step(schedule)
        if workers.progress and c == 0:
            workers.progress(turn + 1, total)

    def burn(c: int) -> tuple[float, np.ndarray]:
        best = -np.inf, starts[c]
        for turn in range(schedule.burn_in):
            advance(c, turn)
            if 2 * turn + 1 >= schedule.burn_in and traces[0, c, turn] > best[0]:
                best = traces[0, c, turn], chains[c].state.label.copy()
        return best

    reference = max(local.map(burn, range(len(chains))), key=lambda best: best[0])[1]
    reference = packed(reference).astype(np.uint16)

    def keep(c: int) -> np.ndarray:
        votes = np.zeros((len(reference), reference.max() + 1), np.float32)
        for turn in range(schedule.burn_in, total):
            advance(c, turn)
            _tally(chains[c].state.label, reference, len(chains[c].state.totals), votes)
        return votes

    votes = sum(local.map(keep, range(len(chains))), np.float32(0))
    if schedule.walk:
        sites = posterior.graph
        votes = votes + 0.99 * walked(sites._replace(weight=np.cbrt(sites.weight)), np.asarray(votes), schedule.walk)
    return Summary(_without_strays(np.asarray(votes), smallest), traces[0], traces[1].astype(int), schedule.burn_in)
