"""What a class model is. Each lives in the file that its word in settings.fitting.CLASS_MODELS names."""

import importlib
from typing import Protocol

import numpy as np

PROBABILITY_FLOOR = 0.02


class ClassModel(Protocol):
    def fits(self, dimensions: int, classes: int) -> bool:
        """Whether its arrays agree with each other and with these sizes."""

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """(K, N) for (D, N) features. A classifier's are as if all classes were equally common."""


def fit_class_model(kind: str, points: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> ClassModel:
    """From (D, N) points and their classes, by the `fit` of that file."""
    return importlib.import_module(f"segtool.models.{kind}").fit(points, labels, classes, np.random.default_rng(seed))


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """For an example of each class, the weight that makes the classes count alike."""
    return 1 / np.maximum(np.bincount(labels, minlength=classes), 1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -60))  # clear of float32's slow denormals
    return odds / odds.sum(axis=0)


def log_scores(probabilities: np.ndarray) -> np.ndarray:
    """A classifier's (K, ...) probabilities as log-likelihoods, floored so that no pixel is beyond persuasion."""
    return np.log(probabilities + np.float32(PROBABILITY_FLOOR), dtype=np.float32)
