"""A model, with what a report says of how it was fitted."""

from typing import Any, NamedTuple

import numpy as np

from segtool.models.model import Model, Smoothing


class Fit(NamedTuple):
    model: Model
    details: dict[str, Any]
    structure: float = 0.0  # the share of the variance within the classes that is not noise
    variance: float = 0.0  # within the classes, for each feature
    objectives: np.ndarray = np.zeros(1)  # for one class, for two, and so on, where the classes were found

    def reported(self) -> Fit:
        """With the model's own values among the details."""
        model = self.model
        used = {name: getattr(model, name) for name in Smoothing._fields}
        used["normalise"] = "image" if model.reference and model.reference.normalises else "none"
        details = {"mode": "supervised", "notes": []} | self.details | {"features": list(model.features.kinds)}
        return self._replace(details=details | {"used": used | self.details.get("used", {})})
