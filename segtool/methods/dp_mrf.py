"""dp-mrf: a Dirichlet process with a Potts prior on one image."""

from segtool.fitting.sites.inference import infer
from segtool.fitting.survey import survey
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def segment(scene: Scene, settings: Settings, workers: Workers) -> Segmentation:
    found = survey([scene], settings, workers)
    model, (labeller,), details = infer([scene], None, found, settings, workers)
    return Segmentation(scene, model.classes, labeller, details, model)
