"""Which files an input will become."""

from segtool.errors import SegtoolError
from segtool.io import names
from segtool.io.read import Opened
from segtool.settings import Settings


def _label_ending(image: Opened, settings: Settings) -> str:
    stacked = len(image.scene.shape) > 2
    if settings.labels_format == "png" and stacked:
        raise SegtoolError("a PNG cannot hold the labels of a stack; use --labels-format tif")
    if settings.labels_format:
        return f"labels.{settings.labels_format}"
    if image.geometry.nifti:
        return "labels.nii.gz"
    return "labels.tif" if stacked or image.streamed or image.geometry.geotags else "labels.png"


def result_endings(image: Opened, settings: Settings) -> tuple[str, ...]:
    ending = {"probs": names.PROBS, "overlay": names.OVERLAY, "report": names.REPORT}
    return tuple(ending.get(kind) or _label_ending(image, settings) for kind in settings.write)
