"""--scores: another classifier's probabilities, standing in for a Model."""

from dataclasses import dataclass, field

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.classes import Class
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models.class_model import log_scores

TEMPER = 0.7  # a classifier's neighbouring scores repeat one another
USUAL_SCALES = (1, 100, 255, 1000, 10_000, 65_535)
NOT_PROBABILITIES = "the scores hold values outside 0 to 1; save probabilities, not logits"


@dataclass
class Scores:
    scene: Scene
    certain: float | None = None  # what stands for 1, where one band gives the second class's probability
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, scene: Scene) -> Scores:
        peak = 0.0
        for values, valid in map(scene.read, scene.blocks()):
            # Only bytes can be a grey picture saved as RGB; equal floats are three equal probabilities.
            if len(values) > 1 and (values.dtype != np.uint8 or len(values) != 3 or np.ptp(values, axis=0).any()):
                return cls(scene)
            peak = max(peak, float(values[0].max(where=valid, initial=0)))
        if peak <= 1.001 or peak in USUAL_SCALES:
            return cls(scene, max(peak, 1))
        if scene.array.dtype.kind == "f":
            raise SegtoolError(NOT_PROBABILITIES)
        certain = np.iinfo(scene.array.dtype).max
        doubt = (
            f"the scores are read as parts of {certain} and reach only {peak:g}; if that is wrong, save them as 0 to 1"
        )
        return cls(scene, certain, [doubt] if peak < certain / 2 else [])

    @property
    def classes(self) -> list[Class]:
        return [Class(k + 1) for k in range(2 if self.certain else self.scene.bands)]

    def shares(self, window: Window) -> np.ndarray:
        values, valid = self.scene.read(self.scene.shared(window))
        shares = values.astype(np.float32)
        if self.certain:
            shares = np.array([self.certain - shares[0], shares[0]]) / np.float32(self.certain)
        # A nodata of 0 is also a certain score, and where every band has it there is no evidence anyway.
        shares = np.where(valid | ~values.any(axis=0), shares, 0)
        if shares.min() < -2e-3:
            raise SegtoolError(NOT_PROBABILITIES)
        return np.maximum(shares, 0) / np.maximum(shares.sum(axis=0), 1e-30)

    def __call__(self, window: Window) -> np.ndarray:
        return log_scores(self.shares(window))
