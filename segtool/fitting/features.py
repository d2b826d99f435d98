"""Choosing features for a sample, and fitting their scales."""

from collections.abc import Sequence

import numpy as np

from segtool.features import filters
from segtool.features.bands import principal_axes, valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features, filled, natural_tone
from segtool.features.feature import feature_named
from segtool.features.kinds.density import sample_densities
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.kinds.spectral import Spectral
from segtool.fitting.mixture.noise import is_speckled
from segtool.fitting.mixture.spatial import Grid
from segtool.fitting.pretrained import fit_pretrained
from segtool.fitting.sample import StandardSample
from segtool.image.sample import mosaic

WHITE = 0.25  # the most density that the ground has in any band
PURPLE = 1.4  # haematoxylin and eosin absorb at least this much more green than red or blue
TEXTURE_WINDOW = 14  # pixels


def _is_stained(data: StandardSample) -> bool:
    """Whether light passed through haematoxylin and eosin: a white ground shows, and the rest is pink or purple."""
    if data.bands.count != 3 or len(data.bands.used) != 3:
        return False
    densities = sample_densities(data.bands, data.planes, data.valid)
    total = densities.sum(axis=0)
    palest, (red, green, blue) = densities[:, total <= np.quantile(total, 0.01)], densities.mean(axis=1)
    return bool(palest.mean(axis=1).max() < WHITE and green > PURPLE * max(red, blue))


def automatic(data: StandardSample, look: str | None) -> tuple[str, ...]:
    """The features for an image of this `look`, which is the setting."""
    tone = natural_tone(data.bands)
    if tone == "spectral":
        return (tone,)
    if look == "objects":
        return ("contrast",)
    if is_speckled(data.sample):
        return ("log",)
    if look != "regions" and _is_stained(data):
        return ("density",)
    return ("raw" if look == "regions" else "asinh" if tone == "raw" and not look else tone,)


def separate_textures(grid: Grid, features: Features) -> np.ndarray:
    """Project the features onto the directions that vary between areas more than within them. Returns them smoothed."""
    wide = filters.masked_blur(grid.planes, grid.valid, width := TEXTURE_WINDOW / grid.reduction)
    drift = valid_only(wide - filters.masked_blur(wide, grid.valid, width), grid.valid)[:, ::7].astype(float)
    variances, axes = np.linalg.eigh(drift @ drift.T / drift.shape[1])
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-9)).T
    projection = principal_axes(whiten @ valid_only(wide, grid.valid)[:, ::7])[:18] @ whiten
    spread = (projection @ valid_only(grid.planes, grid.valid)[:, ::7]).std(axis=1).mean()
    # Where nothing varies, unit spread would only magnify rounding errors.
    features.projection = (projection / max(spread, 0.01 * np.linalg.norm(projection[0]))).astype(np.float32)
    grid.planes = np.tensordot(features.projection, grid.planes, 1)
    return np.tensordot(features.projection, wide, 1)


def fit_features(data: StandardSample, kinds: Sequence[str], components: int = 8, edges: bool = False) -> Features:
    """Kinds that hold no tone get the image's natural one. Many bands are reduced to `components`."""
    parts = {kind: feature_named(kind).fit(data.bands, data.planes, data.valid) for kind in kinds}
    if all(part.halo for part in parts.values()):
        tone = natural_tone(data.bands)
        parts = {tone: feature_named(tone).fit(data.bands, data.planes, data.valid)} | parts
    if isinstance(spectral := parts.get("spectral"), Spectral):
        spectral.components = spectral.components[:components]
    if isinstance(pretrained := parts.get("pretrained"), Pretrained):
        parts["pretrained"] = fit_pretrained(pretrained, data, components)
    features = Features(data.bands, parts, reduction=2 if tuple(kinds) == ("texture",) else 1)
    if edges or "context" in kinds:
        energies = [edge_energy(filled(features.tones(patch), patch.valid)) for patch in data.sample.patches]
        features.usual_edge = max(float(valid_only(mosaic(energies), data.valid).mean()), 1e-6)
    return features
