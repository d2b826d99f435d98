"""How much to smooth, from the image: hide some pixels' evidence, solve, and see how well they are foretold."""

from dataclasses import replace
from functools import cache

import numpy as np

from segtool.features.bands import valid_only
from segtool.features.colour import EDGE_CUES
from segtool.fitting.grid import FitGrid
from segtool.image.neighbours import boundary
from segtool.image.sample import mosaic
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
MOST_PIXELS = 2**17
EDGE_CONTRAST = 2.0  # of a cue on the boundaries, over its usual strength, for it to be heeded


def _interleaved(array: np.ndarray, stride: int) -> np.ndarray:
    """Lattices of pixels `stride` apart, laid out separately, so that neighbours no longer share their noise."""
    return mosaic([array[..., at::stride, at::stride] for at in range(min(stride, *array.shape[-2:]))])


def _best_rung(grid: FitGrid, evidence: np.ndarray, stride: int) -> Smoothing:
    rows = slice(max(MOST_PIXELS * stride // grid.valid[:, 0].size, 64))
    evidence, valid, inside = (_interleaved(part[..., rows, :], stride) for part in (evidence, grid.valid, grid.inside))
    evidence = evidence - evidence.max(axis=0)
    hidden = valid & (np.random.default_rng(0).random(valid.shape, np.float32) < HIDDEN)
    likelihoods, shown = np.exp(np.maximum(evidence[:, hidden], -30)), evidence * ~hidden
    spacing = (grid.spacing[0] / stride, *grid.spacing[1:])

    @cache
    def foretold(rung: int) -> np.ndarray:
        temper, levels, reduction, _ = LADDER[rung]
        solver = FastSolver(levels, 1.0, spacing, reduction)
        shares = solver.solve(shown * np.float32(temper / np.sqrt(1 - HIDDEN)), inside).probabilities
        assert shares is not None
        return np.log(((shares[:, hidden] + 0.002 / len(shares)) * likelihoods).sum(axis=0))

    def beats(rung: int, other: int) -> bool:
        gains = foretold(rung) - foretold(other)
        return bool(gains.sum() > CLEARLY * np.sqrt(gains @ gains) + 1)

    best = USUAL
    # Neighbours that share their residuals foretell one another best with no smoothing, whatever the truth.
    for step in (1, -1) if grid.residuals.structure < 0.1 else (1,):
        # One rung that gains nothing may hide a better one, but only once the first step has paid.
        while ahead := [
            r for r in (best + step, best + 2 * step)[: 1 + (best != USUAL)] if 0 <= r < len(LADDER) and beats(r, best)
        ]:
            best = max(ahead, key=lambda rung: foretold(rung).sum())
        if best != USUAL:
            break
    return LADDER[best]


def with_held_out_smoothing(grid: FitGrid, likelihood: ClassModel) -> FitGrid:
    stride = max(round(np.sqrt(grid.residuals.grain)), 1)
    return replace(grid, base=_best_rung(grid, grid.evidence(likelihood), stride))


def _edge_cue(grid: FitGrid, labels: np.ndarray, model: Model) -> Model:
    """Where noise is correlated, a step between neighbours tells what their likelihoods do not."""
    edge, best = valid_only(boundary(labels), grid.valid), EDGE_CONTRAST
    if grid.residuals.temper > 0.6 or model.features.halo or not edge.any():
        return model
    for name, cue in EDGE_CUES.items():
        full = [cue(model.features.tones(patch)) for patch in grid.sample.patches]
        energy = valid_only(grid.on_grid(full), grid.valid)
        if (contrast := energy[edge].mean() / (usual := float(energy.mean()) + 1e-9)) > best:
            best, model = contrast, replace(model, edge_cue=name, features=replace(model.features, usual_edge=usual))
    return model


def smoothed_as(grid: FitGrid, labels: np.ndarray, model: Model) -> Model:
    """`model` with the grid's smoothing, at full size. Noise that a halved grid smooths away is twice as wide there."""
    temper, levels, reduction, _ = grid.smoothing
    calibration = Calibration(0.4 * min(2 * grid.residuals.structure, 1))
    coarser = min(grid.reduction, np.sqrt(grid.residuals.grain))
    levels = min(levels + round(np.log2(coarser)), 5)
    model = replace(model, temper=float(temper / coarser), levels=levels, reduction=reduction, calibration=calibration)
    return _edge_cue(grid, labels, model)
