"""From samples of a partition to a map, its probabilities, and what the report says of the chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from segtool.partition.graph import packed
from segtool.partition.run import CONVERGED_R_HAT, Counting, Draw, Samples, Schedule
from segtool.runtime.jit import kernel

TRACE_POINTS = 500


@kernel
def _tally(labels: np.ndarray, reference: np.ndarray, votes: np.ndarray) -> None:
    """Count a sample, each of its classes standing for the reference class that it overlaps most."""
    overlap = np.zeros((np.int64(labels.max()) + 1, votes.shape[1]), np.int64)
    for i in range(len(labels)):
        overlap[labels[i], reference[i]] += 1
    aligned = np.empty(len(overlap), np.uint16)
    for k in range(len(overlap)):
        aligned[k] = overlap[k].argmax()
    for i in range(len(labels)):
        votes[i, aligned[labels[i]]] += 1


def _usual_counts(samples: Samples, share: float) -> np.ndarray:
    """The class counts that are at least `share` as common as the commonest."""
    times = np.bincount([samples.counted[draw.chain, draw.step] for draw in samples.draws])
    return np.flatnonzero(times >= share * times.max())


def _reference(samples: Samples) -> Draw:
    """The likeliest sample that has a usual count."""
    counts = set(_usual_counts(samples, 0.5))
    usual = (draw for draw in samples.draws if samples.counted[draw.chain, draw.step] in counts)
    return max(usual, key=lambda draw: samples.log_posterior[draw.chain, draw.step])


def _without_strays(votes: np.ndarray, counting: Counting) -> np.ndarray:
    """Probabilities over the classes that win enough sites to count."""
    while True:
        wins = np.bincount(votes.argmax(axis=1), counting.sizes, minlength=votes.shape[1])
        kept = wins >= min(counting.smallest, wins.max())
        if kept.all():
            return votes / votes.sum(axis=1, keepdims=True)
        # A site that voted only for a stray goes to the largest class.
        votes = votes[:, kept] + (1e-6 * wins[kept] / wins.sum()).astype(np.float32)


def marginals(samples: Samples, counting: Counting) -> np.ndarray:
    """(sites, K) probabilities. Their argmax is the map with the fewest expected errors, once classes are matched."""
    reference = packed(_reference(samples).labels).astype(np.uint8)
    votes = np.zeros((len(reference), int(reference.max()) + 1), np.float32)
    for draw in samples.draws:
        _tally(draw.labels, reference, votes)
    rows, weight, plausible = np.arange(len(votes)), 0.25, _usual_counts(samples, 0.25)
    while True:
        # The reference breaks ties. Among superpixels and regions an uncertain class can win none, so
        # there its weight grows until the map has a plausible count.
        votes[rows, reference] += weight
        shares, weight = _without_strays(votes, counting), 2 * weight
        if shares.shape[1] in plausible or counting.sizes is None or weight > 2 * len(samples.draws):
            return shares


def _shares(counts: Sequence[np.ndarray]) -> dict[str, float]:
    """Each run counts alike."""
    return {str(k): float(np.mean([np.mean(own == k) for own in counts])) for k in np.unique(np.hstack(counts))}


def diagnostics(runs: Sequence[Samples], schedule: Schedule) -> dict[str, Any]:
    """Of the first run. The counts are of them all."""
    samples = runs[0]
    (chains, steps), burn_in, r_hat = samples.counted.shape, samples.burn_in, samples.r_hat
    converged, every = bool(r_hat < CONVERGED_R_HAT), -(-steps // TRACE_POINTS)
    cause = "as given" if not schedule.budget else "when the diagnostics passed" if converged else "at the budget"
    judged = "the chains" if chains > 1 else "the chain's two halves"
    verdict = "agree" if converged else "differ, so more sweeps would mix better"
    return {
        "converged": converged,
        "stopped": f"after {steps - burn_in} kept sweeps, {cause}; {judged} {verdict}",
        "r_hat": float(min(r_hat, 1e6)),
        "k_posterior": _shares([run.counted[:, run.burn_in :] for run in runs]),
        "k_occupied": _shares([run.occupied[:, run.burn_in :] for run in runs]),
        "traces": {
            "every": every,
            "burn_in": burn_in,
            "class_count": samples.counted[:, ::every].tolist(),
            "log_posterior": samples.log_posterior[:, ::every].round(2).tolist(),
        },
    }
