"""Choosing features for a sample, and fitting their scales."""

from collections.abc import Sequence

import numpy as np

from segtool.features.bands import valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features, filled, natural_tone
from segtool.features.feature import feature_named
from segtool.features.kinds.density import sample_densities
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.kinds.spectral import Spectral
from segtool.fitting import look
from segtool.fitting.pretrained import fit_pretrained
from segtool.fitting.survey import Survey
from segtool.image.sample import mosaic

WHITE = 0.25  # the most density that the ground has in any band
COLOURED = 0.97  # the cosine between a stain's densities and grey's
PLANAR = 0.01


def _is_stained(found: Survey) -> bool:
    """Whether light passed through stains: a white ground shows, and dense pixels are coloured and near one plane."""
    if found.bands.count != 3 or len(found.bands.used) != 3:
        return False
    densities = sample_densities(found.bands, found.planes, found.valid)
    total = densities.sum(axis=0)
    palest, dense = (
        densities[:, total <= np.quantile(total, 0.01)].mean(axis=1),
        densities[:, total >= np.median(total)],
    )
    greyness = np.median(dense.sum(axis=0) / (np.linalg.norm(dense, axis=0) + 1e-9)) / np.sqrt(3)
    beside, _, along = np.linalg.eigvalsh(densities @ densities.T)
    return bool(palest.max() < WHITE and greyness < COLOURED and beside < PLANAR * along)


def automatic(found: Survey) -> tuple[str, ...]:
    """The features for an image of this look."""
    tone = natural_tone(found.bands)
    if tone == "spectral":
        return (tone,)
    if found.kind == look.NATURAL:
        return ("density" if _is_stained(found) else tone,)
    return ("contrast",) if found.kind == look.OBJECTS else ("log",) if found.noise.speckled else ("raw",)


def fit_features(found: Survey, kinds: Sequence[str], components: int = 8, edges: bool = False) -> Features:
    """Kinds that hold no tone get the image's natural one. Many bands are reduced to `components`."""
    parts = {kind: feature_named(kind).fit(found.bands, found.planes, found.valid) for kind in kinds}
    if all(part.halo for part in parts.values()):
        tone = natural_tone(found.bands)
        parts = {tone: feature_named(tone).fit(found.bands, found.planes, found.valid)} | parts
    if isinstance(spectral := parts.get("spectral"), Spectral):
        spectral.components = spectral.components[:components]
    if isinstance(pretrained := parts.get("pretrained"), Pretrained):
        parts["pretrained"] = fit_pretrained(pretrained, found, components)
    features = Features(found.bands, parts, reduction=2 if tuple(kinds) == ("texture",) else 1)
    if edges or "context" in kinds:
        energies = [edge_energy(filled(features.tones(patch), patch.valid)) for patch in found.sample.patches]
        features.usual_edge = max(float(valid_only(mosaic(energies), found.valid).mean()), 1e-6)
    return features
