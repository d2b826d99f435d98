"""A pixel's evidence for each class: a sum of named terms, which are weighted here and nowhere else."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

CLASS_MODEL, CLASS_SHARES, ATLAS, GEODESIC = "class model", "class shares", "atlas", "geodesic"
STRONGEST_BESIDE_GEODESIC = np.float32(1.8)  # no colour, however unlike an object, then rules it out
PINNED = np.float32(-1e6)


class Observation(NamedTuple):
    """What an image says of a window."""

    terms: dict[str, np.ndarray]  # (K, z, y, x) log-likelihoods or log-priors, or anything that broadcasts to that
    conductance: np.ndarray | None = None  # in (0, 1]; it weakens the spatial prior across edges


def total(terms: Mapping[str, np.ndarray], temper: float) -> np.ndarray:
    """The weighted sum, in the class model's own array.

    `temper` is below 1 where neighbours repeat one another's evidence. Priors that are stated for each pixel repeat
    themselves as much. The geodesic term has been through the spatial prior already.
    """
    evidence = terms[CLASS_MODEL]
    for name in filter(terms.__contains__, (CLASS_SHARES, ATLAS)):
        evidence += terms[name]
    if temper != 1:
        evidence *= np.float32(temper)
    if GEODESIC in terms:
        evidence = capped(evidence)
        evidence += terms[GEODESIC]
    return evidence


def capped(evidence: np.ndarray) -> np.ndarray:
    return np.maximum(evidence - evidence.max(axis=0), -STRONGEST_BESIDE_GEODESIC)


def constrain(evidence: np.ndarray, valid: np.ndarray, pins: np.ndarray | None = None) -> np.ndarray:
    """In place: no evidence where a pixel is left out, and certainty where it is labelled."""
    if not valid.all():
        np.copyto(evidence, 0, where=~valid)
    if pins is not None:
        at = np.nonzero(valid & (pins < len(evidence)))
        evidence[:, at[0], at[1], at[2]] = PINNED
        evidence[pins[at], *at] = 0
    return evidence
