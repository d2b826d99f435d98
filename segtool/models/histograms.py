"""Classes as histograms of visual words: a colour word and a texture word at each pixel."""

from dataclasses import dataclass

import numpy as np

from segtool.models.kmeans import nearest


@dataclass
class Vocabulary:
    first: int  # the first of the feature planes that it describes
    centres: np.ndarray  # (words, planes)
    scales: np.ndarray  # (planes,), applied before the nearest centre is found

    def words(self, points: np.ndarray) -> np.ndarray:
        """For (planes, N) points of just its own planes."""
        return nearest(points * self.scales[:, None], self.centres)[0]

    def blending(self, softness: float) -> np.ndarray:
        """(words, words): how a word's count is shared with words within `softness` of the vocabulary's spread."""
        apart = ((self.centres[:, None] - self.centres) ** 2).sum(axis=2, dtype=float)
        shares = np.exp(-apart / (softness**2 * apart.mean() + 1e-12))
        return shares / shares.sum(axis=1, keepdims=True)


@dataclass
class Histograms:
    vocabularies: list[Vocabulary]
    log_shares: np.ndarray  # (K, all the vocabularies' words)

    def fits(self, dimensions: int, classes: int) -> bool:
        inside = all(
            len(v.centres) and v.centres.shape[1:] == v.scales.shape and 0 <= v.first <= dimensions - len(v.scales)
            for v in self.vocabularies
        )
        return inside and self.log_shares.shape == (classes, sum(len(v.centres) for v in self.vocabularies))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        out, start = np.zeros((len(self.log_shares), points.shape[1]), np.float32), 0
        for vocabulary in self.vocabularies:
            count, planes = vocabulary.centres.shape
            table = self.log_shares[:, start : start + count].astype(np.float32)
            out += table.take(vocabulary.words(points[vocabulary.first : vocabulary.first + planes]), axis=1)
            start += count
        return out
