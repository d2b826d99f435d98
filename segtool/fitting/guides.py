"""Steadier copies of a grid's features, which are clustered to start the search for classes."""

from dataclasses import replace

import numpy as np

from segtool.features.bands import principal_axes, valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features
from segtool.fitting.grid import FitGrid


def separate_textures(grid: FitGrid, features: Features) -> np.ndarray:
    """Project the features onto the directions that vary between areas more than within them. Returns them smoothed."""
    wide = grid.smoothed(14 / grid.reduction)
    drift = valid_only(wide - replace(grid, planes=wide).smoothed(14 / grid.reduction), grid.valid)[:, ::7].astype(
        float
    )
    variances, axes = np.linalg.eigh(drift @ drift.T / drift.shape[1])
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-9)).T
    projection = principal_axes(whiten @ valid_only(wide, grid.valid)[:, ::7])[:18] @ whiten
    spread = (projection @ valid_only(grid.planes, grid.valid)[:, ::7]).std(axis=1).mean()
    # Where nothing varies, unit spread would only magnify rounding errors.
    features.projection = (projection / max(spread, 0.01 * np.linalg.norm(projection[0]))).astype(np.float32)
    grid.planes = np.tensordot(features.projection, grid.planes, 1)
    return np.tensordot(features.projection, wide, 1)


def denoised(grid: FitGrid) -> np.ndarray:
    """Features smoothed as much as their noise calls for; then the noise's strength, if classes differ in that."""
    total = np.linalg.norm(valid_only(grid.planes, grid.valid).std(axis=1))
    share = float(np.linalg.norm(grid.noise()) / (total + 1e-9))
    if share <= 0.002 or grid.valid.sum() <= 200:
        return grid.planes
    # In a volume, neighbouring planes do part of the averaging.
    sigma = float(np.clip(3.5 * share, 0.7, 2.9)) / (1 + 0.7 * grid.closeness[0])
    smooth = grid.smoothed(sigma)
    if valid_only(smooth, grid.valid).var(axis=1).sum() > 0.1 * total**2:
        return smooth
    residual = np.abs(grid.planes - smooth).mean(axis=0, keepdims=True)
    strength = np.log(replace(grid, planes=residual).smoothed(3) + 1e-3)
    return np.concatenate([smooth, total * strength]) if valid_only(strength, grid.valid).std() > 0.2 else smooth


def on_a_slope(guide: np.ndarray, grid: FitGrid) -> np.ndarray:
    """Where smoothing has mixed two regions. Left in, such pixels would swamp a rare class that lies between them."""
    valid, steepness = grid.valid, edge_energy(guide, 0)
    depth = grid.closeness[0] ** 2
    if depth:
        steepness += depth * (np.gradient(guide, axis=1) ** 2).sum(axis=0)
    return steepness > 4 * np.quantile(steepness[valid][::5], 0.4)
