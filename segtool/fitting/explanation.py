"""One account of some scenes: their classes, and the flaws that were taken out to find them."""

from collections.abc import Callable
from typing import NamedTuple

from segtool.fitting.fit import Fit
from segtool.fitting.flaws import Flaws
from segtool.fitting.survey import Survey


class Explanation(NamedTuple):
    fit: Fit
    flaws: list[Flaws]
    found: Survey  # of the corrected scenes


type Explain = Callable[[list[Flaws]], Explanation]
