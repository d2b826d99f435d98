"""Discriminative class models. scikit-learn fits them; they are kept as plain arrays and applied without it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtool.runtime.jit import floats, kernel

PROBABILITY_FLOOR = 0.02
TREE_DEPTH = 18
AGREEMENT = 0.95
u64: Any = np.uint64


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -60))  # clear of float32's slow denormals
    return odds / odds.sum(axis=0)


def log_scores(probabilities: np.ndarray) -> np.ndarray:
    """A classifier's (K, ...) probabilities as log-likelihoods, floored so that no pixel is beyond persuasion."""
    return np.log(probabilities + np.float32(PROBABILITY_FLOOR), dtype=np.float32)


@kernel
def _vote(
    points: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    votes: np.ndarray,
    quorum: int,
    out: np.ndarray,
) -> None:
    """Walk many pixels down a tree in step, so that their memory reads overlap.

    A pixel on which the first `quorum` trees all but agree is not shown to the rest.
    """
    dimensions, count = points.shape
    classes, batch = votes.shape[1], 256
    local, total = np.empty((batch, dimensions), np.float32), np.empty((batch, classes), np.float32)
    node, walking = np.empty(batch, np.uint32), np.empty(batch, np.uint32)
    undecided, heard = np.empty(batch, np.uint32), np.empty(batch, np.float32)
    for start in range(0, count, batch):
        n = u64(min(batch, count - start))
        for d in range(dimensions):
            row = points[d, start:]
            for i in range(n):
                local[i, d] = row[i]
        for i in range(n):
            undecided[i], heard[i] = i, 0
            for k in range(classes):
                total[i, k] = 0
        asked = n
        for tree in range(len(roots)):
            for j in range(asked):
                node[undecided[j]], walking[j] = roots[tree], undecided[j]
            left = asked
            while left:
                kept = u64(0)
                for j in range(left):
                    i = walking[j]
                    at = node[i]
                    at = child[at] + np.uint32(local[i, feature[at]] > threshold[at])
                    node[i], walking[kept] = at, i
                    kept += u64(child[at] != at)
                left = kept
            kept = u64(0)
            for j in range(asked):
                i, most = undecided[j], np.float32(0)
                for k in range(classes):
                    total[i, k] += votes[node[i], k]
                    most = max(most, total[i, k])
                heard[i], undecided[kept] = tree + 1, i
                kept += u64(tree + 1 != quorum or most < AGREEMENT * quorum)
            asked = kept
        for k in range(classes):
            row = out[k, start:]
            for i in range(n):
                row[i] = total[i, k] / heard[i]


@dataclass
class Forest:
    """Trees in one table. A node's children are `child` and `child + 1`; a leaf is its own child."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    votes: np.ndarray  # (nodes, K)
    class_scale: np.ndarray  # (K,), divides out the training shares

    def fits(self, dimensions: int, classes: int) -> bool:
        nodes, tables = np.arange(len(self.child)), (self.roots, self.feature, self.child)
        if {table.dtype for table in tables} != {np.dtype(np.uint32)} or self.votes.shape != (len(nodes), classes):
            return False
        # A leaf that could be left, or a child above its parent, would never end a walk.
        sound = np.where(
            self.child == nodes, self.threshold == np.inf, (self.child > nodes) & (self.child < len(nodes) - 1)
        )
        same = self.feature.shape == self.threshold.shape == nodes.shape
        return bool(same and sound.all() and self.feature.max() < dimensions and self.roots.max() < len(nodes))

    def probabilities(self, points: np.ndarray, quorum: int = 0) -> np.ndarray:
        out = np.empty((self.votes.shape[1], points.shape[1]), np.float32)
        _vote(
            floats(points),
            self.roots,
            self.feature,
            self.threshold,
            self.child,
            self.votes,
            quorum,
            out,
        )
        return out

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        shares = self.probabilities(points, len(self.roots) // 5 + 1) * self.class_scale[:, None]
        return log_scores(shares / shares.sum(axis=0))

    @classmethod
    def from_estimator(cls, estimator: Any, class_scale: np.ndarray) -> "Forest":
        columns, roots, offset = [], [], 0
        for tree in (member.tree_ for member in estimator.estimators_):
            inner = np.flatnonzero(tree.children_left >= 0)
            order = np.r_[0, np.column_stack([tree.children_left[inner], tree.children_right[inner]]).ravel()]
            place = np.argsort(order) + offset
            leaf = tree.children_left[order] < 0
            votes = np.zeros((len(order), len(class_scale)), np.float32)
            votes[:, estimator.classes_] = tree.value[order, 0]
            columns.append((
                np.where(leaf, 0, tree.feature[order]).astype(np.uint32),
                np.where(leaf, np.inf, tree.threshold[order]).astype(np.float32),
                place[np.where(leaf, order, tree.children_left[order])].astype(np.uint32),
                votes * leaf[:, None],
            ))  # fmt: skip
            roots.append(offset)
            offset += len(order)
        feature, threshold, child, votes = map(np.concatenate, zip(*columns, strict=True))
        return cls(np.array(roots, np.uint32), feature, threshold, child, votes, class_scale.astype(np.float32))


@dataclass
class Logistic:
    coefficients: np.ndarray  # (K, D)
    intercepts: np.ndarray  # (K,)

    def fits(self, dimensions: int, classes: int) -> bool:
        return self.coefficients.shape == (classes, dimensions) and self.intercepts.shape == (classes,)

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        return log_scores(softmax(self.coefficients @ points + self.intercepts[:, None]))


def fit_forest(points: np.ndarray, labels: np.ndarray, classes: int, seed: int, jobs: int) -> Forest:
    from sklearn.ensemble import ExtraTreesClassifier

    few = len(labels) < 2000  # their trees are shallow and erratic, so more are both cheap and needed
    estimator = ExtraTreesClassifier(
        128 if few else 24, max_depth=TREE_DEPTH, min_samples_leaf=1 if few else 3, random_state=seed, n_jobs=jobs
    )
    counts = np.bincount(labels, minlength=classes)
    return Forest.from_estimator(estimator.fit(points.T, labels), 1 / np.maximum(counts, 1))


def fit_logistic(points: np.ndarray, labels: np.ndarray, classes: int) -> Logistic:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    coefficients, intercepts = np.zeros((classes, len(points)), np.float32), np.full(classes, -1e4, np.float32)
    present = np.unique(labels)
    intercepts[present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # separable classes never converge, and need not
            estimator = LogisticRegression(class_weight="balanced", max_iter=200).fit(points.T, labels)
        rows = present[-len(estimator.coef_) :]  # two classes share one row: the second's odds against the first
        coefficients[rows], intercepts[rows] = estimator.coef_, estimator.intercept_
    return Logistic(coefficients, intercepts)
