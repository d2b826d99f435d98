"""Classes told apart by extremely randomised trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtool.models.class_model import class_weights, log_scores
from segtool.models.trees import grow
from segtool.models.votes import vote
from segtool.runtime.jit import floats
from segtool.runtime.workers import Workers

FEW_EXAMPLES = 500  # below this a leaf may hold a single one


@dataclass
class Forest:
    """Trees in one table. A node's children are `child` and `child + 1`; a leaf is its own child."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    votes: np.ndarray  # (nodes, K)
    class_scale: np.ndarray  # (K,), multiplies the votes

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
        """(K, ...) for (D, ...)."""
        shape = math.prod(points.shape[1:-1]), points.shape[-1]
        out, nodes = np.empty((self.votes.shape[1], *shape), np.float32), (self.feature, self.threshold, self.child)
        vote(floats(points).reshape(len(points), *shape), self.roots, (*nodes, self.votes), quorum, out)
        return out.reshape(len(out), *points.shape[1:])

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        shares = self.probabilities(points, len(self.roots) // 5 + 1)
        np.multiply(shares.T, self.class_scale, out=shares.T)
        return log_scores(shares / shares.sum(axis=0))


def fit(
    points: np.ndarray,
    labels: np.ndarray,
    classes: int,
    rng: np.random.Generator,
    columns: Sequence[np.ndarray] = (),
    workers: Workers = Workers(),  # noqa: B008 (frozen)
) -> Forest:
    """One tree for each entry of `columns`, which lists the features that it may split on."""
    points, weights = floats(points), class_weights(labels, classes)
    members, labels = np.argsort(labels, kind="stable").astype(np.uint32), labels.astype(np.uint32)
    smallest = 1 if len(labels) < FEW_EXAMPLES else 2
    columns = columns or [np.arange(len(points))] * 24

    def tree(task: tuple[np.ndarray, Any]) -> tuple[np.ndarray, ...]:
        own, seed = task
        tries = max(round(len(own) ** 0.5), 2)
        return grow(points, labels, members, own.astype(np.uint32), weights, tries, smallest, int(seed))

    tasks = zip(columns, rng.integers(2**62, size=len(columns)), strict=True)
    features, thresholds, children, votes = zip(*workers.map(tree, tasks), strict=True)
    roots = np.cumsum([0, *map(len, children[:-1])]).astype(np.uint32)
    child = np.concatenate([own + root for own, root in zip(children, roots, strict=True)])
    feature, threshold, shares = map(np.concatenate, (features, thresholds, votes))
    return Forest(roots, feature, threshold, child, shares, np.ones(classes, np.float32))
