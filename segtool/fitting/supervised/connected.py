"""--connected: each class is an object near its strokes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segtool.features import filters
from segtool.features.colour import edge_energy
from segtool.features.extract import Features, natural_tone
from segtool.features.geodesic import distances
from segtool.features.overview import gather, overview, reduction_for
from segtool.fitting.features import fit_features
from segtool.fitting.labeller import WaveletLabeller
from segtool.fitting.sample import StandardSample
from segtool.image.annotations import Annotations
from segtool.image.classes import Class
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models import mixture
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel, log_scores, softmax
from segtool.models.evidence import GEODESIC, STRONGEST_BESIDE_GEODESIC, capped, constrain
from segtool.models.model import Model, conductance, log_likelihoods
from segtool.wavelet.fast import FastSolver, Solution

WORKING_PIXELS = 100_000
ROUNDS = 3
LEVELS = 3
TEMPER = 0.18
NEARNESS = 0.6  # weight of the log geodesic distance
STRANGE = -3.5  # log-density for each band: a colour that no stroke shows is evidence for no class


# The objects are sure of themselves even where one round of colours or paths would have gone the other way.
CONVICTION, CALIBRATION = np.float32(2), Calibration(0.6, 0.8)


@dataclass
class Enlarged:
    """A term that is kept at reduced size, as (K, z, y, x) for each frame."""

    frames: list[np.ndarray]
    factor: int

    def __call__(self, window: Window) -> np.ndarray:
        return filters.enlarge_window(self.frames[window.frame], self.factor, window)


def _reduced_pins(scene: Scene, annotations: Annotations, frame: int, factor: int, classes: int) -> np.ndarray:
    def reduce(block: Window) -> np.ndarray:
        pins = annotations.read(block)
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
    solve = partial(FastSolver(LEVELS).solve, conductance=conductance(edges))
    solution = solve(constrain(evidence, valid, pins))
    if (detached := _detached(solution.labels, pins, len(evidence))).any():
        evidence[filters.blur(detached.astype(np.float32), 1) > 0.05] -= 2 * STRONGEST_BESIDE_GEODESIC
        solution = solve(constrain(evidence, valid, pins))
    return solution


def _grow_objects(
    scene: Scene, annotations: Annotations, features: Features, classes: int, fixed: Any, rng: np.random.Generator
) -> tuple[ClassModel, Enlarged, Enlarged]:
    """Alternate colour mixtures and geodesic nearness on a reduced copy. `fixed` evidence replaces the mixtures.

    Returns the mixtures, the objects' log-probabilities, and the log of what the rounds thought before smoothing.
    """
    factor, frames = reduction_for(scene, WORKING_PIXELS), range(scene.frames)
    tones, valid = zip(*(overview(scene, frame, features, factor) for frame in frames), strict=True)
    pins = [np.where(valid[f], _reduced_pins(scene, annotations, f, factor, classes), classes) for f in frames]
    energies = [edge_energy(planes, 0.5) for planes in tones]
    edges = [energy / max(energy.mean(), 1e-9) for energy in energies]
    points, labels = np.concatenate([planes.reshape(len(planes), -1) for planes in tones], axis=1), list(pins)
    rounds, opinions = 1 if fixed else ROUNDS, [np.float32(0)] * len(frames)
    for _ in range(rounds):
        mixtures, near = mixture.fit(points, np.ravel(labels), classes, rng), []
        for f in frames:
            if fixed:
                evidence = gather(scene, f, lambda block: filters.shrink(capped(fixed(block)), factor))
            else:
                evidence = capped(
                    TEMPER * np.logaddexp(log_likelihoods(mixtures, tones[f]), np.float32(STRANGE * len(points)))
                )
            evidence += _nearness(evidence, edges[f], valid[f], pins[f])
            opinions[f] = opinions[f] + filters.wide_blur(softmax(CONVICTION * evidence), 2) / rounds
            solution = _solved(evidence, edges[f], valid[f], pins[f])
            assert solution.probabilities is not None
            near.append(log_scores(filters.blur(solution.probabilities, 0.7)))
            labels[f] = np.where(valid[f], solution.labels, classes)
    return mixtures, Enlarged(near, factor), Enlarged([np.log(own + np.float32(1e-4)) for own in opinions], factor)


def connect(
    scene: Scene,
    annotations: Annotations,
    classes: list[Class],
    data: StandardSample,
    given: WaveletLabeller | None,
    seed: int,
) -> WaveletLabeller:
    """Add nearness to the strokes. Where no labeller is `given`, colour mixtures are learned along with it."""
    features = fit_features(data, (natural_tone(data.bands),), edges=True)

    def fixed(window: Window) -> np.ndarray:
        assert given
        outer = window.grown(given.halo, scene.extent)
        return given.evidence(scene.read(outer), outer, window)[0]

    mixtures, near, opinion = _grow_objects(
        scene, annotations, features, len(classes), given and fixed, np.random.default_rng(seed)
    )
    model = Model(features, mixtures, classes, TEMPER, LEVELS, edge_cue="gradient", band_names=data.band_names)
    base = given or WaveletLabeller(model, None, TEMPER, annotations=annotations)
    return replace(base, terms=base.terms | {GEODESIC: near}, calibration=CALIBRATION, opinion=opinion)
