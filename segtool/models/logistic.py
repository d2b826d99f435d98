"""Classes told apart by multinomial logistic regression."""

import warnings
from dataclasses import dataclass

import numpy as np

from segtool.models.class_model import log_scores, softmax


@dataclass
class Logistic:
    coefficients: np.ndarray  # (K, D)
    intercepts: np.ndarray  # (K,)

    def fits(self, dimensions: int, classes: int) -> bool:
        return self.coefficients.shape == (classes, dimensions) and self.intercepts.shape == (classes,)

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        return log_scores(softmax(self.coefficients @ points + self.intercepts[:, None]))


def fit(points: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator) -> Logistic:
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
