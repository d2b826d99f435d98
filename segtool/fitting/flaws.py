"""An image's flaws, as far as they can be found before any class is: fill, specks, and a first guess at the light."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from segtool.fitting import drift
from segtool.fitting.fill import find_fill
from segtool.fitting.lighting import Lighting
from segtool.fitting.outliers import Outliers, find_outliers
from segtool.image.correction import Correction, LightField
from segtool.image.marks import Marks
from segtool.image.sample import Sample, lattice
from segtool.image.scene import Scene

PIXELS = 2**17
EVIDENCE = 2**21  # pixels times classes


@dataclass
class Flaws:
    REPORTED: ClassVar = ("light", "light_range", "outlier_share", "fill")

    scene: Scene
    _sample: Sample | None = None
    outliers: Outliers = field(default_factory=Outliers)
    fill: list[float] | None = None
    light: LightField | None = None
    scale: Correction = field(default_factory=Correction)  # from the image's units to a model's
    light_range: list[float] = field(default_factory=list)
    pixels: int = PIXELS  # in the sample

    @classmethod
    def of(
        cls, scene: Scene, explained: np.ndarray | None = None, marks: Marks | None = None, classes: int = 0
    ) -> Flaws:
        """Leaves any fill out of `scene`. Values that `explained`, (bands, N), spans or `marks` name are no flaw."""
        picture = find_fill(scene)
        if marks:
            explained = _labelled_range(scene, marks, classes, explained)
        if (
            picture
            and explained is not None
            and ((explained.min(axis=1) <= picture.value) & (picture.value <= explained.max(axis=1))).all()
        ):
            picture = None
        if picture:
            scene.masks.append(Scene(picture, "TZYX"))
        sample = lattice(scene, pixels := min(PIXELS, EVIDENCE // max(classes, 1)))
        outliers = Outliers() if sample.empty else find_outliers(sample, explained)
        return cls(scene, sample, outliers, picture.value.astype(float).tolist() if picture else None, pixels=pixels)

    @property
    def sample(self) -> Sample:
        """Of the scene as it is."""
        self._sample = self._sample or lattice(self.scene, self.pixels)
        return self._sample

    def released(self) -> Flaws:
        """With nothing of the scene kept in memory."""
        self.scene.release()
        self._sample = None
        return self

    def guessed(self, asked: str, tried: bool) -> Flaws:
        """With a first guess at the light."""
        if asked == "none" or self.sample.empty:
            return self
        lighting = self.lighting(asked)
        return self.lit_by(lighting.first_guess(tried), lighting)

    def dismissed(self) -> Flaws:
        """With its fill and specks taken for part of the picture after all."""
        if self.fill:
            self.scene.masks.pop()
        return Flaws(self.scene)

    @property
    def correction(self) -> Correction:
        return replace(self.scale, light=self.light, specks=self.outliers.specks)

    @property
    def corrected(self) -> Scene:
        return replace(self.scene, correction=self.correction)

    def unlit_sample(self, slices: bool = False) -> Sample:
        sample = lattice(self.scene, self.pixels, slices) if slices and not self.sample.complete else self.sample
        return sample.corrected(Correction(specks=self.outliers.specks)) if self.outliers.specks else sample

    def lighting(self, asked: str) -> Lighting:
        return Lighting(self.scene, self.unlit_sample(slices=self.scene.extent[0] > 1), asked)

    def lit_by(self, light: LightField | None, lighting: Lighting) -> Flaws:
        if not light:
            return replace(self, light=None)
        span = lighting.seen.span(light)
        ends = np.array([span.min(), span.max()], float)
        return replace(self, light=light, light_range=(np.exp(ends) if light.kind == "gain" else ends).tolist())

    def reported(self, details: dict[str, Any]) -> dict[str, Any]:
        """`details`, with what was found."""
        used: dict[str, Any] = {
            "light": self.light.kind if self.light else "none",
            "outlier_share": self.outliers.share,
        }
        notes = list(details.get("notes", []))
        if self.light:
            used["light_range"] = self.light_range
        if self.fill:
            used["fill"] = self.fill
            notes.append(
                f"a constant fill of {', '.join(f'{part:g}' for part in self.fill[:4])} at its edge is left out"
            )
        return details | {"used": details.get("used", {}) | used, "notes": notes}


def _labelled_range(scene: Scene, marks: Marks, classes: int, explained: np.ndarray | None) -> np.ndarray | None:
    ends = [] if explained is None else [explained]
    for block in scene.blocks():
        if (marked := marks.read(block) < classes).any():
            values, valid = scene.read(block)
            if (own := values[:, marked & valid]).size:
                ends.append(np.column_stack([own.min(axis=1), own.max(axis=1)]))
    return np.concatenate(ends, axis=1) if ends else None


def on_one_scale(flaws: list[Flaws]) -> tuple[list[Flaws], list[drift.Profile]]:
    """Each scene read on its own scale, and their profiles as they were. One with no valid pixel has no scale."""
    profiles = [
        None if (sample := lattice(each.corrected, PIXELS)).empty else drift.Profile.of(sample) for each in flaws
    ]
    known = [profile for profile in profiles if profile]
    scales = iter(drift.common_scale(known) if known else [])
    return [
        replace(each, scale=next(scales)) if own else each for each, own in zip(flaws, profiles, strict=True)
    ], known
