"""Texture: Gabor energies on a pyramid, and the strength and skew of fine and coarse detail."""

from dataclasses import dataclass

import numpy as np

from segtool.features.feature import Feature, View
from segtool.features.filters import blur, correlate, enlarge, halve, shrink

FREQUENCY = 0.3  # cycles a pixel, at each level of the pyramid
ENVELOPE = 1.5
QUIET = 0.01  # keeps the logarithm of a flat area finite


@dataclass
class Texture(Feature):
    orientations: int = 6
    scales: int = 3
    window: float = 3.0  # over which energies are averaged
    details: int = 2  # bands of plain detail
    zoom: int = 1  # the image is first reduced by this

    @property
    def halo(self) -> int:
        return 32 * self.zoom

    def planes(self, view: View, reduction: int = 1) -> np.ndarray:
        energies = texture(shrink(view.tones[:1], self.zoom), self)
        return enlarge(energies, 2 * self.zoom // reduction, view.tones.shape[2:])


def gabor_energies(plane: np.ndarray, orientations: int) -> np.ndarray:
    """(orientations, z, y, x) magnitudes for one (1, z, y, x) plane. Mirror-image pairs share their passes."""
    offsets = np.arange(-4, 5)
    envelope = np.exp(-0.5 * (offsets / ENVELOPE) ** 2)
    envelope /= envelope.sum()
    detail, energies = plane - blur(plane, ENVELOPE), []

    def waves(source: np.ndarray, rate: float, axis: int) -> list[np.ndarray]:
        return [correlate(source, envelope * wave(2 * np.pi * rate * offsets), axis) for wave in (np.cos, np.sin)]

    for turn in range(orientations // 2 + 1):
        angle = np.pi * turn / orientations
        even, odd = waves(detail, FREQUENCY * np.cos(angle), -1)
        (ee, eo), (oe, oo) = (waves(part, FREQUENCY * np.sin(angle), -2) for part in (even, odd))
        energies.append(np.sqrt((ee - oo) ** 2 + (eo + oe) ** 2))
        if 0 < 2 * turn < orientations:
            energies.append(np.sqrt((ee + oo) ** 2 + (eo - oe) ** 2))
    return np.concatenate(energies)


def texture(plane: np.ndarray, bank: Texture) -> np.ndarray:
    """Log-energies of a (1, z, y, x) plane of about unit spread, at half its resolution."""
    size, level, planes = tuple((n + 1) // 2 for n in plane.shape[2:]), plane, []
    window = bank.window
    for scale in range(bank.scales):
        energies, factor = gabor_energies(level, bank.orientations), max(1, 2**scale // 2)
        local = blur(energies if scale else halve(energies), window / 2 / factor)
        planes.append(enlarge(np.log(local + np.float32(QUIET)), factor, size))
        level = halve(blur(level, 0.6))
    for fine, coarse in ((0, 2), (1.5, 5))[: bank.details]:
        detail = blur(plane, fine) - blur(plane, coarse)
        power = blur(halve(detail * detail), window / 2) + np.float32(QUIET**2)
        planes += [0.5 * np.log(power), blur(halve(detail * np.abs(detail)), window / 2) / power]
    return np.concatenate(planes)
