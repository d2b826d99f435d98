"""From a fitted method to its result, block by block."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.fitting.labeller import Labeller
from segtool.image.classes import Class
from segtool.image.display import shown_bands
from segtool.image.moments import Moments
from segtool.image.scene import Scene
from segtool.image.tiles import BlockPlan, Window, plan_blocks
from segtool.models.model import Model
from segtool.objects.ruler import Ruler
from segtool.runtime.workers import Workers
from segtool.settings import Settings


class Block(NamedTuple):
    window: Window
    labels: np.ndarray  # ids
    probabilities: np.ndarray | None
    view: np.ndarray | None  # up to three bands, for the overlay
    present: np.ndarray | None  # the indices of the classes that have pixels here
    moments: Moments | None  # of those
    expected_errors: float  # the summed chance of a wrong label
    converged: bool


class Wanted(NamedTuple):
    probabilities: bool = True
    statistics: bool = True
    view: bool = False


@dataclass
class Segmentation:
    """A method fitted to a scene. Nothing is labelled until `blocks` is read."""

    scene: Scene
    classes: list[Class]
    labeller: Labeller
    details: dict[str, Any] = field(default_factory=dict)
    model: Model | None = None
    given: bool = False  # the classes' means and covariances are the user's, and are reported as they are

    @property
    def ids(self) -> np.ndarray:
        ids = [entry.id for entry in self.classes]
        return np.array(ids, np.uint8 if max(ids) < 256 else np.uint16)

    @property
    def discovered(self) -> bool:
        """Whether the classes were found, here or when their model was trained, rather than given."""
        supervised = self.details["mode"] in ("supervised", "semi-supervised")
        return not supervised or bool(self.model and self.model.discovered)

    @cached_property
    def block(self) -> BlockPlan:
        features = self.model.features.dimensions if self.model else 0
        return plan_blocks(self.scene.extent, self.scene.bands, len(self.classes), features, self.labeller.halo)

    def blocks(self, wanted: Wanted, workers: Workers) -> Iterator[Block]:
        return workers.map(partial(self._block, wanted), self.scene.blocks(self.block.shape))

    def _block(self, wanted: Wanted, window: Window) -> Block:
        outer = window.grown(self.labeller.halo, self.scene.extent)
        patch, inner = self.scene.read(outer), window.within(outer).slices
        values, valid, count = patch.values[:, *inner], patch.valid[inner], len(self.classes)
        soft = wanted.probabilities or wanted.statistics
        if valid.any():
            indices, shares, converged = self.labeller.solve(patch, outer, window, soft)
        else:
            indices, shares, converged = (
                np.zeros(valid.shape, np.uint16),
                np.zeros((count, *valid.shape), np.float32),
                True,
            )
        labels, present, moments, expected_errors = self.ids.take(indices), None, None, 0.0
        if not valid.all():
            labels, indices = labels * valid, np.where(valid, indices, count)
            shares = None if shares is None else shares * valid
        if shares is not None and soft:
            expected_errors = float(np.count_nonzero(valid) - shares.max(axis=0).sum(dtype=float))
            if not np.isfinite(expected_errors):
                raise SegtoolError("the fit failed numerically; check the image for extreme values, or give --nodata")
        if wanted.statistics:
            present, moments = _moments(values, indices.ravel(), count)
        view = values[shown_bands(len(values))] if wanted.view else None
        shares = shares if wanted.probabilities else None
        return Block(window, labels, shares, view, present, moments, expected_errors, converged)


def _moments(values: np.ndarray, indices: np.ndarray, count: int) -> tuple[np.ndarray, Moments]:
    """Only of the classes present: with many bands, the matrices of all classes would outweigh a block's pixels."""
    present = np.arange(count)
    if count * len(values) ** 2 > len(indices):
        present = np.flatnonzero(np.bincount(indices)[:count])
        places = np.full(count + 1, len(present), np.uint16)
        places[present] = range(len(present))
        indices = places[indices]
    return present, Moments.of(values.reshape(len(values), -1), indices, len(present))


