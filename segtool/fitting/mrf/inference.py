"""Sampling a partition of the sites, and turning the samples into classes: what dp-mrf and hdp share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segtool.fitting.artefacts import Artefacts
from segtool.fitting.fit import Fit
from segtool.fitting.labeller import Labeller
from segtool.fitting.look import NATURAL, classify
from segtool.fitting.mixture.classes import find_classes
from segtool.fitting.mixture.objective import RIVAL
from segtool.fitting.mrf.fixed_classes import FixedClasses
from segtool.fitting.mrf.pixels import PixelSites
from segtool.fitting.mrf.protocol import Sites
from segtool.fitting.mrf.superpixels import SuperpixelSites
from segtool.fitting.sample import StandardSample, standard_sample
from segtool.fitting.unsupervised import each_scene, find_artefacts, fit_unsupervised
from segtool.image.classes import dark_to_bright
from segtool.image.scene import Scene
from segtool.models.model import Model
from segtool.partition.kernels.state import ONE_TABLE, OWN_CLASS
from segtool.partition.run import Samples, sample
from segtool.partition.summary import diagnostics, marginals
from segtool.runtime.workers import Workers
from segtool.settings import Settings

SMALLEST_PHOTOGRAPH = 64 * 64
LEAST_GAIN = 0.6  # a chain merges classes more readily than it finds them, so its pilot has any that might be real


class Observation(NamedTuple):
    scenes: Sequence[Scene]  # with their artefacts taken out
    data: StandardSample
    look: str
    pilot: Fit | None  # None where the sites are superpixels
    artefacts: Sequence[Artefacts] = ()


class Inference(NamedTuple):
    model: Model
    labellers: list[Labeller]  # one for each scene
    details: dict[str, Any]


def with_fixed_classes(scenes: Sequence[Scene], model: Model, settings: Settings, details: dict[str, Any]) -> Inference:
    return Inference(model, [FixedClasses(model, scene.spacing, settings) for scene in scenes], details)


def _automatic_sites(scenes: Sequence[Scene], look: str, settings: Settings) -> str:
    large = max(np.prod(scene.extent) for scene in scenes) >= SMALLEST_PHOTOGRAPH
    photograph = look == NATURAL and scenes[0].extent[0] == 1
    coarse = photograph or "pretrained" in (settings.features or ())  # outlines then come from the superpixels
    return "superpixels" if coarse and large and not settings.prior and not settings.neighbours else "pixels"


def observe(scenes: Sequence[Scene], settings: Settings, workers: Workers) -> Observation:
    """Pixels get a pilot fit. A given prior is the whole model, and allows for no artefacts."""
    artefacts = [] if settings.prior else find_artefacts(scenes, workers)
    data = standard_sample([each.corrected for each in artefacts] or scenes, settings, workers)
    look = settings.look or classify(data)
    if data.bands.flat or settings.prior:
        return Observation(scenes, data, look, find_classes(data, settings))
    pilot = None
    if (settings.sites or _automatic_sites(scenes, look, settings)) == "pixels":
        pilot, artefacts, data = fit_unsupervised(
            artefacts, settings, workers, None, LEAST_GAIN / settings.detail, data.sample
        )
    elif light := settings.light:  # a photograph's shading is its own, unless the user says otherwise
        artefacts = each_scene(lambda each: each.with_field(light), artefacts, workers)
        data = standard_sample([each.corrected for each in artefacts], settings, workers, data.sample)
    return Observation([each.corrected for each in artefacts], data, look, pilot, artefacts)


def is_flat(seen: Observation, settings: Settings) -> bool:
    return seen.data.bands.flat and not settings.prior


def one_class(seen: Observation, settings: Settings) -> Inference:
    assert seen.pilot
    counts = {"k_posterior": {"1": 1.0}, "k_occupied": {"1": 1.0}}
    details = {"sites": "pixels", "stopped": "there was nothing to sample", **counts}
    return with_fixed_classes(seen.scenes, seen.pilot.model, settings, seen.pilot.reported().details | details)


def site_graph(seen: Observation, groups: Sequence[int] | None, settings: Settings, workers: Workers) -> Sites:
    """The sites, their features and the posterior over them. `groups` gives each scene's for hdp, in rising order."""
    if seen.pilot:
        return PixelSites(seen.scenes, groups, seen.data, seen.pilot, settings, workers)
    return SuperpixelSites(seen.scenes, groups, seen.data, settings, workers)


def _start(sites: Sites, settings: Settings, chain: int) -> np.ndarray:
    """Several chains start from both ends, so that their agreement means something."""
    start = settings.start or ("one", "many", None)[chain % 3 if settings.chains > 1 else 2]
    if start == "one":
        return np.zeros(len(sites.posterior.graph.statistics), np.uint16)
    if start == "many":
        return sites.scattered_start(np.random.default_rng((settings.seed, chain)))
    return sites.likely_start(chain // 3)


def sample_partitions(sites: Sites, settings: Settings, workers: Workers) -> list[Samples]:
    """Under the posterior, and then under any rival."""
    starts = [_start(sites, settings, chain) for chain in range(settings.chains)]
    first = sample(sites.posterior, starts, sites.schedule, sites.counting, settings.seed, workers)
    if not (rival := sites.rival(float(np.median(first.counted[:, first.burn_in :])))):
        return [first]
    return [first, sample(rival.posterior, [rival.start], sites.schedule, rival.counting, settings.seed, workers)]


def label_from(runs: list[Samples], sites: Sites, seen: Observation, settings: Settings) -> Inference:
    """Number the classes, and carry the sites' probabilities back to each scene's pixels."""
    scenes, data, samples = seen.scenes, seen.data, runs[0]
    found_shares = sites.softened(marginals(samples, sites.counting))
    order, classes = dark_to_bright(sites.band_moments(found_shares.argmax(axis=1), found_shares.shape[1]))
    probabilities = found_shares[:, order]
    if len(order) < found_shares.shape[1]:
        probabilities += 1e-6
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    model, prior, schedule = sites.model(probabilities.argmax(axis=1), classes), sites.posterior.prior, sites.schedule
    model.band_names, model.light = data.band_names, settings.light or model.light
    used = {"log_alpha": prior.log_alpha, "size_weight": prior.size_weight, "delta": list(schedule.moves.deltas)}
    if prior.seating != OWN_CLASS:
        used |= {"log_gamma": prior.log_gamma, "tables": "one" if prior.seating == ONE_TABLE else "many"}
    used |= sites.used | {"burn_in": samples.burn_in, "sweeps": samples.counted.shape[1] - samples.burn_in}
    details: dict[str, Any] = {
        "mode": "sampled",
        "look": seen.look,
        "sites": sites.kind,
        "features": used.pop("features"),
        "used": used,
    }
    details |= diagnostics(runs, schedule) | {"fitted_on": "every pixel" if sites.complete else "a spread of tiles"}
    odds = details["k_posterior"]
    details["notes"] = [
        f"the count is in doubt: {k} has a probability of {p:.2f}"
        for k, p in odds.items()
        if p > RIVAL and int(k) != len(classes)
    ]
    if not sites.complete:
        return with_fixed_classes(scenes, model, settings, details)
    shares, sources = np.split(probabilities, sites.bounds[1:-1]), np.array(sites.sources)
    pieces = [np.flatnonzero(sources == i).tolist() for i in range(len(scenes))]
    return Inference(model, [sites.labeller(own, [shares[piece] for piece in own]) for own in pieces], details)
