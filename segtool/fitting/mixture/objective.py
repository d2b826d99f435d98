"""The one objective, which judges the number of classes and the bias field. Less is better.

    J = log(W / T) + 2.3 log K

W is the denoised image's variance within its K classes, and T its whole variance. Cutting a continuum of tones into K
gains only 2 log K, so the least J is at the true count, or else at a small one.
"""

import numpy as np

CLASS_PRICE = 2.3
RESOLUTION = 3e-4  # of T: a W below this is the remains of edges, and earns nothing
CLOSE = 0.04  # a difference in J that makes one account e times as likely as another
CLEAR = -1.0  # a J that only distinct levels reach
RIVAL = 0.2  # the plausibility of another answer that earns a note


def objective(within: float, total: float, classes: int) -> float:
    return float(np.log(max(within, 0) / (total + 1e-30) + RESOLUTION) + CLASS_PRICE * np.log(classes))


def best_count(objectives: np.ndarray) -> int:
    return int(objectives.argmin()) + 1


def generous_count(objectives: np.ndarray, least_gain: float) -> int:
    """The best count; and if that is above one, each further class that lowers log W by `least_gain`."""
    gains = -np.diff(objectives - CLASS_PRICE * np.log(np.arange(1, len(objectives) + 1)))
    count = best_count(objectives)
    while 1 < count < len(objectives) and gains[count - 1] > least_gain:
        count += 1
    return count


def plausibility(objectives: np.ndarray) -> np.ndarray:
    """Weights that sum to 1."""
    odds = np.exp((objectives.min() - objectives) / CLOSE)
    return odds / odds.sum()
