"""The Python functions. They take arrays, and the config's names as keywords."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController

from segtool.errors import UsageError
from segtool.io.bands import Expected
from segtool.io.memory import annotations_of, one_each, partner_of, scene_of, scenes_of
from segtool.methods.result import Result, Results, collect
from segtool.models.model import Model
from segtool.runtime.workers import Progress, Workers, usable_cores
from segtool.settings import (
    DP,
    HDP,
    TRAIN,
    WAVELET,
    DpSettings,
    HdpSettings,
    Settings,
    TrainSettings,
    WaveletSettings,
    resolve,
)

MAPS = {"scores": "score map", "priors": "atlas"}
_thread_pools = cache(ThreadpoolController)


class Method[**Keywords, Returned](Protocol):
    def __call__(
        self, image: Any, progress: Progress | None = None, *args: Keywords.args, **options: Keywords.kwargs
    ) -> Returned: ...


def _taking[**Keywords, Returned](
    settings: Callable[Keywords, object],
) -> Callable[[Callable[..., Returned]], Method[Keywords, Returned]]:
    """Show the fields of `settings` as a function's keywords, to type checkers, editors and `help`."""

    def decorate(function: Callable[..., Returned]) -> Any:
        @wraps(function)
        def limited(*args: Any, **options: Any) -> Returned:
            # `jobs` is the whole budget, and sums come out the same only if BLAS splits them the same way.
            with _thread_pools().limit(limits=1):
                return function(*args, **options)

        own = inspect.signature(function)
        parameters = [*list(own.parameters.values())[:-1], *inspect.signature(settings).parameters.values()]
        limited.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        return limited

    return decorate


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


@_taking(WaveletSettings)
def wavelet_em(image: Any, progress: Progress | None = None, **options: Any) -> Result:
    """Segment one image under the wavelet prior. `labels`, `scores` and `mask` are arrays; `model` may be a path."""
    from segtool.methods.wavelet_em import segment

    settings = resolve(WAVELET, options)
    model, workers = _model(settings), _workers(settings, progress)
    scene = scene_of(image, settings, settings.mask, Expected.of(model))
    annotations = None if settings.labels is None else annotations_of(settings.labels, scene, settings)
    given = {key: array for key in MAPS if (array := getattr(settings, key)) is not None}
    maps: dict[str, Any] = {key: partner_of(array, scene, MAPS[key]) for key, array in given.items()}
    result = collect(segment(scene, settings, workers, annotations, model=model, **maps), workers, settings)
    result.report["notes"] = [*(annotations.notes if annotations else ()), *result.report["notes"]]
    return result


@_taking(DpSettings)
def dp_mrf(image: Any, progress: Progress | None = None, **options: Any) -> Result:
    """Segment one image, and find its number of classes."""
    from segtool.methods.dp_mrf import segment

    settings = resolve(DP, options)
    workers = _workers(settings, progress)
    return collect(segment(scene_of(image, settings, settings.mask), settings, workers), workers, settings)


@_taking(HdpSettings)
def hdp(images: Iterable[Any], progress: Progress | None = None, **options: Any) -> Results:
    """Segment images with shared classes; one result for each. `groups` lists each image's category."""
    from segtool.methods.hdp import segment

    settings = resolve(HDP, options)
    model, workers = _model(settings), _workers(settings, progress)
    scenes = scenes_of(images, settings, Expected.of(model))
    if settings.groups != "image" and not isinstance(settings.groups, tuple):
        raise UsageError("from Python, groups is 'image' or a list with each image's category")
    names = range(len(scenes)) if settings.groups == "image" else one_each(settings.groups, len(scenes), "groups")
    fitted = segment(scenes, [scene.digest() for scene in scenes], names, settings, workers, model)
    if settings.save_model and fitted[0].model:
        save_model(settings.save_model, fitted[0].model)
    return Results(collect(each, workers, settings) for each in fitted)


@_taking(TrainSettings)
def train(images: Iterable[Any], progress: Progress | None = None, **options: Any) -> Model:
    """Fit one set of classes to several images, from `labels` (for each an array, or None) or `classes`."""
    from segtool.methods.train import train

    settings = resolve(TRAIN, options)
    scenes = scenes_of(images, settings)
    annotations = []
    if settings.labels is not None:
        pairs = zip(scenes, one_each(settings.labels, len(scenes), "labels"), strict=True)
        labelled = [(scene, labels) for scene, labels in pairs if labels is not None]
        if not labelled:
            raise UsageError("no image has labels; give an array for at least one")
        scenes, annotations = (
            [scene for scene, _ in labelled],
            [annotations_of(labels, scene, settings) for scene, labels in labelled],
        )
    for note in dict.fromkeys(note for each in annotations for note in each.notes):
        warnings.warn(note, stacklevel=3)
    return train(scenes, annotations, settings, _workers(settings, progress), ask=True).model


def save_model(path: str | os.PathLike[str], model: Model) -> None:
    from segtool.io import modelfile

    modelfile.save_model(Path(path), _checked_model(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    from segtool.io import modelfile

    return modelfile.load_model(Path(path))
