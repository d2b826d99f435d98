"""Opening the files that go with an image: masks, labels, scores and truth."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scene, partner_axes
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Whole
from segtool.io.read import Opened, fit_in_memory, overridden, read_header

MISALIGNED = 1.5  # pixels; half of one is the difference between conventions


def _pixels(array: Any) -> np.ndarray:
    return array[(slice(None),) * len(array.shape)]


def _two_levels(array: Any) -> np.ndarray:
    pixels = _pixels(array)
    top = int(pixels.max())
    if np.mean((pixels > top // 4) & (pixels < top - top // 4)) > 0.03:
        raise SegtoolError("lossy compression has blurred its values into one another; save it as PNG")
    return (pixels > top // 2) * np.uint8(255)


def _sharpen(header: Header) -> None:
    """Black and white survive JPEG, once the ripples along their edges are rounded away."""
    if header.lossy:
        header.array = Whole(partial(_two_levels, header.array), header.array.shape, np.dtype("u1"))
        header.windowed = None


def _turned(array: Any, turn: np.ndarray) -> np.ndarray:
    from nibabel.orientations import apply_orientation

    return apply_orientation(_pixels(array), turn)


def _align(header: Header, image: Geometry, extent: tuple[int, ...]) -> None:
    """Turn a NIfTI that covers the image's voxels in another order; refuse a map of another place."""
    own = header.geometry
    if own.transform is not None and image.transform is not None:
        corners = np.array([[0, extent[2], 0], [0, 0, extent[1]], [1, 1, 1]])
        apart = np.abs((own.transform - image.transform) @ corners).max() / np.abs(image.transform[:, :2]).max()
        if apart > MISALIGNED:
            raise SegtoolError("it is georeferenced to another place than the image; resample it to the image's grid")
    if own.nifti and image.nifti and len(shape := header.array.shape) > 2:
        from nibabel import orientations

        theirs, ours = own.nifti.get_best_affine(), image.nifti.get_best_affine()
        turn = orientations.ornt_transform(*map(orientations.io_orientation, (theirs, ours)))
        # Masks are often saved with a made-up affine, so one is trusted only if it lands on the image's grid.
        lands = np.allclose(theirs @ orientations.inv_ornt_aff(turn, shape), ours, atol=0.1 * min(image.size or [1]))
        if lands and not np.allclose(theirs, ours, atol=1e-3):
            shape = (*(shape[axis] for axis in np.argsort(turn[:, 0])), *shape[3:])
            header.array, header.windowed = Whole(partial(_turned, header.array, turn), shape, header.array.dtype), None


def _mask_header(path: Path) -> Header:
    header = read_header(path, indices=True)
    if (palette := header.palette) is not None:
        # Black and white, or transparency, that an editor packed into a palette; not a table for showing values.
        grey, inverted = not np.ptp(palette[:, :3], axis=1).any(), np.array_equal(palette[:, 0], np.arange(256)[::-1])
        if (grey and palette[:, 0].any() and not inverted) or not palette[:, 3].all():
            return read_header(path)
    return header


def open_partner(path: Path, image: Opened, role: str, memory: int | None = None) -> Opened:
    """Its axes are read to fit the image."""
    try:
        header, target = _mask_header(path) if role == "mask" else read_header(path, indices=True), image.scene
        if role in ("mask", "truth"):
            _sharpen(header)
        _align(header, image.geometry, target.extent)
        scene = Scene(header.array, header.axes, alpha=header.alpha) if header.axes else None
        if scene is None or scene.extent != target.extent or scene.frames not in (1, target.frames):
            flipped = -1 if header.geometry.nifti else 1
            axes = partner_axes(header.array.shape[::flipped], target)[::flipped]
            scene = Scene(header.array, axes, alpha=header.alpha and "C" in axes)
        target.check_partner(scene, role)
        scene = replace(scene, nodata=header.nodata, alpha=scene.alpha and role != "score map")
        return Opened(scene, header, fit_in_memory(path, header, scene, memory))
    except SegtoolError as error:
        raise SegtoolError(f"{path}: {error}") from None


def open_label_map(path: Path, axes: str | None = None, pages_for: Opened | None = None) -> Opened:
    """A map of indices or colours. Unexplained planes are depth, unless they are pages of annotations for a picture."""
    header = read_header(path, indices=True)
    _sharpen(header)
    shape = header.array.shape
    named = header.axes or ("YXC" if shape[2:] in ((1,), (3,)) else ("T" * len(shape) + "ZYX")[-len(shape) :])
    named = overridden(axes, header) if axes else named
    if pages_for:
        _align(header, pages_for.geometry, pages_for.scene.extent)
        named = named if header.colour or named == "YXC" else named.replace("Z", "T").replace("C", "T")
    scene = Scene(header.array, named, nodata=header.nodata, alpha=header.alpha and "C" in named)
    return Opened(scene, header, fit_in_memory(path, header, scene, None))
