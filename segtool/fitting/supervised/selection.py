"""Choosing the features of a class model by how well it predicts the examples that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtool.fitting.supervised.examples import Examples
from segtool.fitting.supervised.folds import NEVER, Folds
from segtool.models import forest
from segtool.models.class_model import ClassModel, class_weights, fit_class_model, softmax
from segtool.runtime.workers import Workers

TRIAL_EXAMPLES = 5000
TRIAL_TREES = 8
MEMBERS = 6  # of a blend
FEW_STROKES = 5  # for each class; so few would choose by chance, so every option joins the blend first

type Kinds = tuple[str, ...]  # of feature, beside the tones


class Candidate(NamedTuple):
    """A forest deals its trees among the `members`, which makes it their blend. Other class models have one."""

    class_model: str
    members: Sequence[Kinds]

    @property
    def kinds(self) -> set[str]:
        return {kind for member in self.members for kind in member}


class Learner(NamedTuple):
    """Fits candidates to examples that hold the planes of every kind of feature."""

    kinds: np.ndarray  # each plane's kind; "" for a tone
    classes: int
    seed: int
    workers: Workers

    def columns(self, kinds: Kinds | set[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.kinds, ["", *kinds]))

    def fit(self, candidate: Candidate, points: np.ndarray, labels: np.ndarray, trees: int) -> ClassModel:
        """`points` holds only the planes that the candidate reads."""
        if candidate.class_model != "forest":
            return fit_class_model(candidate.class_model, points, labels, self.classes, self.seed)
        read = self.columns(candidate.kinds)
        columns = [np.searchsorted(read, self.columns(member)) for member in candidate.members]
        dealt = [columns[tree % len(columns)] for tree in range(trees)]
        return forest.fit(points, labels, self.classes, np.random.default_rng(self.seed), dealt, self.workers)

    def without_each_fold(
        self, candidate: Candidate, examples: Examples, folds: Folds, trees: int, most: int
    ) -> list[ClassModel]:
        """A model for each fold, from at most about `most` of the other folds' examples."""
        kept = thinned(examples.labels, most)
        points, labels = examples.points[np.ix_(self.columns(candidate.kinds), kept)], examples.labels[kept]
        fold, alone = folds.of(examples.strokes[kept], labels), self._replace(workers=Workers())

        def fit(number: int) -> ClassModel:
            return alone.fit(candidate, points.compress(fold != number, axis=1), labels[fold != number], trees)

        return list(self.workers.map(fit, range(folds.size)))


def thinned(labels: np.ndarray, most: int) -> np.ndarray:
    """The places of about `most` examples, evenly spaced within each class; small classes stay whole."""
    counts = np.bincount(labels)
    steps = -(-counts * np.count_nonzero(counts) // most)
    return np.concatenate([np.flatnonzero(labels == k)[::step] for k, step in enumerate(steps) if step])


def brier(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean squared distance of (K, N) probabilities from the truth."""
    errors = (probabilities * probabilities).sum(axis=0) - 2 * probabilities[labels, np.arange(len(labels))] + 1
    return float(errors @ weights / weights.sum())


def _held_out(learner: Learner, candidate: Candidate, examples: Examples, folds: Folds, kept: np.ndarray) -> np.ndarray:
    """(K, N) probabilities of the examples `kept`, each from the model that has not seen it."""
    fold = folds.of(examples.strokes[kept], examples.labels[kept])
    points, out = (
        examples.points[np.ix_(learner.columns(candidate.kinds), kept)],
        np.zeros((learner.classes, len(kept)), np.float32),
    )
    for number, model in enumerate(learner.without_each_fold(candidate, examples, folds, TRIAL_TREES, TRIAL_EXAMPLES)):
        out[:, fold == number] = softmax(model.log_likelihood(points.compress(fold == number, axis=1)))
    return out


def choose_members(
    learner: Learner, class_model: str, options: Sequence[Kinds], examples: Examples, folds: Folds
) -> tuple[Candidate, float]:
    """The best of `options`, or for a forest their best blend, greedily with replacement; and its Brier score."""
    kept = thinned(examples.labels, TRIAL_EXAMPLES)
    kept = kept[folds.of(examples.strokes[kept], examples.labels[kept]) != NEVER]
    labels = examples.labels[kept]
    weights = class_weights(labels, learner.classes)[labels]
    predicted = {
        option: _held_out(learner, Candidate(class_model, [option]), examples, folds, kept) for option in options
    }
    members = list(options) if class_model == "forest" and len(folds.strokes) < FEW_STROKES * learner.classes else []
    summed, score = sum((predicted[option] for option in members), np.float32(0)), np.inf
    for count in range(len(members) + 1, max(MEMBERS, len(members) + 2) + 1 if class_model == "forest" else 2):
        scores = {option: brier((summed + own) / count, labels, weights) for option, own in predicted.items()}
        members.append(min(scores, key=scores.__getitem__))
        summed, score = summed + predicted[members[-1]], scores[members[-1]]
    return Candidate(class_model, members), score
