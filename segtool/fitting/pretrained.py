"""Fitting pretrained features to a sample, and giving a saved model its network."""

from dataclasses import replace

import numpy as np

from segtool.features.bands import principal_axes, spaced
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.network import open_network
from segtool.fitting.sample import StandardSample
from segtool.models.model import Model
from segtool.settings import Settings

WHOLE = 512  # images up to this side are seen whole; in larger ones, tiles this wide would need too wide a halo
SAMPLE_PIXELS = 2**19


def with_components(feature: Pretrained, vectors: np.ndarray, components: int) -> Pretrained:
    """Keep the main directions of (width, N) vectors, scaled together so that their variances sum to 1."""
    axes = principal_axes(vectors)[:components]
    along = axes @ spaced(vectors)
    reducing = np.column_stack([axes, -along.mean(axis=1)]) / max(np.sqrt(along.var(axis=1).sum()), 1e-3)
    return replace(feature, reducing=reducing.astype(np.float32))


def fit_pretrained(feature: Pretrained, data: StandardSample, components: int) -> Pretrained:
    """The network remembers its answers, so an image that is its own sample goes through it once."""
    patches, feature = data.sample.patches, feature.reading(data.network)
    if data.sample.complete and max(max(patch.valid.shape[1:]) for patch in patches) <= WHOLE:
        feature = replace(feature, tile=WHOLE)
    slices = [own for patch in patches for own in feature.colours(data.bands.standard(patch), patch.valid)]
    some = slices[:: -(-sum(own[0].size for own in slices) * (1 if data.sample.complete else 4) // SAMPLE_PIXELS)]
    vectors = np.hstack([tile[1].reshape(len(tile[1]), -1) for own in some for tile in feature.tiles(own)])
    feature = with_components(feature, vectors, components)
    return replace(feature, reducing=feature.reducing * np.float32(np.sqrt(components)))


def with_network(model: Model | None, settings: Settings) -> Model | None:
    """Open the network that the settings or the model ask for, so that a failure comes before any work."""
    if "pretrained" in (settings.features or ()):
        open_network(settings.network)
    if not model or not isinstance(feature := model.features.parts.get("pretrained"), Pretrained):
        return model
    feature = replace(feature, source=settings.network or feature.source)
    feature.opened()
    return replace(model, features=replace(model.features, parts=model.features.parts | {"pretrained": feature}))
