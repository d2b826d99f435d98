"""dp-mrf: a Dirichlet process with a Potts prior on one image."""

from segtool.fitting.sites.inference import is_flat, label_from, one_class, sample_partitions, site_graph
from segtool.fitting.survey import survey
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def segment(scene: Scene, settings: Settings, workers: Workers) -> Segmentation:
    found = survey([scene], settings, workers)
    if is_flat(found, settings):
        fit = one_class([scene], found, settings)
    else:
        sites = site_graph([scene], None, found, settings, workers)
        samples = sample_partitions(sites, settings, workers)
        fit = label_from(samples, sites, [scene], found, settings)
    return Segmentation(scene, fit.model.classes, fit.labellers[0], fit.details, fit.model)
