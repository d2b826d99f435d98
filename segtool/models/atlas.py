"""--priors: an atlas, which multiplies the prior and leaves the image its say."""

from dataclasses import dataclass

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.tiles import Window
from segtool.models.scores import Scores

FLOOR = 1e-3  # an atlas is registered only so well, so it rules no class out


@dataclass
class Atlas:
    bands: Scores

    def check(self, classes: int | None) -> None:
        if classes not in (None, count := len(self.bands.classes)):
            raise SegtoolError(f"the atlas describes {count} classes but there are {classes}; give one band a class")

    def __call__(self, window: Window) -> np.ndarray:
        shares = self.bands.shares(window) + np.float32(FLOOR)
        return np.log(shares / shares.sum(axis=0))
