"""Classes and light together: each is fitted with the other taken out, and the shorter account stands."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from segtool.fitting.explanation import Explain, Explanation
from segtool.fitting.field_regression import Regression
from segtool.fitting.flaws import Flaws
from segtool.fitting.light import GUESSED_DEGREE, trusted
from segtool.fitting.lighting import SHADED, Lighting, Lit, moved
from segtool.fitting.sharpening import Histogram
from segtool.image.correction import LightField
from segtool.runtime.workers import Workers

REFITS = 2
JUDGES = 8  # scenes, at most, by which two sets of classes are compared
WORTH_REFITTING = 0.05  # in units of the noise
FAR_SHADED = 0.03  # soft edges and grain, unlike shading, leave less than this in common between distant pixels
SHADING_EXPLAINS = 3.0  # under even light, a broad field explains up to this many times what it leaves
# Lengths, in nats for each pixel.
CLASS_LENGTH = 0.02  # what a further class must save, between two accounts of the light
SHADING_SAVES = 0.06  # what a broad field saves under even light, by flattening the picture's own shading
SUPPLE_SAVES = 0.1  # and what a supple one saves beyond that


class Account(NamedTuple):
    """An explanation, with the lighting's own sample labelled under it."""

    state: Explanation
    lit: Lit

    def saves_over(self, even: Account) -> float:
        """A class less counts only as far as the field is strong enough to have made that class."""
        fewer = len(even.state.fit.model.classes) - len(self.state.fit.model.classes)
        return even.lit.length - self.lit.length + CLASS_LENGTH * fewer * min(moved(even.lit, self.lit), 1) ** 2

    @property
    def flat(self) -> bool:
        residuals = self.lit.grid.residuals
        return residuals.structure <= SHADED or residuals.shading <= FAR_SHADED


@dataclass
class Search:
    """For one scene's light."""

    lighting: Lighting
    flaws: Flaws
    explain: Explain

    def account(self, state: Explanation) -> Account:
        return Account(state, self.lighting.labelled(state.flaws[0].light, state.fit.model, state.fit.base))

    def under(self, field: LightField | None) -> Account:
        return self.account(self.explain([self.flaws.lit_by(field, self.lighting)]))

    def _regression(self, account: Account, broad: bool) -> Regression | None:
        return self.lighting.regressed(account.lit, account.state.fit.model, GUESSED_DEGREE if broad else None)[1]

    def _refitted(self, best: Account) -> Account:
        for _ in range(REFITS):
            # A supple field can follow a corner that is one class off, and a broad one cannot.
            both = (self.lighting.refined(best.lit, best.state.fit.model, degree) for degree in (GUESSED_DEGREE, None))
            refined = min(both, key=lambda each: each.length)
            if moved(best.lit, refined) < WORTH_REFITTING:
                return Account(best.state._replace(flaws=[self.flaws.lit_by(refined.field, self.lighting)]), refined)
            best = self.under(refined.field)
        return best

    def _shrunk(self, even: Account, rivals: list[Account], broad: LightField) -> Account:
        """No field tells light from shading. So the best is shrunk, as James and Stein would, by shading's share of
        what it saves or of what it explains, whichever is less."""
        rival = max(rivals, key=lambda each: each.saves_over(even) - SUPPLE_SAVES * (each.lit.field is not broad))
        fit, saved = self._regression(rival, rival.lit.field is broad), rival.saves_over(even)
        if not (fit and rival.lit.field and saved > 0):
            return even
        shading = min(
            SHADING_SAVES * (1 + (rival.lit.field is not broad)) / saved,
            SHADING_EXPLAINS * (1 / (fit.explained + 1e-9) - 1),
        )
        share = trusted(fit, "auto") * (1 - shading)
        return rival if share > 0.9 else self.under(rival.lit.field.scaled(share)) if share > 0.1 else even

    def best(self, even: Account, workers: Workers) -> Account:
        lighting, fit, forced = self.lighting, even.state.fit, self.lighting.asked != "auto"
        histogram = Histogram.of(lighting.seen)
        guesses = [lighting.first_guess(), lighting.first_guess(tried=False), lighting.on_bare_ground(even.lit)]
        plausible = [guess for guess in guesses if guess and not histogram.is_blurred_by(guess)]
        fields, others = histogram.fields(plausible, lighting.asked)
        broad = fields[0]
        # Finding classes is dear. With no other sign of uneven light, or in a colour photograph, where such signs are
        # usual, those already found are enough to dismiss it.
        found = even.state.found
        if not forced and (not plausible or (found.photograph and len(found.bands.used) == 3)):
            lit = even._replace(lit=lighting.labelled(broad, fit.model, fit.base))
            if not trusted(self._regression(lit, broad=True), "auto"):
                fields, others = [], []
        rivals = list(workers.map(self.under, fields))
        # A sharper histogram may only have laid one class on another, which a guess from differences never does. But
        # shading that a supple field leaves just as a broad one does is the picture's own.
        lengths = [each.lit.length for each in rivals]
        if others and (any(each.flat for each in (even, *rivals)) or max(lengths) - min(lengths) > SHADING_SAVES):
            rivals += workers.map(self.under, others)
        if flat := [each for each in (even, *rivals) if forced or each.flat]:
            best = self._refitted(max(flat, key=lambda each: each.saves_over(even)))
            return best if forced or best.saves_over(even) > 0 else even
        return self._shrunk(even, rivals, broad) if rivals else even


def _with_each_light(state: Explanation, explain: Explain, asked: str, workers: Workers) -> Explanation:
    """Many scenes have a field each, under classes that were found either with the first guesses or with none."""
    guesses = list(workers.map(lambda each: replace(each).guessed(asked, tried=True).released(), state.flaws))
    if not any(each.light for each in guesses):
        return state
    fits = state.fit, explain(guesses).fit

    @cache
    def settled(which: int, scene: int) -> tuple[float, Flaws]:
        guess, model = replace(guesses[scene]), fits[which].model
        if guess.sample.empty:
            return 0.0, guess.released()
        lighting = guess.lighting(asked)
        lit = lighting.refined(lighting.best(guess.light, model, fits[which].base), model)
        return lit.length + CLASS_LENGTH * len(model.classes), guess.lit_by(lit.field, lighting).released()

    scenes = range(len(guesses))
    judges = scenes[:: -(-len(scenes) // JUDGES)]
    best = min((0, 1), key=lambda which: sum(length for length, _ in workers.map(partial(settled, which), judges)))
    flaws = [each for _, each in workers.map(partial(settled, best), scenes)]
    return explain(flaws) if any(each.light for each in flaws) else state


def with_light(state: Explanation, explain: Explain, asked: str, workers: Workers) -> Explanation:
    """`state` has even light, and `explain` fits the classes again under other flaws."""
    if asked == "auto" and state.fit.model.features.halo:  # texture does not go by brightness
        return state
    if asked != "none" and not state.found.bands.flat:
        if len(state.flaws) > 1:
            state = _with_each_light(state, explain, asked, workers)
        elif not (flaws := state.flaws[0]).sample.empty:
            search = Search(flaws.lighting(asked), flaws, explain)
            state = search.best(search.account(state), workers).state
    state.fit.model.light = asked
    return state
