"""The Python functions. They take arrays, and the config's names as keywords."""

import os
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from segtool.errors import SegtoolError, UsageError
from segtool.marks import Marks, read_marks
from segtool.methods import wavelet_em as wavelet
from segtool.models.model import Model
from segtool.result import Result, Results, collect
from segtool.scene import Scene, guess_axes, partner_axes
from segtool.settings import DP, HDP, TRAIN, WAVELET, Settings, resolve
from segtool.workers import Progress, Workers, usable_cores

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
_thread_pools = cache(ThreadpoolController)


def _with_serial_blas(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """`jobs` is the whole budget, and sums come out the same only if BLAS splits them the same way."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with _thread_pools().limit(limits=1):
            return function(*args, **kwargs)

    return limited


def _refuse_path(array: Any, role: str) -> None:
    if isinstance(array, str | os.PathLike):
        raise UsageError(f"from Python the {role} is an array, not a path; read the file first")


def _partner(array: Any, scene: Scene, role: str) -> Scene:
    _refuse_path(array, role)
    array = np.ma.filled(array.astype(float), np.nan) if np.ma.is_masked(array) else np.asarray(array)
    axes = partner_axes(array.shape, scene)
    partner = Scene(array, axes, alpha=role == "label image" and axes[-1] == "C" and array.shape[-1] in (2, 4))
    scene.check_partner(partner, role)
    return partner


def _scene(image: Any, settings: Settings, mask: Any) -> Scene:
    _refuse_path(image, "image")
    array = np.asarray(image)
    nodata = () if settings.nodata is None else (settings.nodata,)
    scene = Scene(array, settings.axes or guess_axes(array.shape), settings.spacing or (1.0, 1.0, 1.0), nodata)
    if mask is not None:
        scene.masks.append(_partner(mask, scene, "mask"))
    if np.ma.is_masked(image):
        hidden = (
            np.ma.getmaskarray(image).any(axis=scene.axes.index("C"), keepdims=True)
            if "C" in scene.axes
            else image.mask
        )
        scene.masks.append(Scene(~hidden, scene.axes))
    return scene


def _each(partners: Any, count: int, name: str) -> list[Any]:
    if not isinstance(partners, list | tuple):
        return list(partners) if np.ndim(partners) > 2 and len(partners) == count else [partners] * count
    if len(partners) != count:
        raise UsageError(f"{name} has {len(partners)} entries for {count} images; give one for each")
    return list(partners)


def _scenes(given: Iterable[Any], settings: Settings) -> list[Scene]:
    if isinstance(given, np.ndarray) and (given.ndim < 3 or (given.ndim == 3 and given.shape[2] <= 4)):
        raise UsageError(f"an array of shape {given.shape} is one image; give a list of images")
    images = list(given)
    scenes = [
        _scene(image, settings, mask)
        for image, mask in zip(images, _each(settings.mask, len(images), "mask"), strict=True)
    ]
    if not scenes:
        raise UsageError("there are no images; give at least one")
    for number, scene in enumerate(scenes):
        if scene.bands != scenes[0].bands:
            raise SegtoolError(
                f"image {number} has {scene.bands} band(s) but image 0 has {scenes[0].bands}; they must agree"
            )
    return scenes


def _marks(labels: Any, scene: Scene) -> Marks:
    return read_marks(_partner(labels, scene, "label image"))


def _checked_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise UsageError(f"a {type(model).__name__} is not a model; give a result's `model`, or what train returns")
    return model


def _model(settings: Settings) -> Model | None:
    if isinstance(settings.model, Path):
        return load_model(settings.model)
    return None if settings.model is None else _checked_model(settings.model)


def _workers(settings: Settings, progress: Progress | None) -> Workers:
    return Workers(settings.jobs or usable_cores(), progress=progress)


@_with_serial_blas
def wavelet_em(image: Any, *, progress: Progress | None = None, **options: Any) -> Result:
    """Segment one image under the wavelet prior. `labels`, `scores` and `mask` are arrays; `model` may be a path."""
    settings = resolve(WAVELET, options)
    scene, workers = _scene(image, settings, settings.mask), _workers(settings, progress)
    marks = None if settings.labels is None else _marks(settings.labels, scene)
    scores = None if settings.scores is None else _partner(settings.scores, scene, "score map")
    return collect(wavelet.prepare(scene, settings, workers, marks, scores, _model(settings)), workers)


@_with_serial_blas
def dp_mrf(image: Any, *, progress: Progress | None = None, **options: Any) -> Result:
    """Segment one image, and find its number of classes."""
    from segtool.methods import dirichlet

    settings = resolve(DP, options)
    workers = _workers(settings, progress)
    return collect(dirichlet.prepare(_scene(image, settings, settings.mask), settings, workers), workers)


@_with_serial_blas
def hdp(images: Iterable[Any], *, progress: Progress | None = None, **options: Any) -> Results:
    """Segment images with shared classes; one result for each. `groups` lists each image's category."""
    from segtool.methods import dirichlet

    settings = resolve(HDP, options)
    scenes, workers, model = _scenes(images, settings), _workers(settings, progress), _model(settings)
    if settings.groups != "image" and not isinstance(settings.groups, tuple):
        raise UsageError("from Python, groups is 'image' or a list with each image's category")
    names = range(len(scenes)) if settings.groups == "image" else _each(settings.groups, len(scenes), "groups")
    if model:
        return Results(collect(dirichlet.applied(scene, model, settings), workers) for scene in scenes)
    digests = [scene.digest() for scene in scenes]
    order, groups = dirichlet.canonical_order(digests, list(names))
    fitted = dirichlet.segment_jointly([scenes[i] for i in order], groups, settings, workers)
    if settings.save_model and fitted[0].model:
        save_model(settings.save_model, fitted[0].model)
    return Results(collect(fitted[place], workers) for place in np.argsort(order))


@_with_serial_blas
def train(images: Iterable[Any], *, progress: Progress | None = None, **options: Any) -> Model:
    """Fit one set of classes to several images, from `labels` (an array for each) or `classes`."""
    settings = resolve(TRAIN, options)
    scenes = _scenes(images, settings)
    marks = [] if settings.labels is None else list(map(_marks, _each(settings.labels, len(scenes), "labels"), scenes))
    return wavelet.train(scenes, marks, settings, _workers(settings, progress), ask=True).model


def save_model(path: str | os.PathLike[str], model: Model) -> None:
    from segtool.io import modelfile

    modelfile.save_model(Path(path), _checked_model(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    from segtool.io import modelfile

    return modelfile.load_model(Path(path))
