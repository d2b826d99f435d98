"""Classes as histograms of visual words: a colour word and a texture word at each pixel."""

from dataclasses import dataclass

import numpy as np

from segtool.models.kmeans import nearest


@dataclass
class Vocabulary:
    first: int  # the first of the feature planes that it describes
    centres: np.ndarray  # (words, planes)
    weight: float  # of one pixel's word

    def words(self, points: np.ndarray) -> np.ndarray:
        """For (planes, N) points of just its own planes."""
        return nearest(points, self.centres)[0]


@dataclass
class Histograms:
    vocabularies: list[Vocabulary]
    log_shares: np.ndarray  # (K, all the vocabularies' words)

    def fits(self, dimensions: int, classes: int) -> bool:
        inside = all(len(v.centres) and 0 <= v.first <= dimensions - v.centres.shape[1] for v in self.vocabularies)
        return inside and self.log_shares.shape == (classes, sum(len(v.centres) for v in self.vocabularies))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        out, start = np.zeros((len(self.log_shares), points.shape[1]), np.float32), 0
        for vocabulary in self.vocabularies:
            count, planes = vocabulary.centres.shape
            table = (vocabulary.weight * self.log_shares[:, start : start + count]).astype(np.float32)
            out += table.take(vocabulary.words(points[vocabulary.first : vocabulary.first + planes]), axis=1)
            start += count
        return out
