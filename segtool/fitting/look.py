"""What kind of image this is. It decides the samplers' sites."""

import numpy as np

from segtool.features import filters
from segtool.features.bands import principal_axes, spaced, valid_only
from segtool.fitting.mixture.count import class_objectives
from segtool.fitting.mixture.noise import denoised, noise_variances
from segtool.fitting.mixture.objective import CLEAR
from segtool.fitting.sample import StandardSample

REGIONS = "regions"  # flat regions, clean or under noise
OBJECTS = "objects"  # small shaded things on an even ground, such as cells
NATURAL = "natural"  # anything else: photographs, textures, scans

WHITE = 0.7  # of the variance of details 4 pixels wide, that adjacent pixels show; a photograph's grows with width
MOST_LEVELS = 10
HALVED = 100_000  # pixels, beyond which every other one is enough
IN_PLANE = np.array([0.0, 1.0, 1.0])


def _largest_blob(plane: np.ndarray, level: float) -> int:
    """One large bright thing on a dark ground is a photograph's subject, not a cell."""
    from scipy.ndimage import label

    return int(np.bincount(label(np.abs(plane) > level)[0].ravel(), minlength=2)[1:].max())


def _shows_objects(plane: np.ndarray, valid: np.ndarray) -> bool:
    values = valid_only(plane, valid)
    least, low, middle, high, most = np.quantile(spaced(values[None]), [0.002, 0.01, 0.5, 0.99, 0.998])
    if min((middle - low) / max(most - low, 1e-6), (high - middle) / max(high - least, 1e-6)) >= 0.15:
        return False  # the ground is not at one end of the range
    coarse = filters.wide_blur(plane, min(np.sqrt(plane[0].size) / 16, 32))
    broad, level = valid_only(coarse, valid).var() / values.var(), 0.3 * max(most, -least)
    return broad < 0.22 or (broad <= 0.4 and _largest_blob(filters.blur(plane, 1.5), level) < 0.045 * valid.sum())


def classify(data: StandardSample) -> str:
    planes = np.tensordot(principal_axes(valid_only(data.planes, data.valid))[:3], data.planes, 1)
    fine, wide = (noise_variances(planes[:1], data.valid, IN_PLANE, lag)[0] for lag in (1, 4))
    if fine > WHITE * wide:
        return REGIONS
    if _shows_objects(planes[0], data.valid):
        return OBJECTS
    step = 1 + (data.valid.size > HALVED)
    planes, valid = planes[..., ::step, ::step], data.valid[..., ::step, ::step]
    if not valid.any():
        return NATURAL
    smooth = denoised(planes, valid, IN_PLANE, noise := noise_variances(planes, valid, IN_PLANE))
    return REGIONS if class_objectives(smooth, valid, noise, MOST_LEVELS).min() < CLEAR else NATURAL
