"""Opening any supported file as a Scene. Pixels are read when asked for, bar a sample of a TIFF's alpha band."""

import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scene, guess_axes
from segtool.image.tiles import Window
from segtool.io import arrays, geotags, names
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Chunked, guarded
from segtool.settings import Settings

MAX_PIXELS = 2**38
MAX_COMPRESSION = 100_000  # pixels for each byte of a file that must be decoded whole
IN_MEMORY = 2**29  # a job that needs more bytes than this is streamed
WORKING_BYTES = 16  # for each pixel of a job in memory
SCAN_DPI = 1000  # a resolution below this is a setting for printers, not a measurement


@dataclass
class Opened:
    scene: Scene
    header: Header
    streamed: bool

    @property
    def geometry(self) -> Geometry:
        return self.header.geometry

    def description(self) -> dict[str, Any]:
        scene, geometry = self.scene, self.geometry
        return {
            "format": self.header.format,
            "shape": list(scene.array.shape),
            "axes": scene.axes,
            "dtype": scene.array.dtype.name,
            "bands": scene.bands,
            "alpha": scene.alpha,
            "nodata": [value for value in scene.nodata if math.isfinite(value)],
            "pixel_size": list(geometry.size[scene.extent[0] == 1 :]) if geometry.size else None,
            "unit": geometry.unit or None,
            "georeferenced": bool(geometry.geotags),
            "streamed": self.streamed,
            "notes": self.header.notes,
        }


def free_memory() -> int:
    import psutil

    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.is_file() else "max"
    return min(psutil.virtual_memory().available, int(allowed) if allowed.isdigit() else 2**62)


def _reader(path: Path) -> Callable[[Path, bool], Header]:
    if path.is_dir():
        return arrays.read_zarr
    if (extension := names.extension(path)) in (".npy", ".nii", ".nii.gz"):
        return arrays.read_npy if extension == ".npy" else arrays.read_nifti
    with path.open("rb") as file:
        is_tiff = file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    return importlib.import_module("segtool.io.tiff" if is_tiff else "segtool.io.pictures").read_header


def read_header(path: Path, indices: bool = False) -> Header:
    """With `indices`, the stored values are wanted, not the colours that they stand for."""

    def read() -> Header:
        header = _reader(path)(path, indices)
        geotags.read_sidecars(path, header)
        for mask in names.sidecars(path, "mask"):
            from segtool.io.tiff import external_mask

            header.mask = external_mask(mask)
        return header

    return guarded(read)


def fit_in_memory(path: Path, header: Header, scene: Scene, memory: int | None) -> bool:
    """Choose between the whole array and its windows, or refuse. Returns whether the job is streamed."""
    stored, size = math.prod(scene.array.shape) * scene.array.dtype.itemsize, " x ".join(map(str, scene.shape))
    squeezed = not header.windowed and scene.pixels > max(2**26, MAX_COMPRESSION * path.stat().st_size)
    if scene.pixels > MAX_PIXELS or squeezed:
        raise SegtoolError(f"its header claims {size} pixels, which is not possible; the file is damaged")
    if stored + WORKING_BYTES * scene.pixels <= min(IN_MEMORY, (memory or 2**62) // 2):
        return False
    budget, windowed = memory or free_memory(), header.windowed
    if isinstance(windowed, Chunked):
        windowed.cache_bytes = min(windowed.cache_bytes, budget // 4)
        windowed = (
            windowed
            if windowed.chunk_bytes <= windowed.cache_bytes // 16 or 2 * stored > budget > 4 * windowed.chunk_bytes
            else None
        )
    if not windowed and 2 * stored + scene.pixels > budget:
        raise SegtoolError(
            f"{size} pixels need {(2 * stored + scene.pixels) / 2**30:.2f} GiB of a budget of {budget / 2**30:.2f}, "
            "and this file cannot be read by window; save it as a tiled TIFF or raise --memory"
        )
    scene.array = windowed or scene.array
    return bool(windowed)


def overridden(axes: str, header: Header) -> str:
    """--axes, but for a plain picture in a folder of stacks, which it cannot have been meant for."""
    dimensions = len(header.array.shape)
    if header.axes and (
        (dimensions == 2 and len(axes) > 2) or (header.colour and header.axes == "YXC" and "C" not in axes)
    ):
        return header.axes
    # NIfTI stores x first, but is spoken of in the same order as the other formats.
    return axes[::-1] if header.geometry.nifti and axes.endswith("YX") else axes


def _is_opacity(scene: Scene) -> bool:
    """Whether the last band is mostly clear or of one value. GDAL and tifffile tag any fourth band as alpha."""
    corners = itertools.product(*(range(0, n, -(-n // 3)) for n in scene.extent[1:]))
    windows = (Window(0, (0, y, x), (1, y + 64, x + 64)).grown(0, scene.extent) for y, x in corners)
    values = np.concatenate([scene.stored(window)[-1].ravel() for window in windows])
    scene.release()
    counts = np.unique(values[values != 0], return_counts=True)[1]
    return bool(2 * counts.max(initial=0) >= counts.sum())


def open_image(path: Path, settings: Settings) -> Opened:
    header = read_header(path)
    geometry = header.geometry
    axes = overridden(settings.axes, header) if settings.axes else header.axes or guess_axes(header.array.shape)
    if not geometry.size and geometry.dpi and min(geometry.dpi) >= SCAN_DPI:
        geometry.size, geometry.unit = tuple(25400 / geometry.dpi[axis] for axis in (0, 1, 0)), "µm"
    if settings.spacing:
        geometry.size, geometry.unit = tuple(settings.spacing), geometry.unit or "pixel"
    if geometry.size and not all(0 < size < math.inf for size in geometry.size):
        geometry.size = None
    alpha = header.alpha and axes.count("C") == 1 and axes.find("C") == (header.axes or axes).find("C")
    nodata = header.nodata + (() if settings.nodata is None else (settings.nodata,))
    scene = Scene(header.array, axes, geometry.size or (1.0, 1.0, 1.0), nodata, alpha)
    if header.mask is not None and scene.extent[0] == 1:
        scene.masks.append(Scene(header.mask, "YX"))
    streamed = fit_in_memory(path, header, scene, settings.memory)
    if alpha and header.format == "TIFF":
        scene.alpha = _is_opacity(Scene(header.windowed or header.array, axes))
    return Opened(scene, header, streamed)
