"""Several images as the bands, slices or frames of one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scaling, Scene, guess_axes
from segtool.image.tiles import Window
from segtool.io.bands import Expected, chosen_bands, usable
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Chunked, Computed, Whole

SAME_SHAPE = 0.02  # how far the proportions of a coarser band may differ, where nothing says where it lies


def _scene(header: Header, role: str) -> Scene:
    array = header.windowed or header.array
    scene = Scene(array, header.axes or guess_axes(array.shape), nodata=header.nodata, scaling=header.scaling)
    scene.masks += [] if header.mask is None else [Scene(header.mask, "YX")]
    scene.alpha = header.alpha and header.format == "PNG" and role == "C"  # in other stacks it stays the last band
    scene.band_names = usable(header.band_names, scene.bands)
    return scene


def _on_grid(scene: Scene, own: Geometry, finest: Scene, target: Geometry, role: str) -> Scene:
    if own.transform is None or target.transform is None:
        if scene.extent[1:] == finest.extent[1:]:
            return scene
        down, across = np.divide(finest.extent[1:], scene.extent[1:])
        if role != "C" or not math.isclose(down, across, rel_tol=SAME_SHAPE) or down < 1.5:
            finest.check_partner(scene, "file")
        own = Geometry(transform=np.array([[across, 0, 0], [0, -down, 0]]))
        target = Geometry(transform=np.array([[1.0, 0, 0], [0, -1, 0]]))
    from segtool.io.place import placed, same_grid

    if same_grid(own, scene.extent, target, finest.extent):
        return scene
    values, covered = placed(scene, own, target, finest.extent)
    return replace(scene, array=values, axes=values.axes, masks=[Scene(covered, covered.axes)])


def _values(member: Scene, alike: bool, window: Window) -> np.ndarray:
    if alike:
        return member.stored(window)
    patch = member.read(window)
    return np.where(patch.valid, patch.values, np.float32("nan"))


def _read(members: Sequence[Scene], role: str, alike: bool, dtype: np.dtype, keep: bool, window: Window) -> np.ndarray:
    if role == "T":
        parts = [(members[window.frame], window._replace(frame=0))]
    elif role == "Z":
        flat = Window(window.frame, (0, *window.start[1:]), (1, *window.stop[1:]))
        parts = [(member, flat) for member in members[window.slices[0]]]
    else:
        parts = [(member, window) for member in members]
    planes = []
    for member, part in parts:
        planes.append(_values(member, alike, part))
        if not keep:
            member.release()
    return np.concatenate(planes, axis=int(role == "Z"), dtype=dtype)


def _member_at(array: Computed, role: str, place: tuple[int, ...]) -> np.ndarray:
    return array[
        tuple(slice(at, at + 1) if axis == role else slice(None) for axis, at in zip(array.axes, place, strict=True))
    ]


def _check(scene: Scene, own: Geometry, model: Scene, usual: Geometry, role: str) -> None:
    lengths = [dict(zip("TZC", (*each.grid[:2], each.bands), strict=True)) for each in (scene, model)]
    if any(n != (lengths[1][axis] if axis != role else n if axis == "C" else 1) for axis, n in lengths[0].items()):
        raise SegtoolError("its bands, slices or frames do not go with the others'; move it out of the stack")
    if own.nifti and usual.nifti and role != "Z":
        affines = own.nifti.get_best_affine(), usual.nifti.get_best_affine()
        if not np.allclose(*affines, atol=0.1 * min(usual.size or [1])):
            raise SegtoolError("its voxels lie elsewhere than the others'; register and resample it first")


def _members(headers: Sequence[Header], role: str, labels: Sequence[str]) -> tuple[list[Scene], Header]:
    """On the finest one's grid, and that one."""
    scenes = [_scene(header, role) for header in headers]
    if role != "C":
        best = 0
    elif all(header.geometry.transform is not None for header in headers):
        best = int(np.argmin([abs(header.geometry.affine.determinant) for header in headers]))
    else:
        best = int(np.argmax([scene.pixels for scene in scenes]))
    model, usual = scenes[best], headers[best].geometry
    for place, (scene, header) in enumerate(zip(scenes, headers, strict=True)):
        try:
            _check(scene, header.geometry, model, usual, role)
            scene = _on_grid(scene, header.geometry, model, usual, role)
            shuffled = role != "C" and sorted(scene.band_names) == sorted(model.band_names)
            scenes[place] = chosen_bands(scene, None, Expected(model.band_names), []) if shuffled else scene
        except SegtoolError as error:
            raise SegtoolError(f"{labels[place]} of the stack: {error}") from None
    return scenes, headers[best]


def _band_names(members: Sequence[Scene], labels: Sequence[str]) -> Iterator[str]:
    """A band goes by its file's token, since descriptions within such files are often all the same."""
    for member, label in zip(members, labels, strict=True):
        if member.bands == 1:
            yield label
        else:
            yield from member.band_names or (f"{label}.{band + 1}" for band in range(member.bands))


def _joined_scaling(members: Sequence[Scene]) -> Scaling | None:
    each = [(member.scaling or Scaling((1,), (0,))).pick(range(member.bands)) for member in members]
    return Scaling.of([gain for own in each for gain in own.gain], [offset for own in each for offset in own.offset])


def _are_alike(members: Sequence[Scene], role: str) -> bool:
    """Whether their stored values can be joined as they are."""
    if any(member.masks or member.alpha or member.picked for member in members):
        return False
    return len({(member.nodata, role == "C" or member.scaling) for member in members}) == 1


def stacked(headers: Sequence[Header], role: str, labels: Sequence[str]) -> Header:
    """Along C, Z or T. Members that differ in nodata, masks or units are joined as floats, with NaN for what is out."""
    if len(headers) == 1:
        return headers[0]
    members, first = _members(headers, role, labels)
    alike = _are_alike(members, role)
    dtype = np.result_type(*(member.array.dtype for member in members), *[np.float32] * (not alike))
    bands = sum(member.bands for member in members) if role == "C" else members[0].bands
    grid = tuple(len(members) if axis == role else n for axis, n in zip("TZYX", members[0].grid, strict=True))
    order = "XYZTC" if first.geometry.nifti else "TCZYX"
    joined = Computed(partial(_read, members, role, alike, dtype, False), grid, bands, dtype, members, order)
    header = Header(first.format, joined.whole(), joined.axes, geometry=first.geometry, lossy=first.lossy)
    header.files = tuple(file for each in headers for file in each.files)
    header.notes = list(dict.fromkeys(note for each in headers for note in each.notes))
    if role == "C":
        header.band_names = tuple(_band_names(members, labels))
    else:
        header.band_names, header.colour, header.alpha = first.band_names, first.colour, first.alpha
    if alike:
        header.nodata, header.scaling = members[0].nodata, _joined_scaling(members) if role == "C" else first.scaling
    if not any(isinstance(member.array, Whole) for member in members):
        header.windowed = replace(joined, read=partial(_read, members, role, alike, dtype, True))
    elif role != "C":
        chunk = tuple(1 if axis == role else n for axis, n in zip(joined.axes, joined.shape, strict=True))
        header.windowed = Chunked(partial(_member_at, joined, role), joined.shape, dtype, chunk)
    return header
