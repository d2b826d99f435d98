"""HDF5, as ilastik and Fiji export it, through h5py. Each dataset that could be an image is a series."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scaling
from segtool.io import names
from segtool.io.header import Geometry, Header, named_axes
from segtool.io.lazy import Whole, everything, guarded
from segtool.io.units import sized

SMALLEST_SIDE = 5  # a narrower dataset is a table


@dataclass
class Dataset:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def _read(self, index: tuple[slice, ...]) -> np.ndarray:
        with h5py.File(self.path, "r", locking=False) as file:
            return file[self.name][index]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return guarded(self._read, index)


def _images(file: Any) -> list[Any]:
    found: list[Any] = []
    file.visititems(lambda _, item: found.append(item))
    arrays = (item for item in found if isinstance(item, h5py.Dataset) and item.dtype.kind in "buif")
    images = (item for item in arrays if item.ndim > 1 and sorted(item.shape)[-2] >= SMALLEST_SIDE)
    return sorted(images, key=lambda item: names.natural(item.name))


def _geometry(attributes: Any, tags: list[dict[str, Any]]) -> Geometry:
    if "element_size_um" in attributes:
        return sized(
            {axis: (size, "µm") for axis, size in zip("XYZ", attributes["element_size_um"][::-1], strict=False)}
        )
    units = json.loads(attributes.get("axis_units", "{}"))
    return sized({tag["key"].upper(): (tag.get("resolution", 0), units.get(tag["key"]) or "pixel") for tag in tags})


def read_header(path: Path, indices: bool, series: int) -> Header:
    with h5py.File(path, "r", locking=False) as file:
        if not (images := _images(file)):
            raise SegtoolError("it holds no image; check the file")
        image, said = images[series], images[series].attrs
        tags = json.loads(said["axistags"])["axes"] if "axistags" in said else []
        axes = named_axes([tag["key"] for tag in tags] or [dimension.label for dimension in image.dims])
        array = Dataset(path, image.name, image.shape, image.dtype)
        header = Header("HDF5", Whole(partial(everything, array), array.shape, array.dtype), axes, array)
        header.series, header.geometry = len(images), _geometry(said, tags)
        header.scaling = Scaling.of(np.ravel(said.get("scale_factor", 1))[:1], np.ravel(said.get("add_offset", 0))[:1])
        header.nodata = tuple(float(fill) for fill in np.ravel(said.get("_FillValue", ())) if np.isfinite(fill))
        header.notes += [f"its dataset {image.name}"] * (len(images) > 1)
    return header
