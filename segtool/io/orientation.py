"""How a slice of a NIfTI volume stands on the page: as its affine says, with the subject's right on the right."""

from typing import NamedTuple

import numpy as np

from segtool.io.read import Opened

ENDS = ("LR", "PA", "IS")  # of the world's axes, from low to high


class Stance(NamedTuple):
    transposed: bool = False
    row_step: int = 1
    column_step: int = 1
    sides: tuple[str, ...] = ()  # left, right, top, bottom

    def apply(self, array: np.ndarray) -> np.ndarray:
        """A view of (..., rows, columns), standing upright."""
        turned = array.swapaxes(-1, -2) if self.transposed else array
        return turned[..., :: self.row_step, :: self.column_step]


def world_affine(image: Opened) -> np.ndarray | None:
    """3 x 4, from the scene's (z, y, x, 1) to (right, anterior, superior). None where the file gives neither form."""
    header = image.geometry.nifti
    if header is None or not (header["sform_code"] or header["qform_code"]):
        return None
    stored = [image.scene.axes[:3].find(axis) for axis in "ZYX"]
    spare = iter(sorted({0, 1, 2} - set(stored)))
    return header.get_best_affine()[:3, [*(axis if axis >= 0 else next(spare) for axis in stored), 3]]


def directions(image: Opened) -> np.ndarray | None:
    """The world's step along the scene's z, y and x, as columns. Zeros if the file does not say; None if not NIfTI."""
    if image.geometry.nifti is None:
        return None
    return np.zeros((3, 3)) if (affine := world_affine(image)) is None else affine[:, :3]


def stance(steps: np.ndarray | None, cut: int) -> Stance:
    """For a slice across the scene's axis `cut`. `steps` are from `directions`."""
    if steps is None:
        return Stance()
    from nibabel.affines import from_matvec
    from nibabel.orientations import io_orientation

    found = io_orientation(from_matvec(steps)) if np.isfinite(steps).all() else np.full((3, 2), np.nan)
    if np.isnan(found).any():
        return Stance(row_step=-1)
    rows, columns = np.delete(found.astype(int), cut, axis=0).tolist()
    (across, rightward), (up, upward) = sorted([rows, columns])
    return Stance(rows < columns, -upward, rightward, (*ENDS[across], *ENDS[up][::-1]))
