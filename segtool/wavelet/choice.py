"""The solver that the settings ask for."""

from typing import Any

from segtool.settings import Settings
from segtool.wavelet.fast import FastSolver


def solver_for(settings: Settings, spacing: tuple[float, ...], levels: int = 2, reduction: int = 1) -> Any:
    if settings.solver == "fast":
        return FastSolver(
            settings.levels or levels, settings.smoothness, spacing, reduction if settings.smoothness else 1
        )
    from segtool.wavelet.gem import GemSolver

    # BayesShrink blurs boundaries at coarse levels; a given lambda needs them, or the free coarse band fits the noise.
    levels = 1 + settings.decimated if settings.threshold == "bayesshrink" else 3
    names = ("decimated", "threshold", "inner", "epsilon", "iterations", "smoothness")
    return GemSolver(settings.wavelet, settings.levels or levels, **{name: getattr(settings, name) for name in names})
