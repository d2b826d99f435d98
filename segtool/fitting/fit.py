"""A model, with what a report says of how it was fitted."""

from typing import Any, NamedTuple

from segtool.models.model import Model


class Fit(NamedTuple):
    model: Model
    details: dict[str, Any]
    style: Any = None
