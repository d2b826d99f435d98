"""Steadier copies of a canvas's features, which are clustered to start the search for classes."""

from dataclasses import replace

import numpy as np

from segtool.features import look
from segtool.features.bands import valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features
from segtool.wavelet.canvas import Canvas


def separate_textures(canvas: Canvas, features: Features) -> np.ndarray:
    """Project the features onto the directions that vary between areas more than within them. Returns them smoothed."""
    wide = canvas.smoothed(14 / canvas.reduction)
    drift = valid_only(wide - replace(canvas, planes=wide).smoothed(14 / canvas.reduction), canvas.valid)[
        :, ::7
    ].astype(float)
    variances, axes = np.linalg.eigh(drift @ drift.T / drift.shape[1])
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-9)).T
    projection = look.principal_axes(whiten @ valid_only(wide, canvas.valid)[:, ::7])[:18] @ whiten
    spread = (projection @ valid_only(canvas.planes, canvas.valid)[:, ::7]).std(axis=1).mean()
    # Where nothing varies, unit spread would only magnify rounding errors.
    features.projection = (projection / max(spread, 0.01 * np.linalg.norm(projection[0]))).astype(np.float32)
    canvas.planes = np.tensordot(features.projection, canvas.planes, 1)
    return np.tensordot(features.projection, wide, 1)


def denoised(canvas: Canvas) -> np.ndarray:
    """Features smoothed as much as their noise calls for; then the noise's strength, if classes differ in that."""
    total = np.linalg.norm(valid_only(canvas.planes, canvas.valid).std(axis=1))
    share = float(np.linalg.norm(canvas.noise()) / (total + 1e-9))
    if share <= 0.002 or canvas.valid.sum() <= 200:
        return canvas.planes
    # In a volume, neighbouring planes do part of the averaging.
    sigma = float(np.clip(3.5 * share, 0.7, 2.9)) / (1 + 0.7 * canvas.closeness[0])
    smooth = canvas.smoothed(sigma)
    if valid_only(smooth, canvas.valid).var(axis=1).sum() > 0.1 * total**2:
        return smooth
    residual = np.abs(canvas.planes - smooth).mean(axis=0, keepdims=True)
    strength = np.log(replace(canvas, planes=residual).smoothed(3) + 1e-3)
    return np.concatenate([smooth, total * strength]) if valid_only(strength, canvas.valid).std() > 0.2 else smooth


def on_a_slope(guide: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Where smoothing has mixed two regions. Left in, such pixels would swamp a rare class that lies between them."""
    valid, steepness = canvas.valid, edge_energy(guide, 0)
    depth = canvas.closeness[0] ** 2
    if depth:
        steepness += depth * (np.gradient(guide, axis=1) ** 2).sum(axis=0)
    return steepness > 4 * np.quantile(steepness[valid][::5], 0.4)
