"""An image beside those that a model was fitted on: reading it on its own scale, adapting to it, or refusing it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from segtool.errors import SegtoolError
from segtool.features.bands import spacing_for
from segtool.image.classes import Class
from segtool.image.correction import Correction
from segtool.image.sample import Sample
from segtool.models.model import Model
from segtool.models.reference import BINS, Reference

GAINS = 2.0 ** np.arange(-17, 17.01, 1 / 8)  # between any two bit depths
# Of a misfit that runs from 0 to 1: beyond chance, beyond a change of exposure, and worth a note.
NOTICEABLE, UNLIKE, STRANGE = 0.008, 0.15, 0.3
FAINTEST = 1 / 8  # of the narrowest class's spread: an image with less is in other units


class Profile(NamedTuple):
    """An image in a few figures."""

    values: np.ndarray  # (bands, N)
    mean: np.ndarray
    spread: np.ndarray
    noise: np.ndarray  # the mean step from pixel to pixel

    @classmethod
    def of(cls, sample: Sample) -> Profile:
        total = sum(int(valid.sum()) for _, valid in sample.patches)
        step, parts, steps = spacing_for(len(sample.patches[0].values), total), [], []
        for own, valid in sample.patches:
            z, y, x = np.unravel_index(np.flatnonzero(valid)[::step], valid.shape)
            parts.append(own[:, z, y, x].astype(float))
            paired = (x > 0) & valid[z, y, x - 1]
            steps.append(parts[-1][:, paired] - own[:, z[paired], y[paired], x[paired] - 1])
        noise = np.abs(np.concatenate([np.zeros((len(steps[0]), 1)), *steps], axis=1)).mean(axis=1)
        values = np.concatenate(parts, axis=1)
        # A few wild pixels must not set the scale.
        tame = np.clip(values, *np.quantile(values, [0.002, 0.998], axis=1)[..., None])
        return cls(values, tame.mean(axis=1), tame.std(axis=1), noise)

    @property
    def contrast(self) -> float:
        return float(self.spread.sum() / max(self.noise.sum(), 1e-6 * self.spread.sum(), 1e-300))


class Adaptation(NamedTuple):
    correction: Correction
    misfit: float = 0.0
    note: str = ""


def _matching(mean: np.ndarray, spread: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> Correction:
    """Takes an image of this mean and spread to the average of the training images'."""
    gain = np.divide(spreads.mean(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    return Correction(None, gain, means.mean(axis=0) - gain * mean)


def _scales(profiles: Sequence[Profile]) -> np.ndarray:
    return np.array([(profile.mean, profile.spread) for profile in profiles]).swapaxes(0, 1)


def common_scale(profiles: Sequence[Profile]) -> list[Correction]:
    means, spreads = _scales(profiles)
    return [_matching(profile.mean, profile.spread, means, spreads) for profile in profiles]


def _histograms(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(..., bands, BINS) from (..., bands, N). The outermost bins take all that lies beyond them."""
    place = np.clip((values - low[:, None]) / (high - low)[:, None] * BINS, 0, BINS - 1).astype(np.intp)
    rows = np.arange(np.prod(place.shape[:-1])).reshape(*place.shape[:-1], 1)
    counts = np.bincount((rows * BINS + place).ravel(), minlength=rows.size * BINS).reshape(*place.shape[:-1], BINS)
    blur = np.exp(-0.5 * np.subtract.outer(np.arange(BINS), np.arange(BINS)) ** 2)
    return counts @ (blur / blur.sum(axis=1, keepdims=True)) / max(values.shape[-1], 1)


def profiles_of(sample: Sample) -> list[Profile]:
    """One for each scene that the sample shows."""
    own = (
        [p for p, source in zip(sample.patches, sample.sources, strict=True) if source == each]
        for each in set(sample.sources)
    )
    return [Profile.of(part) for patches in own if not (part := replace(sample, patches=patches)).empty]


def reference_of(
    values: np.ndarray, labels: np.ndarray, classes: list[Class], profiles: Sequence[Profile]
) -> Reference:
    """From (bands, N) values with their classes' places, and the profiles of the images that they come from."""
    bands = np.unique(np.linspace(0, len(values) - 1, 3).astype(int))
    values = values[bands].astype(float)
    low, high = np.quantile(values, [0.001, 0.999], axis=1)
    margin = np.where(high > low, high - low, np.abs(high) + 1) / 4
    low, high = low - margin, high + margin
    histograms = np.array([_histograms(values[:, labels == k], low, high) for k in range(len(classes))])
    means, spreads = _scales(profiles)
    within = max(np.sqrt(np.diagonal(entry.covariance)).sum() for entry in classes) / (spreads.mean(axis=0).sum() or 1)
    contrast = np.array([within, 1]) * min(profile.contrast for profile in profiles)
    return Reference(bands, low, high, histograms, means, spreads, contrast)


def normalising(reference: Reference, profiles: Sequence[Profile]) -> Reference:
    """For a model that was fitted with each of these images on the `common_scale`."""
    means, spreads = _scales(profiles)
    return replace(reference, means=means, spreads=spreads, normalises=True)


def _misfits(reference: Reference, values: np.ndarray, gain: ArrayLike = 1, offset: ArrayLike = 0) -> np.ndarray:
    """For each gain or offset: the squared Hellinger distance from the histograms to the nearest mixture of classes."""
    values = values[reference.bands, :: values.shape[1] // 1500 + 1]
    gains, offsets = (part.reshape(-1, 1, 1) for part in np.broadcast_arrays(gain, offset))
    seen = _histograms(gains * values + offsets, reference.low, reference.high).reshape(len(gains), -1)
    classes = reference.histograms.reshape(len(reference.histograms), -1) + 1e-9
    shares = np.ones((len(gains), len(classes)))
    for _ in range(20):
        shares *= (seen / (shares @ classes)) @ classes.T
        shares /= shares.sum(axis=1, keepdims=True)
    return np.maximum(1 - np.sqrt(seen * (shares @ classes)).sum(axis=1) / len(values), 0)


def class_spreads(model: Model) -> np.ndarray:
    return np.sqrt(
        [
            np.diagonal(entry.covariance) if entry.mean else np.zeros(model.features.bands.count)
            for entry in model.classes
        ]
    )


def _on_its_own_scale(profile: Profile, model: Model, reference: Reference) -> Correction:
    """An image of one class has no scale of its own, so it is read as the class that it is most like."""
    own = _matching(profile.mean, profile.spread, reference.means, reference.spreads)
    lenses = [
        _matching(*pair, reference.means, reference.spreads)
        for pair in zip(reference.means, reference.spreads, strict=True)
    ]
    means, spreads = np.array([entry.mean for entry in model.classes]), class_spreads(model) + 1e-300
    seen = np.array([lens.gain * profile.mean + lens.offset for lens in lenses])
    apart = np.sqrt((((seen[:, None] - means) / (reference.spreads.mean(axis=0) + 1e-300)) ** 2).mean(axis=2))
    image, k = np.unravel_index(apart.argmin(), apart.shape)
    spread = lenses[image].gain * profile.spread
    # Either sign will do: too little contrast for several classes, or the level and the spread of one.
    single, whole = np.log(np.minimum(reference.contrast + 1e-9, (reference.contrast[1] + 1e-9) * np.array([0.5, 1])))
    contrast = (np.log(profile.contrast + 1e-9) - single) / (whole - single)
    unlike = max(spread.sum() / spreads[k].sum(), np.abs(seen[image] - means[k]).sum() / (2 * spreads[k].sum()))
    fills = spread.sum() / reference.spreads.mean(axis=0).sum()
    share = min(
        np.interp(contrast, [0.15, 0.45], [0, 1]),
        max(np.interp(unlike, [1.2, 1.6], [0, 1]), np.interp(fills, [0.5, 0.7], [0, 1])),
    )
    gain = lenses[image].gain * min(1, spreads[k].sum() / max(spread.sum(), 1e-300))
    gain = gain + share * (own.gain - gain)
    level = means[k] + share * (reference.means.mean(axis=0) - means[k])
    return Correction(None, gain, level - gain * profile.mean)


def _refuse_other_units(profile: Profile, model: Model, misfit: float) -> None:
    bands = model.features.bands
    low, high = bands.low[:, None], bands.high[:, None]
    beyond = ((profile.values < 2 * low - high) | (profile.values > 2 * high - low))[bands.used].any(axis=0).mean()
    faint = 0 < profile.spread.sum() < FAINTEST * class_spreads(model).sum(axis=1).min()
    if (beyond > 0.9 and not bands.flat) or (faint and misfit > 0.5):
        raise SegtoolError(
            f"its values run from {profile.values.min():g} to {profile.values.max():g}, and the model was fitted on "
            f"{low.min():g} to {high.max():g}; convert it to those units, or train on images like it"
        )


def _other_units(profile: Profile, reference: Reference, misfit: float) -> tuple[float, float, float]:
    """The least misfit under a gain or under an offset, then that gain and offset."""
    values, step = profile.values, float(np.mean(reference.high - reference.low)) / BINS
    level = float(np.mean(reference.means[:, reference.bands] - profile.mean[reference.bands]))
    gains = GAINS if misfit > UNLIKE else GAINS[np.abs(np.log2(GAINS)) <= 1]
    gains = gains[_misfits(reference, values, gains).argmin()] * 2 ** np.linspace(-1 / 8, 1 / 8, 17)
    offsets = level + step * np.arange(-BINS // 2, BINS // 2)
    # Evenly spaced classes fit one another's places, so of shifts that fit alike the smallest stands.
    doubt = 1 + np.abs(offsets) / (step * BINS) * 4
    offsets = offsets[(_misfits(reference, values, 1, offsets) * doubt).argmin()] + step * np.linspace(-1, 1, 9)
    gains, offsets = np.r_[gains, np.ones(len(offsets))], np.r_[0 * gains, offsets]
    best = (misfits := _misfits(reference, values, gains, offsets)).argmin()
    return float(misfits[best]), gains[best], offsets[best]


def adapt(profile: Profile, model: Model, normalise: str | None = None) -> Adaptation:
    """How `model` should read this image. `normalise` is the setting."""
    reference, values = model.reference, profile.values
    if reference is None:
        if normalise == "image":
            raise SegtoolError("this model does not know its images' scale; train it again, or drop --normalise")
        _refuse_other_units(profile, model, 1.0)
        return Adaptation(Correction())
    if normalise == "image" or (reference.normalises and not normalise):
        correction = _on_its_own_scale(profile, model, reference)
        values = values * correction.gain[:, None] + correction.offset[:, None]
        return Adaptation(correction, float(_misfits(reference, values)[0]))
    misfit = float(_misfits(reference, values)[0])
    if misfit > NOTICEABLE and not normalise:
        least, gain, offset = _other_units(profile, reference, misfit)
        # Some gain takes an image of one level to any class, so only one that shows several can vouch for its units.
        several = gain * profile.spread.sum() > 1.5 * np.median(class_spreads(model).sum(axis=1))
        if least < min(misfit / 5, UNLIKE / 2) and several:
            how = f"{abs(offset):.3g} {'below' if offset > 0 else 'above'}" if offset else f"{1 / gain:.3g} times"
            note = f"its values are about {how} those that the model was fitted on, and were rescaled"
            return Adaptation(Correction(None, np.full(len(values), gain), np.full(len(values), offset)), least, note)
    _refuse_other_units(profile, model, misfit)
    return Adaptation(
        Correction(), misfit, "its values are unlike those that the model was fitted on" * (misfit > STRANGE)
    )
