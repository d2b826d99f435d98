"""Sampling a partition of the sites, and turning the samples into classes: what dp-mrf and hdp share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segtool.fitting.fit import Fit
from segtool.fitting.flaws import Flaws
from segtool.fitting.labeller import Labeller
from segtool.fitting.learning import find_classes
from segtool.fitting.sites.fixed_classes import FixedClasses
from segtool.fitting.sites.pixels import PixelSites
from segtool.fitting.sites.protocol import Sites
from segtool.fitting.sites.superpixels import SuperpixelSites
from segtool.fitting.survey import Survey, survey
from segtool.fitting.unsupervised import explain_scenes, first_flaws
from segtool.image.classes import dark_to_bright
from segtool.image.scene import Scene
from segtool.models.model import Model
from segtool.partition.kernels.state import ONE_TABLE, OWN_CLASS
from segtool.partition.run import Samples, sample
from segtool.partition.summary import diagnostics, marginals
from segtool.runtime.workers import Workers
from segtool.settings import Settings

SMALLEST_PHOTOGRAPH = 64 * 64


class Observation(NamedTuple):
    scenes: Sequence[Scene]  # with their flaws taken out
    found: Survey
    pilot: Fit | None  # None where the sites are superpixels
    flaws: Sequence[Flaws] = ()


class Inference(NamedTuple):
    model: Model
    labellers: list[Labeller]  # one for each scene
    details: dict[str, Any]


def with_fixed_classes(scenes: Sequence[Scene], model: Model, settings: Settings, details: dict[str, Any]) -> Inference:
    return Inference(model, [FixedClasses(model, scene.spacing, settings) for scene in scenes], details)


def _automatic_sites(scenes: Sequence[Scene], found: Survey, settings: Settings) -> str:
    large = max(np.prod(scene.extent) for scene in scenes) >= SMALLEST_PHOTOGRAPH
    coarse = found.photograph or "pretrained" in (settings.features or ())  # outlines then come from the superpixels
    return "superpixels" if coarse and large and not settings.prior and not settings.neighbours else "pixels"


def observe(scenes: Sequence[Scene], settings: Settings, workers: Workers) -> Observation:
    """On pixels, flaws are taken out along with a pilot fit. A given prior is the whole model, and allows for none."""
    flaws = [] if settings.prior else first_flaws(scenes)
    found = survey([each.corrected for each in flaws] or scenes, settings, workers)
    if found.bands.flat or settings.prior:
        return Observation(scenes, found, find_classes(found, settings))
    if (settings.sites or _automatic_sites(scenes, found, settings)) == "superpixels":
        return Observation([each.corrected for each in flaws], found, None, flaws)
    pilot, flaws, found = explain_scenes(flaws, settings, workers, found=found)
    return Observation([each.corrected for each in flaws], found, pilot, flaws)


def is_flat(seen: Observation, settings: Settings) -> bool:
    return seen.found.bands.flat and not settings.prior


def one_class(seen: Observation, settings: Settings) -> Inference:
    assert seen.pilot
    counts = {"k_posterior": {"1": 1.0}, "k_occupied": {"1": 1.0}}
    details = {"sites": "pixels", "stopped": "there was nothing to sample", **counts}
    return with_fixed_classes(seen.scenes, seen.pilot.model, settings, seen.pilot.reported().details | details)


def site_graph(seen: Observation, groups: Sequence[int] | None, settings: Settings, workers: Workers) -> Sites:
    """The sites, their features and the posterior over them. `groups` gives each scene's for hdp, in rising order."""
    if seen.pilot:
        return PixelSites(seen.scenes, groups, seen.found, seen.pilot, settings, workers)
    return SuperpixelSites(seen.scenes, groups, seen.found, settings, workers)


def _start(sites: Sites, settings: Settings, chain: int) -> np.ndarray:
    """Several chains start from both ends, so that their agreement means something."""
    start = settings.start or ("one", "many", None)[chain % 3 if settings.chains > 1 else 2]
    if start == "one":
        return np.zeros(len(sites.posterior.graph.statistics), np.uint16)
    if start == "many":
        return sites.scattered_start(np.random.default_rng((settings.seed, chain)))
    return sites.likely_start(chain // 3)


def sample_partitions(sites: Sites, settings: Settings, workers: Workers) -> Samples:
    starts = [_start(sites, settings, chain) for chain in range(settings.chains)]
    return sample(sites.posterior, starts, sites.schedule, sites.counting, settings.seed, workers)


def label_from(samples: Samples, sites: Sites, seen: Observation, settings: Settings) -> Inference:
    """Number the classes, and carry the sites' probabilities back to each scene's pixels."""
    scenes, found = seen.scenes, seen.found
    found_shares = sites.softened(marginals(samples, sites.counting))
    order, classes = dark_to_bright(sites.band_moments(found_shares.argmax(axis=1), found_shares.shape[1]))
    probabilities = found_shares[:, order]
    if len(order) < found_shares.shape[1]:
        probabilities += 1e-6
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    model, prior, schedule = sites.model(probabilities.argmax(axis=1), classes), sites.posterior.prior, sites.schedule
    model.band_names = found.band_names
    used = {"log_alpha": prior.log_alpha, "size_weight": prior.size_weight, "delta": list(schedule.moves.deltas)}
    if prior.seating != OWN_CLASS:
        used |= {"log_gamma": prior.log_gamma, "tables": "one" if prior.seating == ONE_TABLE else "many"}
    used |= sites.used | {"burn_in": samples.burn_in, "sweeps": samples.counted.shape[1] - samples.burn_in}
    details = {
        "mode": "sampled",
        "look": found.kind,
        "sites": sites.kind,
        "features": used.pop("features"),
        "used": used,
    }
    details |= diagnostics(samples, schedule) | {"fitted_on": "every pixel" if sites.complete else "a spread of tiles"}
    if not sites.complete:
        return with_fixed_classes(scenes, model, settings, details)
    shares, sources = np.split(probabilities, sites.bounds[1:-1]), np.array(sites.sources)
    pieces = [np.flatnonzero(sources == i).tolist() for i in range(len(scenes))]
    return Inference(model, [sites.labeller(own, [shares[piece] for piece in own]) for own in pieces], details)
