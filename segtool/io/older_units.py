"""Configs and reports from before declared scales were applied, whose classes are in stored values."""

from dataclasses import replace
from typing import Any

import numpy as np

from segtool.image.scene import Scaling, Scene
from segtool.io.header import Header
from segtool.settings import Settings

MOST_BLOCKS, STEP = 16, 4
FAR = 4.0  # standard deviations
MUCH_BETTER = 0.1  # in the share of pixels that no class explains


def _sample(scene: Scene) -> np.ndarray:
    blocks = scene.blocks()
    patches = map(scene.read, blocks[:: -(-len(blocks) // MOST_BLOCKS)])
    return np.concatenate([patch.values[:, patch.valid][:, ::STEP] for patch in patches], axis=1).T.astype(float)


def _converted(entry: dict[str, Any], gain: np.ndarray, offset: np.ndarray) -> dict[str, Any]:
    changed = {"mean": tuple((gain * entry["mean"] + offset).tolist())}
    if "std" in entry:
        changed["std"] = tuple(np.abs(gain * entry["std"]).tolist())
    if "covariance" in entry:
        changed["covariance"] = tuple(map(tuple, (np.outer(gain, gain) * entry["covariance"]).tolist()))
    return entry | changed


def _misfit(sample: np.ndarray, classes: tuple[dict[str, Any], ...]) -> float:
    """The share of pixels that are far from every class; or all, if each class is far wider than the whole image."""
    variances = np.array(
        [
            np.diag(each["covariance"]) if "covariance" in each else np.square(each["std"]) + 0 * sample[0]
            for each in classes
        ]
    )
    variances = np.maximum(variances, 1e-12 * variances.max() + 1e-300)
    distances = [
        ((sample - each["mean"]) ** 2 / own).mean(axis=1) for each, own in zip(classes, variances, strict=True)
    ]
    too_wide = np.all(variances.min(axis=0) > (2 * FAR) ** 2 * sample.var(axis=0))
    return float(too_wide or np.mean(np.min(distances, axis=0) > FAR**2))


def _conversions(scene: Scene, header: Header) -> list[tuple[np.ndarray, np.ndarray]]:
    """The gain and offset from each of the older units to the scene's."""
    bands, plain = scene.picked or range(scene.bands), Scaling((1,), (0,))
    gain, offset = np.array((scene.scaling or plain).pick(bands))
    older = (
        np.array(each.pick(bands)) for each in {plain, header.format_1_scaling or plain} - {scene.scaling or plain}
    )
    return [(gain / own_gain, offset - gain / own_gain * own_offset) for own_gain, own_offset in older]


def in_declared_units(settings: Settings, scene: Scene, header: Header) -> Settings:
    """`settings`, with its classes or prior converted if they fit this image only in other units."""
    prior: Any = settings.prior
    classes = settings.classes if isinstance(settings.classes, tuple) else ()
    if not classes and prior and "mean" in prior:  # as wide as the image, for all that is known
        classes = ({"mean": prior["mean"]},)
    if not classes or len(classes[0]["mean"]) not in (1, scene.bands) or not len(sample := _sample(scene)):
        return settings
    for gain, offset in _conversions(scene, header):
        readings = [classes, tuple(_converted(entry, gain, offset) for entry in classes)]
        given, other = (_misfit(sample, tuple({"std": sample.std(axis=0)} | each for each in own)) for own in readings)
        if other < min(given / 2, given - MUCH_BETTER):
            header.notes.append("the config fits its stored values, and was converted to the units that it declares")
            if isinstance(settings.classes, tuple):
                return replace(settings, classes=readings[1])
            scale = {"scale": prior["scale"] * float(np.mean(gain**2))} if "scale" in prior else {}
            return replace(settings, prior=prior | readings[1][0] | scale)
    return settings
