"""What is taken out of one image before its classes are read: padding, outliers and the bias field."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from segtool.fitting import normalisation
from segtool.fitting.bias_field.basis import Brightness
from segtool.fitting.bias_field.estimate import PRICES, estimate_field
from segtool.fitting.mixture.noise import is_speckled
from segtool.fitting.mixture.outliers import Outliers, find_outliers
from segtool.fitting.mixture.padding import Picture, padding_value
from segtool.image.annotations import Annotations
from segtool.image.correction import Correction, LightField
from segtool.image.sample import Sample, lattice
from segtool.image.scene import Scene

PIXELS = 2**17
EVIDENCE = 2**21  # pixels times classes
FIELD_PIXELS, FIELD_TILE = 2**18, (1, 24, 24)  # many small tiles, or a field would follow what each happens to hold
HOT_PIXELS = 2  # in a piece that is narrower than anything that came through a lens


@dataclass
class Artefacts:
    REPORTED: ClassVar = ("light", "light_range", "outlier_share", "fill")

    scene: Scene
    _sample: Sample | None = None
    outliers: Outliers = field(default_factory=Outliers)
    fill: list[float] | None = None  # the padding's value
    light: LightField | None = None
    scale: Correction = field(default_factory=Correction)  # from the image's units to a model's
    light_range: list[float] = field(default_factory=list)
    pixels: int = PIXELS  # in the sample

    @classmethod
    def of(
        cls, scene: Scene, explained: np.ndarray | None = None, annotations: Annotations | None = None, classes: int = 0
    ) -> Artefacts:
        """Leaves any padding out of `scene`. Values that are annotated, or that (bands, N) `explained` spans, stay."""
        value, fill = padding_value(scene), None
        if annotations:
            explained = _labelled_range(scene, annotations, classes, explained)
        if value is not None and (
            explained is None or ((value < explained.min(axis=1)) | (value > explained.max(axis=1))).any()
        ):
            scene.masks.append(Scene(Picture.of(scene, value), "TZYX"))
            fill = value.astype(float).tolist()
        sample = lattice(scene, pixels := min(PIXELS, EVIDENCE // max(classes, 1)))
        return cls(scene, sample, Outliers() if sample.empty else find_outliers(sample, explained), fill, pixels=pixels)

    @property
    def sample(self) -> Sample:
        """Of the scene as it is."""
        self._sample = self._sample or lattice(self.scene, self.pixels)
        return self._sample

    def released(self) -> Artefacts:
        """With nothing of the scene kept in memory."""
        self.scene.release()
        self._sample = None
        return self

    def as_picture(self) -> Artefacts:
        """With its padding and outliers taken for part of the picture after all, but for lone hot pixels."""
        if self.fill:
            self.scene.masks.pop()
        plain = Artefacts(self.scene)
        return (
            replace(plain, outliers=find_outliers(plain.sample, largest=HOT_PIXELS)) if self.outliers.specks else plain
        )

    def with_field(self, asked: str, classes: int | None = None, means: np.ndarray | None = None) -> Artefacts:
        """See `estimate_field`. Speckle is no noise that it could see past."""
        if asked == "none" or self.sample.empty or (asked in PRICES and is_speckled(self.sample)):
            return self
        enough = self.sample.complete or self.scene.extent[0] > 1  # a volume's cubes are small already
        sample = self.sample if enough else lattice(self.scene, FIELD_PIXELS, FIELD_TILE)
        if sample.empty:
            return self
        seen = Brightness.of(sample.corrected(Correction(specks=self.outliers.specks)), self.scene)
        if not (light := estimate_field(seen, asked, classes, means)):
            return self
        spans = (light.at(w)[p.valid] for w, p in zip(sample.windows, sample.patches, strict=True))
        ends = np.quantile(np.concatenate(list(spans)).astype(float), [0, 1])
        return replace(self, light=light, light_range=(np.exp(ends) if light.kind == "gain" else ends).tolist())

    @property
    def correction(self) -> Correction:
        return replace(self.scale, light=self.light, specks=self.outliers.specks)

    @property
    def corrected(self) -> Scene:
        return replace(self.scene, correction=self.correction)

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


def _labelled_range(
    scene: Scene, annotations: Annotations, classes: int, explained: np.ndarray | None
) -> np.ndarray | None:
    ends = [] if explained is None else [explained]
    for block in scene.blocks():
        if (marked := annotations.read(block) < classes).any():
            values, valid = scene.read(block)
            if (own := values[:, marked & valid]).size:
                ends.append(np.column_stack([own.min(axis=1), own.max(axis=1)]))
    return np.concatenate(ends, axis=1) if ends else None


def on_one_scale(artefacts: list[Artefacts]) -> tuple[list[Artefacts], list[normalisation.Profile]]:
    """Each scene read on its own scale, and their profiles as they were. One with no valid pixel has no scale."""
    profiles = [
        None if (sample := lattice(each.corrected, PIXELS)).empty else normalisation.Profile.of(sample)
        for each in artefacts
    ]
    known = [profile for profile in profiles if profile]
    scales = iter(normalisation.common_scale(known) if known else [])
    return [
        replace(each, scale=next(scales)) if own else each for each, own in zip(artefacts, profiles, strict=True)
    ], known
