"""Dust and hot pixels: small pieces whose values lie far outside those of the rest."""

from dataclasses import dataclass

import numpy as np

LARGEST = 64  # pixels; a larger piece is part of the picture, however wild its values


@dataclass
class Specks:
    low: np.ndarray  # (bands,): the sound values lie between these
    high: np.ndarray

    def wild(self, values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where (bands, z, y, x) values are out of range: in small pieces, and in large ones."""
        low, high = (
            end.astype(np.result_type(values, np.float32))[:, None, None, None] for end in (self.low, self.high)
        )
        outside = ((values < low) | (values > high)).any(axis=0) & valid
        if not outside.any():
            return outside, outside
        from segtool.image.pieces import pieces

        piece = pieces(outside, outside)
        small = outside & (np.bincount(piece.ravel()) <= LARGEST)[piece]
        return small, outside & ~small

    def covered(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Each speck, with its rim, takes the values of the nearest sound pixels, and so the class around it."""
        hidden = self.wild(values, valid)[0]
        if not hidden.any():
            return values
        from scipy import ndimage

        hidden = ndimage.maximum_filter(hidden, (1, 3, 3))
        if not (sound := valid & ~hidden).any():
            return values
        nearest, values = (
            ndimage.distance_transform_edt(~sound, return_distances=False, return_indices=True),
            values.copy(),
        )
        values[:, hidden] = values[:, *nearest[:, hidden]]
        return values
