"""How likely the boundary between two superpixels is to part two regions."""

import numpy as np

from segtool.features.bands import principal_axes
from segtool.features.colour import edge_energy
from segtool.features.filters import wide_blur

# Log-odds of a real boundary for each cue, and with none.
OWN_TONES, OWN_TEXTURE, WIDE_TEXTURE, WIDE_HUE, SHARPNESS, CLUTTER = 2.8, 1.6, 1.6, 0.4, 1.0, -0.5
BASELINE = -3.8
# The same for a network's features, on the log of a distance. Distances count partly against the image's usual one.
OWN_EMBEDDING, WIDE_EMBEDDING, EMBEDDING_BASELINE = 1.5, 1.2, -0.3
BANDWIDTH, SHIFTS = 0.2, 4
COMPONENTS, USUAL_DISTANCE, RELATIVE = 20, 0.25, 0.6


def _chi_squared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (counts / counts.sum(axis=1, keepdims=True) for counts in (first, second))
    return 0.5 * ((first - second) ** 2 / (first + second + 1e-9)).sum(axis=1)


def _sides(pairs: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """For each end of each pair: the words of that superpixel and of the neighbours that the other end lacks."""
    near = np.eye(len(counts), dtype=bool)
    near[pairs[0], pairs[1]] = near[pairs[1], pairs[0]] = True
    words = counts.astype(np.float32)
    return [(near[own] & ~near[other]).astype(np.float32) @ words + words[own] for own, other in (pairs, pairs[::-1])]


def boundary_odds(
    tones: np.ndarray,
    index: np.ndarray,
    contacts: tuple[np.ndarray, np.ndarray, np.ndarray],
    tone_words: np.ndarray,
    texture_words: np.ndarray,
) -> np.ndarray:
    """`contacts` is from `boundaries`; the words are superpixels' counts, and one kind may serve as both."""
    pairs, pixels, owner = contacts
    length = np.bincount(owner)

    def along(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values) / length

    sharp = np.sqrt(edge_energy(tones[:1]))
    # An edge among many edges is texture.
    on, around = (np.log(along(plane.ravel()[pixels].mean(axis=0)) + 0.01) for plane in (sharp, wide_blur(sharp, 8)))
    odds = BASELINE + SHARPNESS * on + CLUTTER * around
    if len(tones) > 1:
        hue, ends = wide_blur(tones[1:3], 8).reshape(-1, index.size), index.ravel()[pixels]
        steps = (hue[:, pixels[0]] - hue[:, pixels[1]]) * np.where(ends[0] < ends[1], 8, -8)
        odds += WIDE_HUE * np.log(np.linalg.norm([along(step) for step in steps], axis=0) + 0.01)
    else:
        odds += WIDE_HUE * np.log(0.05)  # a middling value, where there is no hue to judge by
    odds += OWN_TONES * _chi_squared(*tone_words[pairs]) + OWN_TEXTURE * _chi_squared(*texture_words[pairs])
    return odds + WIDE_TEXTURE * _chi_squared(*_sides(pairs, texture_words))


def _toward_modes(points: np.ndarray) -> np.ndarray:
    """Non-local means of (N, D) points: parts of one object draw together, wherever they lie."""
    squares = (points**2).sum(axis=1)
    apart = np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0)
    weights = np.exp(-apart / (BANDWIDTH * apart.mean() + 1e-6))
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(SHIFTS):
        points = weights @ points
    return points


def embedding_odds(pairs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """What a network's (superpixels, width) features add to the log-odds. They blur edges, but know objects."""
    points = vectors @ principal_axes(vectors.T)[:COMPONENTS].T
    first, second = (side[:, 1:] / side[:, :1] for side in _sides(pairs, np.insert(points, 0, 1, axis=1)))
    odds, modes = EMBEDDING_BASELINE, _toward_modes(points)
    for weight, steps in ((OWN_EMBEDDING, modes[pairs[0]] - modes[pairs[1]]), (WIDE_EMBEDDING, first - second)):
        logs = np.log(np.linalg.norm(steps, axis=1) + 0.02)
        odds += weight * (logs - RELATIVE * np.median(logs) - (1 - RELATIVE) * np.log(USUAL_DISTANCE))
    return np.asarray(odds)
