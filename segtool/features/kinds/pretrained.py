"""What a pretrained network sees around each pixel, reduced to its main directions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from segtool.errors import UsageError
from segtool.features.bands import Bands, principal_axes, spaced, valid_only
from segtool.features.extract import filled
from segtool.features.feature import Feature, View
from segtool.features.filters import enlarge, shrink
from segtool.features.network import DEFAULT, Network, named_network, open_network

# Lightness and two opponent colours, as the red, green and blue that show the main directions of other bands.
OPPONENTS = np.array([[1, 1, 1], [1.2, -1.2, 0], [0.7, 0.7, -1.4]]).T
CLIPPED = 0.001  # at each end of the range


def _nothing() -> np.ndarray:
    return np.empty((0, 0), np.float32)


def _spans(length: int, tile: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Tiles that overlap by half, and weights that fade from each to the next."""
    step = tile // 2
    rise = (np.arange(step, dtype=np.float32) + 0.5) / step
    for start in range(0, max(length - step, 1), step):
        weights = np.ones(min(tile, length - start), np.float32)
        if start:
            weights[:step] = rise
        if start + tile < length:
            weights[step:] = 1 - rise
        yield slice(start, start + len(weights)), weights


def _spreading(cells: int, weights: np.ndarray) -> np.ndarray:
    """(pixels, cells): linear interpolation, times each pixel's weight."""
    at = np.clip((np.arange(len(weights)) + 0.5) * cells / len(weights) - 0.5, 0, cells - 1)
    return (np.maximum(1 - np.abs(at[:, None] - np.arange(cells)), 0) * weights[:, None]).astype(np.float32)


@dataclass
class Pretrained(Feature):
    mixing: np.ndarray  # (3, bands + 1): standardised bands and 1, to red, green and blue
    network: str = ""  # timm's name for it
    digest: str = ""  # SHA-256 of its weights
    reducing: np.ndarray = field(default_factory=_nothing)  # (D, width + 1): its features and 1, to the planes
    tile: int = 256
    zoom: int = 1  # the image is first reduced by this
    source: str | None = None  # what this run's user gave as --network; it is never saved

    @property
    def halo(self) -> int:
        """Also the period of the tiles, so a block with exactly this halo sees the same tiles as the whole image."""
        return self.tile // 2 * self.zoom

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        """Only the colours. fitting/pretrained.py does the rest, which needs the network."""
        points = spaced(valid_only(planes, valid))
        if bands.count == len(bands.used) == 3:
            mixing, shift = np.diag(bands.scale / bands.scale.max()), bands.offset / bands.scale.max()
        else:
            axes = principal_axes(points)[:3]
            mixing, shift = OPPONENTS[:, : len(axes)] @ axes, np.zeros(3)
        low, high = np.quantile(mixing @ points + shift[:, None], [CLIPPED, 1 - CLIPPED])
        return cls((np.column_stack([mixing, shift - low]) / max(high - low, 1e-3)).astype(np.float32))

    def reading(self, source: str | None) -> Self:
        network = open_network(source)
        return replace(self, network=network.name, digest=network.digest, source=source)

    def opened(self) -> Network:
        """A saved name alone causes no download, unless it is the default's."""
        network = open_network(self.source) if self.source else named_network(self.network, self.network == DEFAULT)
        if network.digest != self.digest or self.reducing.shape[1] not in (0, network.width + 1):
            raise UsageError(
                f"the model was made with {self.network} (weights {self.digest[:12]}), and these weights differ "
                f"({network.name}, {network.digest[:12]}); give --network with the same ones, or train again"
            )
        return network

    def colours(self, planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """(z, 3, y, x) from 0 to 1, for standardised bands."""
        mixed = np.tensordot(self.mixing[:, :-1], planes, 1) + self.mixing[:, -1, None, None, None]
        return filled(mixed.clip(0, 1), valid).swapaxes(0, 1)

    def tiles(self, colours: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray, np.ndarray, np.ndarray]]:
        """For one slice: each tile's place and cells, and the matrices that spread its rows and columns over pixels."""
        network = self.opened()
        for (rows, down), (columns, across) in product(*(_spans(n, self.tile) for n in colours.shape[1:])):
            cells = network.cells(colours[:, rows, columns]).astype(np.float32)
            yield (rows, columns), cells, _spreading(cells.shape[1], down), _spreading(cells.shape[2], across)

    def reduced(self, vectors: np.ndarray) -> np.ndarray:
        """(D, ...) for the network's (width, ...)."""
        shift = self.reducing[:, -1].reshape(-1, *[1] * (vectors.ndim - 1))
        return np.tensordot(self.reducing[:, :-1], vectors, 1) + shift

    def planes(self, view: View) -> np.ndarray:
        valid = view.patch.valid
        if max(valid.shape) <= 2:  # a probe of the number of planes, which must not need the network
            return np.zeros((len(self.reducing), *valid.shape), np.float32)
        slices = shrink(self.colours(view.bands.standard(view.patch), valid), self.zoom)
        out = np.zeros((len(self.reducing), len(slices), *slices.shape[2:]), np.float32)
        for z, colours in enumerate(slices):
            for place, cells, down, across in self.tiles(colours):
                out[:, z, *place] += down @ self.reduced(cells) @ across.T
        return enlarge(out, self.zoom, valid.shape[1:])
