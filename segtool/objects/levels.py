"""Each object drawn at a level of its own.

A class has one level for all its objects, so it misses the dim ones and draws the bright ones too wide. Here an outline
lies about halfway between the ground nearby and the top of its own object. A pixel leaves its label only where the
image says so beyond its noise, so a noisy or textured image keeps the labels, and with them the spatial prior's work.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from segtool.objects.scale import Scale

# Lengths, in typical radii.
SMOOTHING = 0.08  # takes the noise off an outline; at least a pixel
BODY = 0.3  # takes the grain off an object before its top is read
TOP_REACH = 0.6  # from an outline to that top
GROUND_REACH = 1.0
DIPS = 0.1  # takes the grain off an object before the dips between it and its neighbours are read

LEVEL = 0.42  # of the blurred top; a blurred disc's true edge lies a little below half its peak
FAINTEST = 0.15  # of the typical height: what is lower is haze or debris
SIGMAS = 2.0
SPECK, PALE = 0.4, 0.65  # what is this much narrower and this much dimmer than the typical object is debris
BELL_TOLERANCE, BELL_REACH = 0.4, 7.0  # the most skew, and the most deviations, that smoothed noise shows
WHITE_SHARE = 0.73  # of smoothed white noise, what a blur twice as wide takes away


class Contrast(NamedTuple):
    """Of the plane in which objects stand above the ground."""

    ground: float
    height: float  # of the typical object
    doubt: float  # how far a smoothed pixel must be from a level to count as above or below it
    pixel_doubt: float


def _deviation(values: np.ndarray) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def _smooth(plane: np.ndarray, scale: Scale, times: float = 1) -> np.ndarray:
    return scale.blur(plane, times * max(SMOOTHING * scale.radius, 1))


def _ground(smooth: np.ndarray, bare: np.ndarray, usual: float, scale: Scale) -> np.ndarray:
    """The mean of the `bare` pixels nearby, or the `usual` level where there are none."""
    total, weight = (
        scale.mean(scale.mean(part, GROUND_REACH), GROUND_REACH)
        for part in ((smooth - np.float32(usual)) * bare, bare.astype(np.float32))
    )
    return total / (weight + np.float32(0.01)) + np.float32(usual)


def contrast_of(samples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], scale: Scale) -> Contrast | None:
    """From tiles of the plane, with their masks of objects and of ground. None unless the objects stand higher."""
    columns = []
    for plane, inside, bare in samples:
        if bare.any():
            smooth = _smooth(plane, scale)
            ground = _ground(smooth, bare, float(np.median(smooth[bare])), scale)
            above, fine = smooth - ground, smooth - _smooth(smooth, scale, 2)
            parts = (above[inside], ground[bare], above[bare], fine[bare], (plane - smooth)[bare])
            columns.append([part[:: len(part) // 100_000 | 1].copy() for part in parts])
    if not columns:
        return None
    heights, grounds, *spreads = map(np.concatenate, zip(*columns, strict=True))
    if not len(heights) or np.median(heights) <= 0:
        return None
    # Weighing pixels by their height discounts any haze that the labels took in.
    height = float(np.quantile(heights, 0.5, weights=np.maximum(heights, 0, dtype=float), method="inverted_cdf"))
    # Unevenness counts as it nears the objects' height: in a photograph, or under a texture, a level means little.
    uneven, noise, pixel_noise = map(_deviation, spreads)
    doubt = SIGMAS * (noise / WHITE_SHARE + 2 * uneven**2 / height)
    return Contrast(float(np.median(grounds)), height, doubt, (SIGMAS + 1) * pixel_noise)


def is_blank(plane: np.ndarray, valid: np.ndarray, scale: Scale) -> bool:
    """Whether a tile holds only noise, as an empty well does, which a fit divides into classes all the same.

    Smoothed noise is Gaussian at any scale. Objects make it lopsided if they are few, and two-humped if they are many.
    """
    for sigma, tolerance in ((1, BELL_TOLERANCE / 2), (max(scale.radius / 2, 1), BELL_TOLERANCE)):
        smooth = scale.blur(plane, sigma)
        values = (smooth - _ground(smooth, valid, 0, scale._replace(radius=6 * scale.radius)))[valid].astype(float)
        values = (values - values.mean()) / (values.std() or 1)
        skew, kurtosis = (values * values * values).mean(), np.square(values * values).mean() - 3
        if abs(skew) > tolerance or abs(kurtosis) > 1.5 * tolerance or np.abs(values).max() > BELL_REACH:
            return False
    return True


def _tidy(mask: np.ndarray, inside: np.ndarray, heights: np.ndarray, contrast: Contrast, scale: Scale) -> None:
    """Fill the dark spots of labelled objects, and drop debris."""
    holes, count = ndimage.label(~mask)
    mask |= (np.bincount(holes[~inside], minlength=count + 1) == 0)[holes]
    del holes
    pieces, count = ndimage.label(mask, np.ones((3, 3, 3)))
    owners = pieces[mask]
    pixels = np.bincount(owners, minlength=count + 1)
    bright = np.bincount(owners, (heights * inside)[mask], count + 1) > PALE * contrast.height * pixels
    widths = (2 * SPECK * scale.radius / step for step, n in zip(scale.spacing, mask.shape, strict=True) if n > 1)
    mask &= (bright | (pixels >= math.prod(max(width, 1) for width in widths)))[pieces]


def redraw(
    plane: np.ndarray, inside: np.ndarray, bare: np.ndarray, contrast: Contrast, scale: Scale
) -> tuple[np.ndarray, np.ndarray]:
    """The new mask, and each pixel's brightness as a share of its object's. Pixels in neither mask are left out."""
    smooth, doubt, floor = _smooth(plane, scale), contrast.doubt, FAINTEST * contrast.height
    ground = _ground(smooth, bare, contrast.ground, scale)
    clear = bare & (smooth - ground < max(doubt, floor / 4))  # less the objects that the labels missed
    ground = _ground(smooth, clear, contrast.ground, scale)
    smooth, plane = smooth - ground, plane - ground
    del ground
    top = scale.mean(scale.greatest(scale.blur(smooth, BODY * scale.radius), TOP_REACH), TOP_REACH / 2)
    level = np.maximum(LEVEL * top, 2 * floor - top)  # which rises out of reach as the top sinks to the floor

    # Smoothing rounds corners and widens sharp edges, so a pixel's own value has a veto.
    stays = (smooth > level - doubt) | (plane > level + contrast.pixel_doubt)
    joins = (smooth > level + doubt) & (plane > level - contrast.pixel_doubt)
    mask = (inside & stays) | (bare & joins)
    del level
    _tidy(mask, inside, np.minimum(plane, 2 * smooth), contrast, scale)

    share = (scale.blur(smooth, DIPS * scale.radius) + doubt) / np.maximum(top, floor)
    return mask, np.clip(share, 0.05, 1, out=share)
