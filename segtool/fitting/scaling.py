"""Choosing features for a sample, and fitting their scales."""

from collections.abc import Sequence

from segtool.features.bands import valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features, filled, natural_tone
from segtool.features.feature import feature_named
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.kinds.spectral import Spectral
from segtool.fitting import look
from segtool.fitting.pretrained import fit_pretrained
from segtool.fitting.survey import Survey
from segtool.image.sample import mosaic


def automatic(found: Survey, classifier: bool = False) -> tuple[str, ...]:
    """The features for an image of this look."""
    tone = natural_tone(found.bands)
    if classifier:
        return (tone, "context")
    if tone == "spectral" or found.kind == look.NATURAL:
        return (tone,)
    return ("contrast",) if found.kind == look.OBJECTS else ("log",) if found.speckled else ("raw",)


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
