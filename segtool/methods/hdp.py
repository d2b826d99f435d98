"""hdp: a hierarchical Dirichlet process, whose classes a collection shares."""

from collections.abc import Hashable, Sequence

import numpy as np

from segtool.fitting.pretrained import with_network
from segtool.fitting.sites.inference import (
    Inference,
    is_flat,
    label_from,
    one_class,
    sample_partitions,
    site_graph,
    with_fixed_classes,
)
from segtool.fitting.survey import survey
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.models.model import Model
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def _canonical_order(digests: Sequence[str], names: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Images by content with each group together, and their group numbers, so that no name or order matters."""
    by_content = sorted(range(len(digests)), key=digests.__getitem__)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names[i] for i in by_content))}
    order = sorted(by_content, key=lambda i: numbers[names[i]])
    return order, [numbers[names[i]] for i in order]


def _fit(scenes: Sequence[Scene], groups: Sequence[int], settings: Settings, workers: Workers) -> Inference:
    found = survey(scenes, settings, workers)
    if is_flat(found, settings):
        return one_class(scenes, found, settings)
    sites = site_graph(scenes, groups, found, settings, workers)
    samples = sample_partitions(sites, settings, workers)
    return label_from(samples, sites, scenes, found, settings)


def _apply(scenes: Sequence[Scene], model: Model, settings: Settings) -> Inference:
    model.check(scenes[0].bands)
    details = {"mode": "supervised", "sites": "pixels", "features": list(model.features.kinds)}
    return with_fixed_classes(scenes, model, settings, details | {"stopped": "the classes are fixed"})


def segment(
    scenes: Sequence[Scene],
    digests: Sequence[str],
    group_names: Sequence[Hashable],
    settings: Settings,
    workers: Workers,
    model: Model | None = None,
) -> list[Segmentation]:
    """One for each scene, in their order. `digests` tell the scenes apart by content; a `model` fixes the classes."""
    order, groups = _canonical_order(digests, group_names)
    ordered, model = [scenes[i] for i in order], with_network(model, settings)
    fit = _apply(ordered, model, settings) if model else _fit(ordered, groups, settings, workers)
    return [
        Segmentation(scene, fit.model.classes, fit.labellers[place], fit.details, fit.model)
        for scene, place in zip(scenes, np.argsort(order), strict=True)
    ]
