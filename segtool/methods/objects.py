"""The last stage of every method: labels are kept as they come, and then cut into objects."""

from collections.abc import Callable
from typing import IO, TYPE_CHECKING

import numpy as np

from segtool.objects.choose import named
from segtool.objects.cutter import Labelled
from segtool.objects.find import Objects, find_objects
from segtool.objects.spool import Spool
from segtool.runtime.workers import Workers
from segtool.settings import Settings

if TYPE_CHECKING:
    from segtool.methods.result import Block, Tally


class Keeper:
    """`scratch` opens a temporary file."""

    def __init__(self, tally: Tally, settings: Settings, scratch: Callable[[], IO[bytes]]) -> None:
        self.tally, self.settings, self.scratch = tally, settings, scratch
        if not isinstance(settings.objects, str):  # a wrong name is refused before the long work
            named(tally.segmentation.classes, settings.objects, tally.segmentation.discovered)
        self.labels, self.probabilities = (Spool(tally.segmentation.block.shape, scratch()) for _ in range(2))

    def take(self, block: Block) -> None:
        assert block.probabilities is not None
        self.labels.put(block.window, block.labels)
        self.probabilities.put(block.window, np.rint(block.probabilities * 65535).astype(np.uint16))

    def find(self, workers: Workers) -> Objects:
        fitted, moments = self.tally.segmentation, self.tally.moments
        textured = any(kind.startswith(("texture", "pretrained")) for kind in fitted.details.get("features", ()))
        spools = self.labels, self.probabilities
        source = Labelled(fitted.scene, fitted.classes, moments, fitted.discovered, textured, *spools)
        return find_objects(source, self.settings, self.tally.ruler, workers, self.scratch())
