"""What a fit leaves behind: something that labels any window."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from segtool.image.annotations import Annotations
from segtool.image.correction import Correction
from segtool.image.scene import Patch
from segtool.image.tiles import Halo, Window
from segtool.models.calibration import Calibration
from segtool.models.class_model import softmax
from segtool.models.evidence import Observation, constrain, total
from segtool.models.model import Model
from segtool.wavelet.fast import Solution

ALIGNMENT = 16  # halos are multiples of this, so that feature pyramids line up across blocks

type Term = Callable[[Window], np.ndarray]


class Labeller(Protocol):
    @property
    def halo(self) -> Halo:
        """How far beyond a window its labels depend on the image."""

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        """Label `core`, given the pixels of `outer`, which is `core` with its halo."""


@dataclass
class Corrected:
    """A labeller that was fitted to corrected values, for the image as it is."""

    labeller: Labeller
    correction: Correction

    @property
    def halo(self) -> Halo:
        return self.labeller.halo

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        corrected = patch._replace(values=self.correction.applied(*patch, outer))
        return self.labeller.solve(corrected, outer, core, probabilities)


@dataclass
class WaveletLabeller:
    model: Model | None  # None where `terms` holds another classifier's scores
    solver: Any
    temper: float
    terms: dict[str, Term] = field(default_factory=dict)  # beside the model's own
    annotations: Annotations | None = None
    calibration: Calibration = field(default_factory=Calibration)
    opinion: Term | None = None  # what calibration mixes in, if not each pixel's own posterior
    correction: Correction = field(default_factory=Correction)

    @property
    def halo(self) -> Halo:
        own = self.model.halo if self.model else 0
        reach = own + self.solver.halo
        across = reach + -reach % ALIGNMENT if own else reach
        if not (self.model and self.model.features.halo):
            return across
        # Features keep to their slice. The network's tiles line up only at its own halo, which is the wider.
        across = own if "pretrained" in self.model.features.kinds else across
        return self.solver.halo, across, across

    def evidence(self, patch: Patch, outer: Window, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """For `window`, given the pixels of `outer`."""
        part = window.within(outer)
        if self.correction:
            patch = patch._replace(values=self.correction.applied(*patch, outer))
        terms, conductance = self.model.observe(patch, part) if self.model else Observation({})
        evidence = total(terms | {name: term(window) for name, term in self.terms.items()}, self.temper)
        pins = self.annotations.read(window) if self.annotations else None
        return constrain(evidence, patch.valid[part.slices], pins), conductance

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        near = core.grown(self.solver.halo, outer.stop)
        (evidence, conductance), part = self.evidence(patch, outer, near), core.within(near)
        solution = self.solver.solve(evidence, conductance, part, probabilities)
        if solution.probabilities is None or not self.calibration:
            return solution
        own = evidence[:, *part.slices]
        own = softmax(np.where(own < -1e5, own, self.opinion(core)) if self.opinion else own / np.float32(self.temper))
        return solution._replace(probabilities=self.calibration.applied(solution.probabilities, own, solution.labels))
