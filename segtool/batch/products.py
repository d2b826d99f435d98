"""Which files an input will become."""

from segtool.io import endings
from segtool.io.read import Opened
from segtool.io.write import labels_ending, probs_ending
from segtool.settings import Settings


def result_endings(image: Opened, settings: Settings) -> tuple[str, ...]:
    ending = {"probs": probs_ending(image), "overlay": endings.OVERLAY, "report": endings.REPORT}
    return tuple(ending.get(kind) or labels_ending(image, settings.labels_format) for kind in settings.write)