class Tally:
    """The figures of a report, gathered from blocks."""

    def __init__(self, segmentation: Segmentation, ruler: Ruler) -> None:
        self.segmentation, self.ruler, self.expected_errors, self.converged = segmentation, ruler, 0.0, True
        scene, count = segmentation.scene, len(segmentation.classes)
        self.moments = Moments.empty(count, scene.bands)
        self.pixels, self.areas = np.zeros((count, scene.frames), np.int64), np.zeros((count, scene.frames))

    def take(self, block: Block) -> None:
        self.expected_errors += block.expected_errors
        self.converged &= bool(block.converged)
        if block.moments is None:
            return
        for total, part in zip(self.moments, self.moments.pick(block.present).joined(block.moments), strict=True):
            total[block.present] = part
        frame, areas, ids = block.window.frame, self.ruler.areas(block.window), self.segmentation.ids
        self.pixels[block.present, frame] += block.moments.count.astype(np.int64)
        if isinstance(areas, np.ndarray):
            self.areas[:, frame] += np.bincount(block.labels.ravel(), areas.ravel(), int(ids.max()) + 1)[ids]
        else:
            self.areas[block.present, frame] += areas * block.moments.count

    def _sizes(self, k: int) -> dict[str, Any]:
        sizes: dict[str, Any] = {"area": float(self.areas[k].sum()) if self.ruler.is_real else None}
        if self.segmentation.scene.frames > 1:
            sizes["frame_pixels"] = self.pixels[k].tolist()
            sizes["frame_areas"] = self.areas[k].tolist() if self.ruler.is_real else None
        return sizes

    def report(self) -> dict[str, Any]:
        fitted, counts = self.segmentation, self.moments.count
        classes = [
            entry.described(int(counts[k]), None if fitted.given else self.moments.pick(k)) | self._sizes(k)
            for k, entry in enumerate(fitted.classes)
        ]
        details = {"converged": True, "stopped": "the probabilities settled"} | fitted.details
        if not self.converged:
            details |= {"converged": False, "stopped": "the solver reached its limit of passes"}
        notes = list(fitted.details.get("notes", []))
        if not counts.any():
            notes.append("every pixel is left out, so all labels are 0")
        elif not counts.all() and fitted.details.get("mode") == "unsupervised":
            notes.append(f"only {np.count_nonzero(counts)} of the {len(counts)} classes won any pixels")
        errors = max(self.expected_errors, 0) / max(counts.sum(), 1)
        left_out = fitted.scene.pixels // fitted.scene.frames - self.pixels.sum(axis=0)
        return {
            "classes": classes,
            "area_unit": self.ruler.area_unit if self.ruler.is_real else None,
            "left_out": int(left_out.sum()),
            **({"frame_left_out": left_out.tolist()} if len(left_out) > 1 else {}),
            **details,
            "uncertainty": 1 - (1 - errors) * (1 - fitted.details.get("misfit", 0)),
            "notes": notes,
        }


class Assembly:
    """A (..., t, z, y, x) array filled from blocks."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.array = np.empty(shape, dtype)

    def put(self, window: Window, part: np.ndarray) -> None:
        z, y, x = window.slices
        self.array[..., window.frame, z, y, x] = part


@dataclass
class Result:
    """What the Python functions return."""

    labels: np.ndarray  # class ids; 0 where a pixel is left out
    probabilities: np.ndarray  # float32, classes first
    classes: list[dict[str, Any]]  # as in the report, and usable as `classes=`
    report: dict[str, Any]
    model: Model | None  # usable as `model=`
    objects: np.ndarray | None = None  # under `objects=`: an id for each, from 1
    measurements: dict[str, np.ndarray] | None = None  # their table, by column
    polygons: dict[str, np.ndarray] | None = None  # under `write="polygons"`: such a table, with a shapely `geometry`


class Results(list[Result]):
    """One Result for each image of a collection."""

    @property
    def labels(self) -> list[np.ndarray]:
        return [result.labels for result in self]

    @property
    def probabilities(self) -> list[np.ndarray]:
        return [result.probabilities for result in self]

    @property
    def classes(self) -> list[dict[str, Any]]:
        """The shared classes, with their pixels in all the images."""
        assert self[0].model
        counts = np.sum([[entry["pixels"] for entry in result.classes] for result in self], axis=0)
        return [entry.described(int(count), None) for entry, count in zip(self[0].model.classes, counts, strict=True)]


def collect(segmentation: Segmentation, workers: Workers, settings: Settings | None = None) -> Result:
    scene, settings = segmentation.scene, settings or Settings()
    tally, keeper = Tally(segmentation, Ruler(2 + (scene.extent[0] > 1), scene.spacing)), None
    if settings.cuts:
        from segtool.methods.objects import Keeper

        keeper = Keeper(tally, settings, io.BytesIO)
    labels = Assembly(scene.grid, segmentation.ids.dtype)
    probabilities = Assembly((len(segmentation.classes), *scene.grid), np.float32)
    for block in segmentation.blocks(Wanted(), workers):
        assert block.probabilities is not None
        labels.put(block.window, block.labels)
        probabilities.put(block.window, block.probabilities)
        tally.take(block)
        if keeper:
            keeper.take(block)
    report = tally.report()
    shares = probabilities.array.reshape(-1, *scene.shape)
    result = Result(labels.array.reshape(scene.shape), shares, report["classes"], report, segmentation.model)
    found = keeper.find(workers) if keeper else None
    if found and settings.objects != "none":
        ids = Assembly(scene.grid, np.uint32)
        for tile, part in found.tiles():
            ids.put(tile, part)
        result.objects, result.measurements = ids.array.reshape(scene.shape), found.table
        found.describe(report)
    if found and "polygons" in settings.write:
        from segtool.objects.outlines import outlines

        batches = list(outlines(found))
        result.polygons = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return result
