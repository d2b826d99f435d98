"""The Gaussian classes of a config."""

from typing import Any

import numpy as np

from segtool.features.bands import Bands
from segtool.features.extract import Features
from segtool.image.classes import Class
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.model import Model


def known_model(known: tuple[dict[str, Any], ...]) -> Model:
    """`known` is in the image's own units."""
    means = np.array([entry["mean"] for entry in known])
    identity = np.eye(means.shape[1])
    covariances = np.array([entry.get("covariance") or identity * np.square(entry["std"]) for entry in known])
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    # The narrowest class sets the units, unless the classes lie too far apart for float32 in those units.
    scale = np.maximum(
        np.sqrt(variances.min(axis=0)), np.maximum(np.ptp(means, axis=0), np.sqrt(variances.max(axis=0))) / 500
    )
    scale = np.where(scale > 0, scale, 1)
    bands = Bands.given(np.sort(means, axis=0)[len(means) // 2], scale)
    scaled = covariances / np.outer(scale, scale)
    floor = VARIANCE_FLOOR * (1 + 2 * np.trace(scaled, axis1=1, axis2=2))[:, None, None] * identity
    weights = [entry.get("weight", 1 / len(known)) for entry in known]
    classes = [
        Class(
            e.get("id", k + 1),
            e.get("name", ""),
            e.get("colour", ""),
            e.get("source"),
            means[k].tolist(),
            covariances[k].tolist(),
        )
        for k, e in enumerate(known)
    ]
    return Model(Features(bands), Gaussians((means - bands.offset) / scale, scaled + floor, np.log(weights)), classes)
