"""How an image is shown to a person."""

import numpy as np


def shown_bands(bands: int) -> list[int]:
    """The bands that an overlay shows as red, green and blue, or as grey."""
    if bands > 4:
        return [bands * 2 // 3, bands // 3, bands // 8]
    return {1: [0], 2: [0, 1, 0]}.get(bands, [0, 1, 2])


def stretch_limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Black and white for each of (bands, n) values."""
    ordered, tail = np.sort(values.astype(float), axis=1), values.shape[1] // 500
    low, high = ordered[:, [tail, -1 - tail]].T if ordered.size else np.zeros((2, len(values)))
    spans = high - low
    if spans.max() < 3 * spans.min() and np.ptp(low) < spans.min():  # true colour keeps its balance
        return np.full(len(values), low.min()), np.full(len(values), high.max())
    return low, high
