"""What a kind of feature is. Each has a file of its name in kinds/, and is listed in settings.fitting.FEATURES."""

import importlib
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from segtool.features.bands import Bands
from segtool.image.scene import Patch


class View(NamedTuple):
    """What a feature may look at. The last two are None for tones, which are what they are made from."""

    bands: Bands
    patch: Patch
    tones: np.ndarray = None  # type: ignore[assignment]  # (D, z, y, x), filled in where pixels are left out
    edges: np.ndarray = None  # type: ignore[assignment]  # edge energy over its usual value


class Feature:
    """A tone is what a pixel shows by itself, and has no halo. Fitted values are dataclass fields."""

    @property
    def halo(self) -> int:
        """How far from a pixel it looks."""
        return 0

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        """`planes` are a sample's standardised bands."""
        return cls()

    def planes(self, view: View) -> np.ndarray:
        """(D, z, y, x), each of about unit spread."""
        raise NotImplementedError

    def groups(self, view: View) -> Iterator[np.ndarray]:
        """Its planes, a few at a time. A kind that has many gives this instead, to keep them in the cache."""
        yield self.planes(view)


def feature_named(kind: str) -> type[Feature]:
    return getattr(importlib.import_module(f"segtool.features.kinds.{kind}"), kind.title())
