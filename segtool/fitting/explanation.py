"""Classes and light together: each is fitted with the other taken out, and the shorter account stands."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segtool.fitting.fit import Fit
from segtool.fitting.flaws import Flaws
from segtool.fitting.lighting import SHADED, Lighting, Lit, moved
from segtool.fitting.survey import Survey
from segtool.runtime.workers import Workers

REFITS = 2
WORTH_REFITTING = 0.1  # in units of the noise
CLASS_LENGTH = 0.02  # nats for each pixel that a further class must save, between two accounts of the light


class Explanation(NamedTuple):
    fit: Fit
    flaws: list[Flaws]
    found: Survey  # of the corrected scenes


def _with_one_light(
    state: Explanation, explain: Callable[[list[Flaws]], Explanation], lighting: Lighting, workers: Workers
) -> Explanation:
    def labelled(each: Explanation) -> Lit:
        return lighting.labelled(each.flaws[0].light, each.fit.model, each.fit.base)

    lit, (flaws,) = labelled(state), state.flaws
    even, plain = lit, state
    broad = lighting.first_guess()
    guesses = list(filter(None, (broad, lighting.first_guess(tried=False), lighting.on_bare_ground(lit))))
    others = workers.map(explain, [[flaws.lit_by(guess, lighting)] for guess in guesses])
    for guess, other in zip(guesses, others, strict=True):
        rival, saved = labelled(other), len(state.fit.model.classes) - len(other.fit.model.classes)
        # Anatomy and shading are broad too, so the boldest guess stands only where it leaves the classes flat.
        if guess is broad and rival.grid.residuals.structure > SHADED:
            continue
        if rival.length < lit.length + CLASS_LENGTH * saved:
            state, lit = other, rival
    for _ in range(REFITS):
        refined = lighting.refined(lit, state.fit.model)
        if moved(lit, refined) < WORTH_REFITTING:
            state = state._replace(flaws=[flaws.lit_by(refined.field, lighting)])
            break
        state = explain([flaws.lit_by(refined.field, lighting)])
        lit = labelled(state)
    saved = len(plain.fit.model.classes) - len(state.fit.model.classes)
    return state if lighting.asked != "auto" or lit.length < even.length + CLASS_LENGTH * saved else plain


def _with_each_light(state: Explanation, explain: Callable[[list[Flaws]], Explanation], asked: str) -> Explanation:
    """Many scenes have a field each, under classes that were found either with the first guesses or with none."""
    guesses = [replace(each).guessed(asked, tried=True).released() for each in state.flaws]
    if not any(each.light for each in guesses):
        return state

    def judged(account: Explanation) -> tuple[float, list[Flaws]]:
        model, lengths, flaws = account.fit.model, [], []
        for guess in map(replace, guesses):
            if not guess.sample.empty:
                lighting = guess.lighting(asked)
                lit = lighting.refined(lighting.best(guess.light, model, account.fit.base), model)
                lengths.append(lit.length)
                guess = guess.lit_by(lit.field, lighting)
            flaws.append(guess.released())
        return float(np.mean(lengths)) + CLASS_LENGTH * len(model.classes), flaws

    flaws = min(map(judged, (state, explain(guesses))), key=lambda each: each[0])[1]
    return explain(flaws) if any(each.light for each in flaws) else state


def with_light(
    state: Explanation, explain: Callable[[list[Flaws]], Explanation], asked: str, workers: Workers
) -> Explanation:
    """`state` has even light, and `explain` fits the classes again under other flaws."""
    if asked == "auto" and state.fit.model.features.halo:  # texture does not go by brightness
        return state
    if asked != "none" and not state.found.bands.flat:
        if len(state.flaws) > 1:
            state = _with_each_light(state, explain, asked)
        elif not state.flaws[0].sample.empty:
            state = _with_one_light(state, explain, state.flaws[0].lighting(asked), workers)
    state.fit.model.light = asked
    return state
