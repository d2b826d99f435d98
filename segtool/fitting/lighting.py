"""The light field that goes with a set of classes, by turns of labelling and regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segtool.features.bands import spaced, valid_only
from segtool.fitting import light
from segtool.fitting.field_regression import Regression
from segtool.fitting.grid import FitGrid
from segtool.fitting.merging import BOUNDARY, contacts
from segtool.fitting.residuals import Quiet
from segtool.image.correction import Correction, LightField
from segtool.image.moments import Moments
from segtool.image.sample import Sample
from segtool.image.scene import Scene
from segtool.models.model import Model, Smoothing

SHARED = 0.05  # of the pooled variance that each class is allowed, or a clipped one would cost nothing to describe
ROUNDS = 8
# Where neighbours share this much of their residuals, a field that went on would take up the picture's own shading.
SHADED, SHADED_ROUNDS = 0.25, 3
SETTLED = 0.05  # of the noise: a field that moves the pixels less than this has settled


class Lit(NamedTuple):
    """A sample labelled under one field."""

    field: LightField | None
    grid: FitGrid
    labels: np.ndarray
    brightness: np.ndarray  # without the field
    variance: float  # of that, within the classes
    length: float  # of a description of the sample, in nats for each pixel


@dataclass
class Lighting:
    scene: Scene
    sample: Sample  # under the light as it fell
    asked: str
    quiet: Quiet | None = None
    last: tuple[Model, Lit] | None = None

    @cached_property
    def seen(self) -> light.Brightness:
        return light.Brightness.of(self.sample, self.scene.grid)

    def first_guess(self, tried: bool = True) -> LightField | None:
        return None if self.asked == "none" else light.from_differences(self.seen, self.asked, tried)

    def on_bare_ground(self, lit: Lit) -> LightField | None:
        """Classes that differ by less than their noise may be nothing but the light on one class."""
        values = self.seen.values[self.seen.valid]
        if values.var() > 2 * lit.variance:
            return None
        variance = lit.variance * lit.grid.residuals.grain
        field, fit = light.from_classes(self.seen, 1 - self.seen.valid, values.mean()[None], variance, self.asked)
        return field if light.trusted(fit, self.asked) == 1 else None

    def labelled(self, field: LightField | None, model: Model, base: Smoothing) -> Lit:
        last = self.last
        if not (last and last[0] is model and last[1].field is field and last[1].grid.base == base):
            self.last = last = model, self._labelled(field, model, base)
        return last[1]

    def _labelled(self, field: LightField | None, model: Model, base: Smoothing) -> Lit:
        sample, classes = self.sample.corrected(Correction(field)) if field else self.sample, len(model.classes)
        grid = replace(FitGrid.of(sample, model.features, self.scene.spacing), base=base)
        self.quiet = self.quiet or Quiet.of(grid.planes, grid.valid)
        grid = grid.with_noise(self.quiet)
        labels, before = grid.label(model.likelihood), grid.smoothing
        if abs(np.log((grid := grid.measured(labels, classes)).smoothing.temper / before.temper)) > 0.3:
            grid = grid.measured(labels := grid.label(model.likelihood), classes)
        brightness = light.brightness(sample) if field else self.seen.values
        moments = Moments.of(spaced(brightness.reshape(1, -1)), spaced(labels.reshape(1, -1))[0], classes)
        variance = float(moments.scatter.sum() / max(moments.count.sum(), 1))
        variance += 1e-8 * self.seen.values[self.seen.valid].var() + 1e-200
        boundaries = contacts(labels, classes, grid.closeness).sum() / 2 / max(np.count_nonzero(grid.valid), 1)
        # A gain that dims the image narrows its classes, and gains nothing by that.
        jacobian = self.seen.span(field).mean() if field and field.kind == "gain" else 0
        spreads = np.log(moments.covariance.ravel() + SHARED * variance) @ moments.count / max(moments.count.sum(), 1)
        length = 0.5 * spreads + jacobian + BOUNDARY * boundaries / grid.residuals.temper
        observations = max(np.count_nonzero(grid.valid) / grid.residuals.area, 3)
        if field and self.asked == "auto":
            length += np.count_nonzero(field.coefficients.ravel()[1:]) / 2 * np.log(observations) / observations
        return Lit(field, grid, labels, brightness, variance, float(length))

    def levelled(self, field: LightField, model: Model) -> LightField:
        """The field alone leaves the level open. The classes hold under the light of some part of the image."""
        span, options = self.seen.span(field), list[tuple[float, int, LightField]]()
        few = Sample(
            [0],
            self.sample.windows[:: len(self.sample.windows) // 8 + 1],
            self.sample.patches[:: len(self.sample.windows) // 8 + 1],
            False,
        )
        for shift in sorted(np.linspace(span.min(), span.max(), 9), key=abs):
            coefficients = field.coefficients.copy()
            coefficients[0, 0, 0, 0] -= shift
            grid = FitGrid.of(
                few.corrected(Correction(shifted := replace(field, coefficients=coefficients))),
                model.features,
                self.scene.spacing,
            )
            each = model.likelihood.log_likelihood(spaced(valid_only(grid.planes, grid.valid))[:, ::7])
            fit = np.logaddexp.reduce(each, axis=0).mean() + shift * len(grid.planes) * (field.kind == "gain")
            options.append((-fit + 0.01 * len(options), len(options), shifted))
        return min(options)[2]

    def best(self, guess: LightField | None, model: Model, base: Smoothing) -> Lit:
        """Of even light and `guess`, whichever describes the sample more briefly."""
        lit = self.labelled(None, model, base)
        if guess:
            return min(lit, self.labelled(self.levelled(guess, model), model, base), key=lambda each: each.length)
        return lit

    def regressed(
        self, lit: Lit, model: Model, degree: int | None = None
    ) -> tuple[LightField | None, Regression | None]:
        """The field that these labels call for."""
        levels = np.array([np.mean(entry.mean) for entry in model.classes])
        seen = self.seen._replace(basis=self.seen.basis.up_to(degree)) if degree else self.seen
        return light.from_classes(seen, lit.labels, levels, lit.variance * lit.grid.residuals.grain, self.asked)

    def refined(self, lit: Lit, model: Model, degree: int | None = None) -> Lit:
        """Labels take up part of any error in the field, so it is trusted or not only once both have settled."""
        trust, start = 0.0, lit
        for done in range(0 if self.asked == "none" else ROUNDS):
            field, fit = self.regressed(lit, model, degree)
            trust = light.trusted(fit, self.asked)
            if not field:
                break
            before, lit = lit, self.labelled(field, model, lit.grid.base)
            if moved(before, lit) < SETTLED or (done + 1 >= SHADED_ROUNDS and lit.grid.residuals.structure > SHADED):
                break
        if trust == 1 or not lit.field:
            return lit
        if not trust:
            return self.labelled(None, model, lit.grid.base) if start.field else start
        return self.labelled(lit.field.scaled(trust), model, lit.grid.base)


def moved(before: Lit, after: Lit) -> float:
    """How far a change of field has moved the pixels, in units of the noise."""
    return float(np.std((after.brightness - before.brightness)[after.grid.valid]) / np.sqrt(after.variance))
