"""How much to smooth, from the image: hide some pixels' evidence, solve, and see how well they are foretold."""

from dataclasses import replace
from functools import cache

import numpy as np

from segtool.fitting.mixture.spatial import Grid
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel
from segtool.models.model import Model, Smoothing
from segtool.wavelet.fast import FastSolver

# For independent noise, from thin structures to noise far stronger than the classes' contrast.
LADDER = [Smoothing(2.1, 2), Smoothing(1.4, 2), Smoothing(), Smoothing(0.65, 2)]
LADDER += [Smoothing(0.5, 2), Smoothing(0.75, 1, 2), Smoothing(0.45, 1, 2), Smoothing(0.5, 1, 4), Smoothing(0.3, 1, 8)]
USUAL = LADDER.index(Smoothing())
HIDDEN = 0.15
CLEARLY = 1.5  # standard errors by which a rung must beat the one nearer the usual
MOST_EVIDENCE = 2**18  # pixels times classes
WINDOWED = Smoothing(0.2, 4)  # neighbours share such features' noise, and so foretell one another whatever the truth


def held_out_smoothing(grid: Grid, likelihood: ClassModel) -> Smoothing:
    if grid.windowed:
        return WINDOWED
    evidence = grid.evidence(likelihood)
    rows = slice(max(MOST_EVIDENCE // evidence[:, :, 0].size, 64))
    evidence, valid, inside = (part[..., rows, :] for part in (evidence, grid.valid, grid.inside))
    evidence = evidence - evidence.max(axis=0)
    hidden = valid & (np.random.default_rng(0).random(valid.shape, np.float32) < HIDDEN)
    likelihoods, shown = np.exp(np.maximum(evidence[:, hidden], -30)), evidence * ~hidden

    @cache
    def foretold(rung: int) -> np.ndarray:
        temper, levels, reduction, _ = LADDER[rung]
        solver = FastSolver(levels, 1.0, grid.spacing, reduction)
        shares = solver.solve(shown * np.float32(temper / np.sqrt(1 - HIDDEN)), inside).probabilities
        assert shares is not None
        return np.log(((shares[:, hidden] + 0.002 / len(shares)) * likelihoods).sum(axis=0))

    def beats(rung: int, other: int) -> bool:
        gains = foretold(rung) - foretold(other)
        return bool(gains.sum() > CLEARLY * np.sqrt(gains @ gains) + 1)

    best = USUAL
    for step in (1, -1):
        # One rung that gains nothing may hide a better one, but only once the first step has paid.
        while ahead := [
            r for r in (best + step, best + 2 * step)[: 1 + (best != USUAL)] if 0 <= r < len(LADDER) and beats(r, best)
        ]:
            best = max(ahead, key=lambda rung: foretold(rung).sum())
        if best != USUAL:
            break
    return LADDER[best]


def smoothed_as(grid: Grid, structure: float, model: Model) -> Model:
    """`model` with the grid's smoothing, at full size.

    The prior is sure of a whole region. As far as the classes' spread is `structure`, which no averaging lessens, the
    doubt of each pixel by itself remains.
    """
    temper, levels, reduction, _ = grid.smoothing
    levels, calibration = min(levels + grid.reduction // 2, 5), Calibration(structure**2)
    return replace(model, temper=temper / grid.reduction, levels=levels, reduction=reduction, calibration=calibration)
