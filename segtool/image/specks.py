"""Dust and hot pixels: small pieces whose values lie far outside those of the rest."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from segtool.image.neighbours import places_of

REACH = 8  # from the middle of the largest round speck to beyond its rim
# Steps along (z, y, x) within a slice, shortest first.
STEPS = np.array(sorted(product([0], *2 * [range(-REACH, REACH + 1)]), key=lambda step: math.hypot(*step)))


@dataclass
class Specks:
    low: np.ndarray  # (bands,): the sound values lie between these
    high: np.ndarray
    largest: int = 64  # pixels; a larger piece is part of the picture, however wild its values

    def outside(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Where (bands, z, y, x) values are out of range."""
        low, high = (
            end.astype(np.result_type(values, np.float32))[:, None, None, None] for end in (self.low, self.high)
        )
        return ((values < low) | (values > high)).any(axis=0) & valid

    def wild(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Where they are so in small pieces."""
        outside = self.outside(values, valid)
        if not outside.any():
            return outside
        from segtool.image.pieces import pieces

        piece = pieces(outside, outside)
        return outside & (np.bincount(piece.ravel()) <= self.largest)[piece]

    def covered(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Each speck, with its rim, takes the values of the nearest sound pixels, and so the class around it."""
        hidden = self.wild(values, valid)
        if not hidden.any():
            return values
        last = np.array(valid.shape)[:, None] - 1
        specks = places_of(hidden)
        for step in STEPS[1:9]:
            hidden[*np.clip(specks + step[:, None], 0, last)] = True
        left, values = places_of(hidden), values.copy()
        for step in STEPS[1:]:
            near = np.clip(left + step[:, None], 0, last)
            sound = valid[*near] & ~hidden[*near]
            values[:, *left[:, sound]] = values[:, *near[:, sound]]
            if not (left := left[:, ~sound]).size:
                break
        return values
