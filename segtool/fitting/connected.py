"""--connected: each class is an object near its strokes."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from segtool.features import filters
from segtool.features.colour import edge_energy
from segtool.features.extract import Features
from segtool.features.geodesic import distances
from segtool.features.overview import gather, overview, reduction_for
from segtool.image.marks import Marks
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models.classifiers import log_scores, softmax
from segtool.models.mixture import fit_mixtures
from segtool.models.model import ClassModel, conductance, constrain, log_likelihoods
from segtool.wavelet.fast import FastSolver, Solution

WORKING_PIXELS = 100_000
ROUNDS = 3
TEMPER = 0.18
NEARNESS = 0.6  # weight of the log geodesic distance
STRANGE = -3.5  # log-density for each band: a colour that no stroke shows is evidence for no class
STRONGEST = 10  # nats: no colour, however unlike an object, rules it out


@dataclass
class Nearness:
    """The objects found at reduced size, as (K, z, y, x) log-odds for each frame. Full-size evidence trims them."""

    frames: list[np.ndarray]
    factor: int

    def added(self, evidence: np.ndarray, window: Window) -> np.ndarray:
        return _capped(evidence) + filters.enlarge_window(self.frames[window.frame], self.factor, window)


def _capped(evidence: np.ndarray) -> np.ndarray:
    return np.maximum(evidence - evidence.max(axis=0), np.float32(-STRONGEST * TEMPER))


def _reduced_pins(scene: Scene, marks: Marks, frame: int, factor: int, classes: int) -> np.ndarray:
    def reduce(block: Window) -> np.ndarray:
        pins = marks.read(block)
        pins = np.pad(pins, [(0, 0), *((0, -n % factor) for n in pins.shape[1:])], constant_values=classes)
        return pins.reshape(len(pins), -1, factor, pins.shape[2] // factor, factor).min(axis=(2, 4))

    return gather(scene, frame, reduce)


def _nearness(evidence: np.ndarray, edges: np.ndarray, valid: np.ndarray, pins: np.ndarray) -> np.ndarray:
    # A path pays for its length, for the image's edges, and for changes in which class is likely.
    cost = 0.05 + np.sqrt(edges) + 3 * np.sqrt(edge_energy(softmax(evidence / TEMPER), 0.7)) + 100 * ~valid
    return np.array([-NEARNESS * np.log1p(distances(cost, pins == k)) for k in range(len(evidence))])


def _detached(labels: np.ndarray, pins: np.ndarray, classes: int) -> np.ndarray:
    """(K, z, y, x): where a class has a piece that reaches none of its strokes.

    The class on most of the frame's rim is the ground, which may show through holes, and so has none.
    """
    from scipy.ndimage import label

    rim = np.concatenate([labels[:, [0, -1]].ravel(), labels[..., [0, -1]].ravel()])
    detached, ground = np.zeros((classes, *labels.shape), bool), np.bincount(rim).argmax()
    for k in range(classes):
        if k != ground and (pins == k).any():
            pieces = label(labels == k, np.ones((3, 3, 3)))[0]
            detached[k] = (pieces > 0) & ~np.isin(pieces, pieces[pins == k])
    return detached


def _solved(evidence: np.ndarray, edges: np.ndarray, valid: np.ndarray, pins: np.ndarray) -> Solution:
    solve = partial(FastSolver(3).solve, conductance=conductance(edges))
    solution = solve(constrain(evidence, valid, pins))
    if (detached := _detached(solution.labels, pins, len(evidence))).any():
        evidence[filters.blur(detached.astype(np.float32), 1) > 0.05] -= 2 * STRONGEST * TEMPER
        solution = solve(constrain(evidence, valid, pins))
    return solution


def grow_objects(
    scene: Scene, marks: Marks, features: Features, classes: int, fixed: Any, rng: np.random.Generator
) -> tuple[ClassModel, Nearness]:
    """Alternate colour mixtures and geodesic nearness on a reduced copy. `fixed` evidence replaces the mixtures."""
    factor, frames = reduction_for(scene, WORKING_PIXELS), range(scene.frames)
    tones, valid = zip(*(overview(scene, frame, features, factor) for frame in frames), strict=True)
    pins = [np.where(valid[f], _reduced_pins(scene, marks, f, factor, classes), classes) for f in frames]
    energies = [edge_energy(planes, 0.5) for planes in tones]
    edges = [energy / max(energy.mean(), 1e-9) for energy in energies]
    points, labels = np.concatenate([planes.reshape(len(planes), -1) for planes in tones], axis=1), list(pins)
    for _ in range(1 if fixed else ROUNDS):
        mixtures, near = fit_mixtures(points, np.ravel(labels), classes, rng, kde=False), []
        for f in frames:
            if fixed:
                evidence = gather(scene, f, lambda block: filters.shrink(_capped(fixed(block)), factor))
            else:
                evidence = _capped(
                    TEMPER * np.logaddexp(log_likelihoods(mixtures, tones[f]), np.float32(STRANGE * len(points)))
                )
            evidence += _nearness(evidence, edges[f], valid[f], pins[f])
            solution = _solved(evidence, edges[f], valid[f], pins[f])
            assert solution.probabilities is not None
            near.append(log_scores(filters.blur(solution.probabilities, 0.7)))
            labels[f] = np.where(valid[f], solution.labels, classes)
    return mixtures, Nearness(near, factor)
