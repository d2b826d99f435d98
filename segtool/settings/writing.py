"""Settings for what is written."""

from collections.abc import Sequence
from typing import Annotated, Literal

from segtool.settings.declare import group, some_of
from segtool.settings.running import steering

OUTPUTS = ("labels", "probs", "overlay", "report")


@group
class Writing:
    write: Annotated[Sequence[str], some_of(*OUTPUTS)] = steering(OUTPUTS, "The outputs to compute and write.")
    labels_format: Literal["png", "tif"] | None = steering(None, "The label file's type.")
