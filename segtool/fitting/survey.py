"""A first look at the input: the sample that classes are fitted on, its bands, and what it shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtool.features.bands import Bands
from segtool.fitting import look
from segtool.fitting.noise import Noise
from segtool.fitting.spread import PIXELS, spread
from segtool.image.sample import Sample, mosaic, read_sample
from segtool.image.scene import Scene
from segtool.runtime.workers import Workers
from segtool.settings import Settings

EVIDENCE = 2**25  # pixels times classes, in a sample


class Survey(NamedTuple):
    sample: Sample
    bands: Bands
    planes: np.ndarray  # the sample's standardised bands as one mosaic, as is `valid`
    valid: np.ndarray
    spacing: tuple[float, ...]
    band_names: tuple[str, ...]
    noise: Noise
    kind: str  # its look
    network: str | None = None  # as the user gave it
    gained: bool = False  # a gain was divided out, which leaves the noise stronger where the light was dim

    @property
    def photograph(self) -> bool:
        return self.kind == look.NATURAL and self.sample.windows[0].shape[0] == 1


def survey(scenes: Sequence[Scene], settings: Settings, workers: Workers, earlier: Sample | None = None) -> Survey:
    """An `earlier` sample of the scenes, under another correction, spares choosing the windows again."""
    if earlier:
        sample = read_sample(scenes, list(zip(earlier.sources, earlier.windows, strict=True)), earlier.complete)
    else:
        side = 256 if "texture" in (settings.features or ()) else 128
        pixels = min(PIXELS, EVIDENCE // (settings.classes if isinstance(settings.classes, int) else 1))
        sample = spread(scenes, np.random.default_rng(settings.seed), workers, pixels, side)
    if sample.empty:  # one flat class, which no pixel will take
        sample.patches = [p._replace(values=np.zeros(p.values.shape), valid=~p.valid) for p in sample.patches[:1]]
        del sample.windows[1:], sample.sources[1:]
    bands = Bands.fit(sample)
    planes = mosaic([bands.standard(patch) for patch in sample.patches])
    valid = mosaic([patch.valid for patch in sample.patches])
    noise = Noise.of(planes, valid)
    kind = settings.look or look.classify(noise, valid)
    gained = any(scene.correction.light and scene.correction.light.kind == "gain" for scene in scenes)
    spacing, names = scenes[0].spacing, scenes[0].band_names
    return Survey(sample, bands, planes, valid, spacing, names, noise, kind, settings.network, gained)
