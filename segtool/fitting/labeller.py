"""What a fit leaves behind: something that labels any window."""

from typing import Protocol

from segtool.image.scene import Patch
from segtool.image.tiles import Window
from segtool.wavelet.fast import Solution


class Labeller(Protocol):
    @property
    def halo(self) -> int:
        """How far beyond a window its labels depend on the image."""

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        """Label `core`, given the pixels of `outer`, which is `core` with its halo."""
