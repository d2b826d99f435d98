"""The last step of dp-mrf and hdp: each scene's share of an inference."""

from collections.abc import Sequence

from segtool.fitting.flaws import Flaws
from segtool.fitting.labeller import Corrected
from segtool.fitting.sites.inference import Inference
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation


def segmentations(scenes: Sequence[Scene], flaws: Sequence[Flaws], fit: Inference) -> list[Segmentation]:
    """`flaws` is empty, or has an entry for each scene."""
    results = []
    for place, (scene, labeller) in enumerate(zip(scenes, fit.labellers, strict=True)):
        if flaws and (correction := flaws[place].correction):
            labeller = Corrected(labeller, correction)
        details = flaws[place].reported(fit.details) if flaws else fit.details
        results.append(Segmentation(scene, fit.model.classes, labeller, details, fit.model))
    return results
