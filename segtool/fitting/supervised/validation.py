"""A candidate under the spatial prior, on tiles around labels that it has not seen: its smoothing and calibration."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segtool.features.bands import paired
from segtool.fitting.supervised.examples import Tile
from segtool.fitting.supervised.folds import NEVER, Folds
from segtool.fitting.supervised.selection import brier
from segtool.image.classes import Class
from segtool.image.sample import mosaic
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel, class_weights, softmax
from segtool.models.evidence import CLASS_MODEL, CLASS_SHARES, constrain, total
from segtool.models.model import Smoothing, conductance, log_likelihoods
from segtool.runtime.workers import Workers
from segtool.wavelet.fast import FastSolver

# From next to no smoothing up. Strokes keep clear of boundaries, and so see little of what smoothing gains or costs
# there: each step away from the usual one must cut the held-out errors by a share.
LADDER = [Smoothing(temper, edge_cue="gradient") for temper in (2.5, 1.0, 0.4)]
LADDER += [Smoothing(0.15, 3, edge_cue="gradient"), Smoothing(0.15, 3)]
USUAL, WORTHWHILE, UNSEEN_ERRORS = 2, 0.05, 0.05
# Between equal shares, which find rare classes, and the image's own, which make the fewest errors.
SHARE_POWER = 0.5
TEMPERATURES = np.geomspace(0.4, 3, 12)
# A few strokes can favour an extreme by chance, so each has a handicap that grows with its steps from the middle.
CALIBRATIONS = {
    Calibration(round(0.6 + 0.2 * mixing, 1), 1.25**heating): 1 + 0.03 * (mixing**2 + heating**2)
    for mixing in range(-2, 3)
    for heating in range(-1, 3)
}


class HeldOut(NamedTuple):
    """Tiles as one mosaic, each seen by the model of its own fold."""

    log_likelihoods: np.ndarray
    valid: np.ndarray
    conductance: np.ndarray  # 0 between the tiles
    scored: np.ndarray  # the pixels whose labels that model has not seen
    labels: np.ndarray  # of those


class Validation(NamedTuple):
    smoothing: Smoothing
    log_shares: np.ndarray
    calibration: Calibration
    brier: float
    confusion: np.ndarray  # (true, found) pixels

    @property
    def recall(self) -> float:
        """The share of each judged class that was found, on average."""
        true = self.confusion.sum(axis=1)
        return float(np.mean(np.diag(self.confusion)[true > 0] / true[true > 0]))

    def described(self, classes: list[Class], folds: Folds) -> dict[str, Any]:
        right, true, found = np.diag(self.confusion), self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        scores = [
            {"accuracy": float(hit / n), "iou": float(hit / (n + m - hit))} if n else {"accuracy": None, "iou": None}
            for hit, n, m in zip(right, true, found, strict=True)
        ]
        return {
            "left_out": folds.left_out,
            "folds": folds.size,
            "accuracy": float(right.sum() / true.sum()),
            "classes": [{"id": entry.id, "name": entry.name} | own for entry, own in zip(classes, scores, strict=True)],
        }


def held_out(models: Sequence[ClassModel], tiles: Sequence[Tile], columns: np.ndarray, folds: Folds | None) -> HeldOut:
    """Without `folds`, the one model has seen every label."""
    seen, scored = [], []
    for tile in tiles:
        fold = folds.of(tile.strokes, tile.labels) if folds else 0 * tile.strokes
        own = int(fold[tile.strokes == tile.stroke].max())
        seen.append(log_likelihoods(models[own], tile.planes[columns]))
        scored.append((fold == own) & (own != NEVER) & (tile.labels < len(seen[0])))
    where, valid = mosaic(scored), mosaic([tile.valid for tile in tiles])
    return HeldOut(
        mosaic(seen),
        valid,
        mosaic([conductance(tile.edges) for tile in tiles]),
        where,
        mosaic([tile.labels for tile in tiles])[where],
    )


def class_shares(held: HeldOut, unlabelled: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The image's share of each class, and the term that goes with them.

    Strokes say nothing of areas, so without the `counts` of dense labels the shares are read from the (K, N)
    log-likelihoods of `unlabelled` pixels, at the temperature that suits the held-out ones.
    """
    own, labels = paired(held.log_likelihoods[:, held.scored], held.labels)
    own, weights = np.ascontiguousarray(own), class_weights(labels, len(unlabelled))[labels]
    temperature = min(TEMPERATURES, key=lambda heat: brier(softmax(own / np.float32(heat)), labels, weights))
    shares = softmax(unlabelled / temperature).mean(axis=1) + 1e-4 if counts is None else counts / counts.sum()
    # From dense labels a common class gets more examples, and so already fills more leaves.
    power = SHARE_POWER if counts is None else SHARE_POWER / 2
    return shares, (power * min(temperature, 1) * np.log(shares)).astype(np.float32)


def validate(
    held: HeldOut, shares: np.ndarray, log_shares: np.ndarray, spacing: tuple[float, ...], workers: Workers
) -> Validation:
    classes, labels = len(shares), held.labels
    weights = (class_weights(labels, classes) * shares**SHARE_POWER)[labels]

    def evidence(temper: float) -> np.ndarray:
        terms = {CLASS_MODEL: held.log_likelihoods.copy(), CLASS_SHARES: log_shares[:, None, None, None]}
        return constrain(total(terms, temper), held.valid)

    def solved(rung: Smoothing) -> np.ndarray:
        passes = held.conductance if rung.edge_cue != "none" else np.sign(held.conductance)
        probabilities = FastSolver(rung.levels, spacing=spacing).solve(evidence(rung.temper), passes).probabilities
        assert probabilities is not None
        return probabilities[:, held.scored]

    own, smoothed = softmax(evidence(1)[:, held.scored]), list(workers.map(solved, LADDER))
    errors = np.array([(each.argmax(axis=0) != labels) @ weights for each in smoothed]) / weights.sum()
    best = int(((errors + UNSEEN_ERRORS) * (1 + WORTHWHILE) ** np.abs(np.arange(len(LADDER)) - USUAL)).argmin())
    found, some = smoothed[best].argmax(axis=0), slice(None, None, len(labels) // 3000 + 1)
    tried = {c: c.applied(smoothed[best][:, some], own[:, some], found[some]) for c in CALIBRATIONS}
    # Probabilities are read as frequencies among the image's pixels, so here each class counts by its area.
    areas = (class_weights(labels, classes) * shares)[labels[some]]
    calibration = min(tried, key=lambda c: (brier(tried[c], labels[some], areas) + 2 * UNSEEN_ERRORS) * CALIBRATIONS[c])
    score = min(brier(each, labels[some], weights[some]) for each in tried.values())
    confusion = np.bincount(labels.astype(np.intp) * classes + found, minlength=classes**2).reshape(classes, classes)
    return Validation(LADDER[best], log_shares, calibration, score, confusion)
