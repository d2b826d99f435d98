"""Opening the rasters that go with an image: masks, labels, scores and truth."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scene, partner_axes
from segtool.image.tiles import Window
from segtool.io.formats import read_header
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Computed, Whole, everything
from segtool.io.palettes import in_colour
from segtool.io.read import Opened, fit_in_memory, overridden

WHOLE_NUMBERS = ("mask", "truth", "label image")


class Stack(NamedTuple):
    """A partner in several files: one for each band, or for each slice or frame that has one."""

    files: tuple[Path | None, ...]
    axis: str


def _two_levels(array: Any) -> np.ndarray:
    pixels = everything(array)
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

    return apply_orientation(everything(array), turn)


def _turn(header: Header, image: Geometry) -> None:
    """A NIfTI may cover the image's voxels in another order."""
    if header.geometry.nifti and image.nifti and len(shape := header.array.shape) > 2:
        from nibabel import orientations

        theirs, ours = header.geometry.nifti.get_best_affine(), image.nifti.get_best_affine()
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
            return in_colour(read_header(path))
    return header


def _scene(header: Header, axes: str, windowed: bool = False) -> Scene:
    scene = Scene((windowed and header.windowed) or header.array, axes, nodata=header.nodata)
    scene.alpha = header.alpha and "C" in axes
    if header.mask is not None and header.mask.shape == scene.extent[1:] and scene.extent[0] == 1:
        scene.masks.append(Scene(header.mask, "YX"))
    return scene


def _computed(header: Header, array: Computed, **changed: Any) -> Header:
    """The same file, seen through `array`."""
    windowed = array if header.windowed else None
    return replace(header, array=array.whole(), axes=array.axes, windowed=windowed, **changed)


def _scaled(scene: Scene, whole_numbers: bool, window: Window) -> np.ndarray:
    """A writer that scales to fit 16 bits leaves whole numbers up to half a step off."""
    values, valid = scene.read(window)
    if whole_numbers and scene.scaling:
        nearest = np.rint(values)
        values = np.where(
            np.abs(values - nearest) <= min(0.6 * max(map(abs, scene.scaling.gain)), 0.25), nearest, values
        )
    return np.where(valid, values, np.nan).astype(np.float32)


def _in_units(header: Header, axes: str, whole_numbers: bool) -> Header:
    if not header.scaling:
        return replace(header, axes=axes)
    scene = replace(_scene(header, axes, windowed=True), scaling=header.scaling)
    array = Computed(partial(_scaled, scene, whole_numbers), scene.grid, scene.bands, np.dtype("f4"), [scene])
    return _computed(header, array, scaling=None, nodata=(), alpha=False)


def _by_place(header: Header, image: Opened) -> Header:
    """On the image's grid, if both are georeferenced."""
    if header.geometry.transform is None or image.geometry.transform is None or not header.axes:
        return header
    from segtool.io.place import placed, same_grid

    own = _scene(header, header.axes, windowed=True)
    if same_grid(header.geometry, own.extent, image.geometry, image.scene.extent):
        return header
    values, covered = placed(own, header.geometry, image.geometry, image.scene.extent)
    return _computed(header, values, mask=covered, geometry=image.geometry)


def _axes(header: Header, image: Opened, role: str) -> str:
    """Its own if they fit the image, and otherwise whichever do."""
    target, shape = image.scene, header.array.shape
    if shape == target.array.shape and header.axes == image.header.axes:
        return target.axes
    if header.axes:
        own = Scene(header.array, header.axes)
        frames_as_bands = role in WHOLE_NUMBERS and own.bands == target.frames > 1 and not header.colour
        if own.extent == target.extent and own.frames in (1, target.frames) and not frames_as_bands:
            return header.axes
    flipped = -1 if header.geometry.nifti and not image.geometry.nifti else 1
    return partner_axes(shape[::flipped], target)[::flipped]


def _opened(path: Path, header: Header, memory: int | None) -> Opened:
    scene = _scene(header, header.axes or "")
    return Opened(scene, header, fit_in_memory(path, header, scene, memory))


def naming(path: Path, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except SegtoolError as error:
        raise type(error)(f"{path}: {error}") from None


def _stacked(stack: Stack, read: Callable[[Path], Header]) -> Header:
    from segtool.io.stack import stacked

    found = {file: read(file) for file in stack.files if file}
    first = next(iter(found.values()))
    if any(not np.array_equal(header.palette, first.palette) for header in found.values()):  # type: ignore[arg-type]
        found = {file: in_colour(read_header(file)) for file in found}
        first = next(iter(found.values()))
    blank = replace(
        first,
        array=Whole(partial(np.zeros, first.array.shape, first.array.dtype), first.array.shape, first.array.dtype),
        windowed=None,
    )
    header = stacked(
        [found[file] if file else blank for file in stack.files], stack.axis, [str(f) for f in stack.files]
    )
    return replace(header, palette=first.palette)


def _planes_given(given: np.ndarray, axis: str, window: Window) -> np.ndarray:
    planes = given[window.slices[0], None, None] if axis == "Z" else given[window.frame]
    return np.broadcast_to(planes, (1, *window.shape))


def _open_partner(
    path: Path, image: Opened, role: str, memory: int | None, stored: bool, stack: Stack | None
) -> Opened:
    read = _mask_header if role == "mask" and not stored else partial(read_header, indices=True)
    header = _stacked(stack, read) if stack else read(path)
    if header.series > 1 and header.series == image.header.series:
        header = read_header(path, indices=True, series=image.part.series)
    if role in ("mask", "truth"):
        _sharpen(header)
    _turn(header, image.geometry)
    header = _by_place(header, image)
    header.alpha &= role in WHOLE_NUMBERS
    partner = _opened(path, _in_units(header, _axes(header, image, role), role in WHOLE_NUMBERS), memory)
    image.scene.check_partner(partner.scene, role)
    if stack and None in stack.files:
        given = np.array([file is not None for file in stack.files])
        covered = Computed(partial(_planes_given, given, stack.axis), partner.scene.grid, 1, np.dtype(bool))
        partner.scene.masks.append(Scene(covered, covered.axes))
    return partner


def open_partner(
    path: Path, image: Opened, role: str, memory: int | None = None, stored: bool = False, stack: Stack | None = None
) -> Opened:
    """On the image's grid. With `stored`, a mask's palette is not looked at."""
    return naming(path, partial(_open_partner, path, image, role, memory, stored, stack))


def open_label_map(path: Path, axes: str | None = None, pages_for: Opened | None = None) -> Opened:
    """A map of indices or colours. Unexplained planes are depth, unless they are pages of annotations for a picture."""
    header = read_header(path, indices=True)
    _sharpen(header)
    if pages_for:
        _turn(header, pages_for.geometry)
        header = _by_place(header, pages_for)
    shape = header.array.shape
    named = header.axes or ("YXC" if shape[2:] in ((1,), (3,)) else ("T" * len(shape) + "ZYX")[-len(shape) :])
    named = overridden(axes, header) if axes else named
    if pages_for and not header.colour and named != "YXC":
        named = named.replace("Z", "T").replace("C", "T")
    return _opened(path, _in_units(header, named, True), None)
