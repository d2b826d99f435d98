"""Arrays given from Python, as scenes."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from segtool.errors import SegtoolError, UsageError
from segtool.image.annotations import Annotations, label_frame
from segtool.image.scene import Scene, guess_axes, partner_axes
from segtool.image.strokes import read_annotations
from segtool.io.bands import Expected, chosen_bands, usable
from segtool.io.header import named_axes
from segtool.io.masks import interpreted
from segtool.settings import Settings


def _refuse_path(array: Any, role: str) -> None:
    if isinstance(array, str | os.PathLike):
        raise UsageError(f"from Python the {role} is an array, not a path; read the file first")


def partner_of(array: Any, scene: Scene, role: str) -> Scene:
    _refuse_path(array, role)
    array = np.ma.filled(array.astype(float), np.nan) if np.ma.is_masked(array) else np.asarray(array)
    axes = partner_axes(array.shape, scene)
    partner = Scene(array, axes, alpha=role == "label image" and axes[-1] == "C" and array.shape[-1] in (2, 4))
    scene.check_partner(partner, role)
    return partner


def _band_names(image: Any, scene: Scene) -> tuple[str, ...]:
    """An xarray's, from the coordinate along its bands."""
    dims = getattr(image, "dims", ())
    if not dims or scene.axes.count("C") != 1 or (band := dims[scene.axes.index("C")]) not in image.coords:
        return ()
    return usable([name for name in image.coords[band].values.tolist() if isinstance(name, str)], scene.bands)


def scene_of(image: Any, settings: Settings, mask: Any, expected: Expected | None = None) -> Scene:
    _refuse_path(image, "image")
    if settings.stack or settings.label_field:
        raise UsageError("stack and label_field are for files; from Python give one array, and its axes")
    array = np.asarray(image)
    axes = settings.axes or named_axes(getattr(image, "dims", ())) or guess_axes(array.shape)
    nodata = () if settings.nodata is None else (settings.nodata,)
    scene = Scene(array, axes, tuple(settings.spacing or (1.0, 1.0, 1.0)), nodata)
    scene.band_names = _band_names(image, scene)
    if mask is not None:
        scene.masks.append(interpreted(partner_of(mask, scene, "mask"), settings))
    if np.ma.is_masked(image):
        hidden = (
            np.ma.getmaskarray(image).any(axis=scene.axes.index("C"), keepdims=True)
            if "C" in scene.axes
            else image.mask
        )
        scene.masks.append(Scene(~hidden, scene.axes))
    return chosen_bands(scene, settings.bands, expected or Expected(), [])


def one_each(partners: Any, count: int, name: str) -> list[Any]:
    if not isinstance(partners, list | tuple):
        return list(partners) if np.ndim(partners) > 2 and len(partners) == count else [partners] * count
    if len(partners) != count:
        raise UsageError(f"{name} has {len(partners)} entries for {count} images; give one for each")
    return list(partners)


def scenes_of(given: Iterable[Any], settings: Settings, expected: Expected | None = None) -> list[Scene]:
    if isinstance(given, np.ndarray) and (given.ndim < 3 or (given.ndim == 3 and given.shape[2] <= 4)):
        raise UsageError(f"an array of shape {given.shape} is one image; give a list of images")
    images = list(given)
    scenes: list[Scene] = []
    for image, mask in zip(images, one_each(settings.mask, len(images), "mask"), strict=True):
        scenes.append(scene_of(image, settings, mask, expected))
        expected = expected if expected and expected.band_names else Expected(scenes[-1].band_names)
    if not scenes:
        raise UsageError("there are no images; give at least one")
    for number, scene in enumerate(scenes):
        if scene.bands != scenes[0].bands:
            raise SegtoolError(
                f"image {number} has {scene.bands} band(s) but image 0 has {scenes[0].bands}; they must agree"
            )
    return scenes


def annotations_of(labels: Any, scene: Scene, settings: Settings) -> Annotations:
    partner = partner_of(labels, scene, "label image")
    frame = label_frame(partner, scene, settings.label_frame)
    return read_annotations(partner, image=scene, frame=frame, kind=settings.label_kind)
