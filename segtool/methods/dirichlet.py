"""dp-mrf and hdp: choose the sites, run the chain, and number the classes that it finds."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from segtool.classes import dark_to_bright
from segtool.features.survey import Survey, survey
from segtool.methods.fixed_classes import FixedClasses
from segtool.methods.learning import find_classes
from segtool.methods.pixel_sites import PixelSites
from segtool.methods.sites import Sites
from segtool.methods.superpixel_sites import SuperpixelSites
from segtool.models.model import Model
from segtool.partition.kernels.state import ONE_TABLE
from segtool.partition.summary import sample
from segtool.result import Segmentation
from segtool.scene import Scene
from segtool.settings import Settings
from segtool.workers import Workers

SMALLEST_PHOTOGRAPH = 64 * 64


def applied(scene: Scene, model: Model, settings: Settings) -> Segmentation:
    model.check(scene.bands)
    details = {
        "mode": "supervised",
        "sites": "pixels",
        "features": list(model.features.kinds),
        "stopped": "the classes are fixed",
    }
    return Segmentation(scene, model.classes, FixedClasses(model, scene.spacing, settings), details, model)


def _automatic_sites(scenes: Sequence[Scene], found: Survey, settings: Settings) -> str:
    large = max(np.prod(scene.extent) for scene in scenes) >= SMALLEST_PHOTOGRAPH
    return "superpixels" if found.photograph and large and not settings.prior and not settings.neighbours else "pixels"


def canonical_order(digests: Sequence[str], names: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Images by content with each group together, and their group numbers, so that no name or order matters."""
    by_content = sorted(range(len(digests)), key=digests.__getitem__)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names[i] for i in by_content))}
    order = sorted(by_content, key=lambda i: numbers[names[i]])
    return order, [numbers[names[i]] for i in order]


def segment_jointly(
    scenes: Sequence[Scene], groups: Sequence[int] | None, settings: Settings, workers: Workers
) -> list[Segmentation]:
    """`groups` gives each scene's group for hdp, in rising order."""
    found = survey(scenes, settings, workers)
    kind = settings.sites or _automatic_sites(scenes, found, settings)
    if found.bands.flat and not settings.prior:
        model, details, _ = find_classes(found, settings)
        details |= {"sites": "pixels", "k_posterior": {"1": 1.0}, "stopped": "there was nothing to sample"}
        return [replace(applied(scene, model, settings), details=details) for scene in scenes]
    sites: Sites = (SuperpixelSites if kind == "superpixels" else PixelSites)(scenes, groups, found, settings, workers)
    summary = sample(sites.posterior, sites.starts, sites.schedule, settings.seed, sites.smallest, workers)
    order, classes = dark_to_bright(
        sites.band_moments(summary.probabilities.argmax(axis=1), summary.probabilities.shape[1])
    )
    probabilities = summary.probabilities[:, order]
    if len(order) < summary.probabilities.shape[1]:
        probabilities += 1e-6
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    model, prior, schedule = sites.model(probabilities.argmax(axis=1), classes), sites.posterior.prior, sites.schedule
    used = {"log_alpha": prior.log_alpha, "size_weight": prior.size_weight, "delta": list(schedule.deltas)}
    if groups is not None:
        used |= {"log_gamma": prior.log_gamma, "tables": "one" if prior.seating == ONE_TABLE else "many"}
    used |= sites.used | {"burn_in": schedule.burn_in, "sweeps": schedule.sweeps}
    details = {"mode": "sampled", "look": found.kind, "sites": kind, "features": used.pop("features"), "used": used}
    details |= summary.details() | {"fitted_on": "every pixel" if sites.complete else "a spread of tiles"}
    if not sites.complete:
        return [replace(applied(scene, model, settings), details=details) for scene in scenes]
    shares, sources = np.split(probabilities, sites.bounds[1:-1]), np.array(sites.sources)
    pieces = [np.flatnonzero(sources == i).tolist() for i in range(len(scenes))]
    return [
        Segmentation(scene, classes, sites.labeller(own, [shares[piece] for piece in own]), details, model)
        for scene, own in zip(scenes, pieces, strict=True)
    ]


def prepare(scene: Scene, settings: Settings, workers: Workers) -> Segmentation:
    return segment_jointly([scene], None, settings, workers)[0]
