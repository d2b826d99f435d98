"""Choosing features for a sample, and fitting their scales."""

import numpy as np

from segtool.errors import SegtoolError
from segtool.features.bands import principal_axes, spaced, valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features, filled, natural_tone
from segtool.fitting import look
from segtool.fitting.survey import Survey


def automatic(found: Survey, classifier: bool = False) -> tuple[str, ...]:
    """The features for an image of this look."""
    tone = natural_tone(found.bands)
    if classifier:
        return (tone, "context")
    if tone == "spectral" or found.kind == look.NATURAL:
        return (tone,)
    return ("contrast",) if found.kind == look.OBJECTS else ("log",) if found.speckled else ("raw",)


def _least_noisy_components(planes: np.ndarray, valid: np.ndarray, count: int) -> np.ndarray:
    """Minimum noise fraction: the mixtures of bands whose spread is largest against their pixel-to-pixel noise."""
    points = valid_only(planes, valid)
    steps = valid_only(np.diff(planes, axis=3), valid[..., 1:] & valid[..., :-1])
    steps = spaced(steps).astype(float)
    noise = steps @ steps.T / max(2 * steps.shape[1], 1) + 1e-3 * np.eye(len(planes))
    whiten = np.linalg.inv(np.linalg.cholesky(noise))
    points = whiten @ spaced(points)
    axes = principal_axes(points)[:count]
    return (axes @ whiten / max((axes @ points).std(axis=1).mean(), 1e-6)).astype(np.float32)


def fit_features(found: Survey, kinds: tuple[str, ...], components: int = 8, edges: bool = False) -> Features:
    bands, valid = found.bands, found.valid
    if "colour" in kinds and bands.count != 3 and len(bands.used) not in (1, 3):
        raise SegtoolError(f"colour features need 3 bands, and this image has {bands.count}; use --features raw")
    features = Features(kinds, bands)
    if "contrast" in kinds:
        features.knee = max(float(np.sqrt(np.mean(valid_only(found.planes, valid) ** 2))), 1e-3)
    if "spectral" in (*kinds, natural_tone(bands)):
        features.spectrum = _least_noisy_components(found.planes, valid, components)
    if edges or "context" in kinds:
        energies = [edge_energy(filled(features.tones(patch), patch.valid)) for patch in found.sample.patches]
        features.usual_edge = max(float(valid_only(found.sample.mosaic(energies), valid).mean()), 1e-6)
    return features
