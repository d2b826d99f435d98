"""A model, with what a report says of how it was fitted."""

from typing import Any, NamedTuple

from segtool.fitting.residuals import Residuals
from segtool.models.model import Model, Smoothing


class Fit(NamedTuple):
    model: Model
    details: dict[str, Any]
    residuals: Residuals = Residuals()
    supported: int = 0  # how many of the classes that were found earn their penalty
    base: Smoothing = Smoothing()  # what held-out pixels chose, before any allowance for the residuals
    agreement: float = 0.0  # the share of each class's labels that it gives back unaided, on average

    def reported(self) -> Fit:
        """With the model's own values among the details."""
        model = self.model
        used = {name: getattr(model, name) for name in (*Smoothing._fields, "edge_blur")}
        used["normalise"] = "image" if model.reference and model.reference.normalises else "none"
        details = {"mode": "supervised", "notes": []} | self.details | {"features": list(model.features.kinds)}
        return self._replace(details=details | {"used": used | self.details.get("used", {})})
