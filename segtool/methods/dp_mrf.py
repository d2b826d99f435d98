"""dp-mrf: a Dirichlet process with a Potts prior on one image."""

from segtool.fitting.mrf.inference import is_flat, label_from, observe, one_class, sample_partitions, site_graph
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.methods.sampled import segmentations
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def segment(scene: Scene, settings: Settings, workers: Workers) -> Segmentation:
    seen = observe([scene], settings, workers)
    if is_flat(seen, settings):
        fit = one_class(seen, settings)
    else:
        sites = site_graph(seen, None, settings, workers)
        fit = label_from(sample_partitions(sites, settings, workers), sites, seen, settings)
    return segmentations([scene], seen.artefacts, fit)[0]
