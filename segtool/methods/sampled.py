"""The last step of dp-mrf and hdp: each scene's share of an inference."""

from collections.abc import Sequence

from segtool.fitting.artefacts import Artefacts
from segtool.fitting.labeller import Corrected
from segtool.fitting.mrf.inference import Inference
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation


def segmentations(scenes: Sequence[Scene], artefacts: Sequence[Artefacts], fit: Inference) -> list[Segmentation]:
    """`artefacts` is empty, or has an entry for each scene."""
    results = []
    for place, (scene, labeller) in enumerate(zip(scenes, fit.labellers, strict=True)):
        if artefacts and (correction := artefacts[place].correction):
            labeller = Corrected(labeller, correction)
        details = artefacts[place].reported(fit.details) if artefacts else fit.details
        results.append(Segmentation(scene, fit.model.classes, labeller, details, fit.model))
    return results
