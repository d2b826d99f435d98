"""A candidate class model, fitted to all the examples and judged on those left out."""

from typing import NamedTuple

import numpy as np

from segtool.fitting.supervised.examples import Examples, Labelled
from segtool.fitting.supervised.folds import Folds
from segtool.fitting.supervised.selection import Candidate, Learner
from segtool.fitting.supervised.validation import Validation, class_shares, held_out, validate
from segtool.models.class_model import ClassModel

TREES, VALIDATION_EXAMPLES = 36, 15_000
DENSE_SHARE = 0.5  # labels that cover this much tell the classes' real shares


class Trial(NamedTuple):
    candidate: Candidate
    likelihood: ClassModel
    validation: Validation


def try_candidate(
    learner: Learner,
    candidate: Candidate,
    examples: Examples,
    folds: Folds | None,
    where: Labelled,
    spacing: tuple[float, ...],
) -> Trial:
    columns = learner.columns(candidate.kinds)
    # Few examples give shallow, erratic trees, so more are both cheap and needed.
    trees = int(np.clip(TREES * np.sqrt(4000 / len(examples.labels)), TREES, 4 * TREES))
    likelihood = learner.fit(candidate, examples.points[columns], examples.labels, trees)
    models = (
        learner.without_each_fold(candidate, examples, folds, trees // 2, VALIDATION_EXAMPLES)
        if folds
        else [likelihood]
    )
    held = held_out(models, examples.tiles, columns, folds)
    dense = where.counts if where.counts.sum() > DENSE_SHARE * where.pixels else None
    shares = class_shares(held, likelihood.log_likelihood(examples.unlabelled[columns]), dense)
    return Trial(candidate, likelihood, validate(held, *shares, spacing, learner.workers))
