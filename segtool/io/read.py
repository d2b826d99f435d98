"""Opening any supported file as a Scene. Only the header is read until pixels are asked for."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from segtool.errors import SegtoolError
from segtool.io import arrays, names
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Chunked, guarded
from segtool.scene import Scene, guess_axes, partner_axes
from segtool.settings import Settings

MAX_PIXELS = 2**38
MAX_COMPRESSION = 100_000  # pixels for each byte of a file that must be decoded whole
IN_MEMORY = 2**29  # a job that needs more bytes than this is streamed
WORKING_BYTES = 16  # for each pixel of a job in memory
WORLD_FILES = (".wld", ".pgw", ".jgw", ".tfw", ".j2w")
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


def _read_header(path: Path, indices: bool) -> Header:
    extension = names.extension(path)
    if path.is_dir():
        return arrays.read_zarr(path, indices)
    if extension in (".npy", ".nii", ".nii.gz"):
        return (arrays.read_npy if extension == ".npy" else arrays.read_nifti)(path, indices)
    with path.open("rb") as file:
        is_tiff = file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    if is_tiff:
        from segtool.io import tiff

        return tiff.read_header(path, indices)
    from segtool.io import pictures

    return pictures.read_header(path, indices)


def _fit_in_memory(path: Path, header: Header, scene: Scene, memory: int | None) -> bool:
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


def _overridden(axes: str, header: Header) -> str:
    """--axes, where a grey picture among stacks or colour pictures may lack some of the letters."""
    dimensions = len(header.array.shape)
    if dimensions == 2 and len(axes) > 2 and header.axes:
        return header.axes
    # NIfTI stores x first, but is spoken of in the same order as the other formats.
    return axes[::-1] if header.geometry.nifti and axes.endswith("YX") else axes


def open_image(path: Path, settings: Settings | None = None, indices: bool = False) -> Opened:
    settings = settings or Settings()
    header: Header = guarded(_read_header, path, indices)
    geometry = header.geometry
    axes = _overridden(settings.axes, header) if settings.axes else header.axes or guess_axes(header.array.shape)
    if not geometry.size and geometry.dpi and min(geometry.dpi) >= SCAN_DPI:
        geometry.size, geometry.unit = tuple(25400 / geometry.dpi[axis] for axis in (0, 1, 0)), "µm"
    if settings.spacing:
        geometry.size, geometry.unit = settings.spacing, geometry.unit or "pixel"
    if geometry.size and not all(0 < size < math.inf for size in geometry.size):
        geometry.size = None
    if not geometry.geotags and any(path.with_suffix(ending).is_file() for ending in WORLD_FILES):
        header.notes.append("its world file is not carried over; copy it beside the labels, which have the same grid")
    alpha = header.alpha and axes.count("C") == 1 and axes.find("C") == (header.axes or axes).find("C")
    nodata = header.nodata + (() if settings.nodata is None else (settings.nodata,))
    scene = Scene(header.array, axes, geometry.size or (1.0, 1.0, 1.0), nodata, alpha)
    if header.mask is not None and scene.extent[0] == 1:
        scene.masks.append(Scene(header.mask, "YX"))
    return Opened(scene, header, _fit_in_memory(path, header, scene, settings.memory))


def open_partner(path: Path, image: Scene, role: str, memory: int | None = None) -> Opened:
    """A mask, label or score file, whose axes are read to fit its image."""
    try:
        header: Header = guarded(_read_header, path, role != "mask")
        scene = Scene(header.array, header.axes or "YX", alpha=header.alpha) if header.axes else None
        if scene is None or scene.extent != image.extent or scene.frames not in (1, image.frames):
            flipped = -1 if header.geometry.nifti else 1
            axes = partner_axes(header.array.shape[::flipped], image)[::flipped]
            scene = Scene(header.array, axes, alpha=header.alpha and "C" in axes)
        image.check_partner(scene, role)
        scene = replace(scene, nodata=header.nodata, alpha=scene.alpha and role != "score map")
        return Opened(scene, header, _fit_in_memory(path, header, scene, memory))
    except SegtoolError as error:
        raise SegtoolError(f"{path}: {error}") from None


def open_label_map(path: Path, axes: str | None = None, pages: bool = False) -> Scene:
    """A map of indices or colours. Unexplained planes are depth; with `pages`, all planes are frames."""
    header: Header = guarded(_read_header, path, True)
    shape = header.array.shape
    named = header.axes or ("YXC" if shape[2:] == (3,) else ("T" * len(shape) + "ZYX")[-len(shape) :])
    named = _overridden(axes, header) if axes else named
    if pages and named != "YXC":
        named = named.replace("Z", "T").replace("C", "T")
    scene = Scene(header.array, named, alpha=header.alpha and "C" in named)
    _fit_in_memory(path, header, scene, None)
    return scene
