"""hdp: a hierarchical Dirichlet process, whose classes a collection shares."""

from collections.abc import Hashable, Sequence

import numpy as np

from segtool.fitting.applying import with_saved_model
from segtool.fitting.mrf.inference import (
    is_flat,
    label_from,
    observe,
    one_class,
    sample_partitions,
    site_graph,
    with_fixed_classes,
)
from segtool.fitting.pretrained import with_network
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.methods.sampled import segmentations
from segtool.models.model import Model
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def _canonical_order(digests: Sequence[str], names: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Images by content with each group together, and their group numbers, so that no name or order matters."""
    by_content = sorted(range(len(digests)), key=digests.__getitem__)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names[i] for i in by_content))}
    order = sorted(by_content, key=lambda i: numbers[names[i]])
    return order, [numbers[names[i]] for i in order]


def _fit(scenes: Sequence[Scene], groups: Sequence[int], settings: Settings, workers: Workers) -> list[Segmentation]:
    seen = observe(scenes, settings, workers)
    if is_flat(seen, settings):
        fit = one_class(seen, settings)
    else:
        sites = site_graph(seen, groups, settings, workers)
        fit = label_from(sample_partitions(sites, settings, workers), sites, seen, settings)
    return segmentations(scenes, seen.artefacts, fit)


def _apply(scene: Scene, model: Model, settings: Settings) -> Segmentation:
    model.check(scene.bands)
    fit, artefacts = with_saved_model(scene, model, None, settings)
    scene.release()
    details = fit.reported().details | {"sites": "pixels", "stopped": "the classes are fixed"}
    return segmentations([scene], [artefacts], with_fixed_classes([scene], model, settings, details))[0]


def segment(
    scenes: Sequence[Scene],
    digests: Sequence[str],
    group_names: Sequence[Hashable],
    settings: Settings,
    workers: Workers,
    model: Model | None = None,
) -> list[Segmentation]:
    """One for each scene, in their order. `digests` tell the scenes apart by content; a `model` fixes the classes."""
    if model := with_network(model, settings):
        return [_apply(scene, model, settings) for scene in scenes]
    order, groups = _canonical_order(digests, group_names)
    fitted = _fit([scenes[i] for i in order], groups, settings, workers)
    return [fitted[place] for place in np.argsort(order)]
