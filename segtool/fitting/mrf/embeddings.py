"""A pretrained network on superpixels: its mean features in each, and the words that a collection makes of them."""

from dataclasses import replace

import numpy as np

from segtool.features.extract import Features
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.overview import overview
from segtool.fitting.mrf.codebook import Codebook
from segtool.fitting.pretrained import with_components
from segtool.image.scene import Scene
from segtool.models.histograms import Vocabulary
from segtool.models.kmeans import kmeans
from segtool.partition import families

PICTURE_TILE = 768  # the tile, which nearly every picture fits at working size
COMPONENTS, WORDS, DRAWS = 32, 48, 4000
SOFTNESS = 0.8  # the squared distance over which a region's words fall by e; the regions' total variance is 1
SAMPLE_SIZE, MASS = 0.9, 100.0  # as in regions.TOGETHER
OTHERS = {"tone": 0.4, "texture": 0.2}  # their sample sizes beside the network


def embed(features: Features, place: tuple[Scene, int], factor: int, index: np.ndarray, count: int) -> np.ndarray:
    """(count, width) means over each superpixel; of no width without the network."""
    if not isinstance(feature := features.parts.get("pretrained"), Pretrained):
        return np.empty((count, 0), np.float32)
    from scipy.sparse import coo_array

    sums, slices = 0, feature.colours(*overview(*place, Features(features.bands), factor))
    for own, colours in zip(index, slices, strict=True):
        for box, cells, down, across in replace(feature, tile=PICTURE_TILE).tiles(colours):
            weights = np.outer(down.sum(axis=1), across.sum(axis=1)) * (own[box] >= 0)
            nearest = down.argmax(axis=1)[:, None] * cells.shape[2] + across.argmax(axis=1)
            overlap = coo_array((weights.ravel(), (own[box].ravel().clip(0), nearest.ravel())), (count, cells[0].size))
            sums = sums + overlap.tocsr() @ cells.reshape(len(cells), -1).T
    return (sums / np.maximum(np.bincount(index[index >= 0], minlength=count), 1)[:, None]).astype(np.float32)


def network_words(
    feature: Pretrained, first: int, vectors: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[Pretrained, Vocabulary, np.ndarray]:
    """For (regions, width) vectors: the reduced feature, its vocabulary, and each region's shares of the words."""
    drawn = rng.choice(len(sizes), DRAWS, p=sizes / sizes.sum())
    feature = with_components(feature, vectors[drawn].T, COMPONENTS)
    points = feature.reduced(vectors.T)
    centres = kmeans(points[:, drawn], WORDS, rng)
    closeness = (2 * centres @ points - (centres**2).sum(axis=1, keepdims=True)).T.astype(float) / SOFTNESS
    shares = np.exp(closeness - closeness.max(axis=1, keepdims=True))
    return feature, Vocabulary(first, centres, np.ones(len(points), np.float32)), shares / shares.sum(axis=1)[:, None]


def extended(codebook: Codebook, vocabulary: Vocabulary, usual: np.ndarray) -> Codebook:
    """With the network's words last. `usual` is their mean shares."""
    masses = np.split(codebook.family.base, codebook.family.spans[1:-1])
    blending = np.eye(len(codebook.blending) + len(usual))
    blending[: -len(usual), : -len(usual)] = codebook.blending
    return codebook._replace(
        vocabularies=codebook.vocabularies | {"pretrained": vocabulary},
        blending=blending,
        family=families.dirichlet_multinomial(*masses, MASS * (usual + 1e-4)),
    )
