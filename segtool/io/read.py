"""Opening any supported file as a Scene. Pixels are read when asked for, bar a sample of a band tagged as alpha."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from segtool.errors import SegtoolError
from segtool.image.scene import Scene, guess_axes
from segtool.io import names
from segtool.io.bands import Expected, chosen_bands, usable
from segtool.io.formats import read_header
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Chunked, limit_cache
from segtool.io.palettes import in_colour
from segtool.io.units import SCAN_DPI
from segtool.runtime.machine import memory_budget
from segtool.settings import Settings, declarations

MAX_PIXELS = 2**38
MAX_COMPRESSION = 100_000  # pixels for each byte of a file that must be decoded whole
IN_MEMORY = 2**29  # a job that needs more bytes than this is streamed
WORKING_BYTES = 16  # for each pixel of a job in memory
STACK_AXES = {"bands": "C", "depth": "Z", "time": "T"}


class Part(NamedTuple):
    """Which image is meant, where a path alone does not say."""

    series: int = 0
    files: tuple[Path, ...] = ()  # of a stack or a DICOM series, in order

    @classmethod
    def of(cls, description: Mapping[str, Any], source: Path) -> Part:
        """From a report's `input`."""
        return cls(
            description.get("series", 1) - 1, tuple(source.parent / name for name in description.get("files", ()))
        )


@dataclass
class Opened:
    scene: Scene
    header: Header
    streamed: bool
    part: Part = field(default_factory=Part)

    @property
    def geometry(self) -> Geometry:
        return self.header.geometry

    def adapted(self, settings: Settings) -> Settings:
        if not (self.scene.scaling or self.header.format_1_scaling):
            return settings
        from segtool.io.older_units import in_declared_units

        return in_declared_units(settings, self.scene, self.header)

    def description(self) -> dict[str, Any]:
        from segtool.io.ground import mean_pixel_area

        scene, geometry = self.scene, self.geometry
        scaling = scene.scaling and scene.scaling.pick(scene.picked or range(scene.bands))
        unusual = {
            "band_names": list(scene.band_names),
            "bands_used": [band + 1 for band in scene.picked],
            "scale": scaling and list(scaling.gain),
            "offset": scaling and list(scaling.offset),
            "series": self.header.series > 1 and self.part.series + 1,
            "files": [file.name for file in self.part.files],
        }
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
            "pixel_area_m2": mean_pixel_area(geometry, scene.extent),
            "georeferenced": geometry.georeferenced,
            "streamed": self.streamed,
            "notes": self.header.notes,
        } | {key: value for key, value in unusual.items() if value}


def fit_in_memory(path: Path, header: Header, scene: Scene, memory: int | None) -> bool:
    """Choose between the whole array and its windows, or refuse. Returns whether the job is streamed."""
    stored, size = math.prod(scene.array.shape) * scene.array.dtype.itemsize, " x ".join(map(str, scene.shape))
    unwindowed = not header.windowed and scene.pixels > 2**26
    squeezed = unwindowed and scene.pixels > MAX_COMPRESSION * sum(map(os.path.getsize, (path, *header.files)))
    if scene.pixels > MAX_PIXELS:
        raise SegtoolError(
            f"its header claims {size} pixels, past the limit of 2^38; if that is so, segment it in parts"
        )
    if squeezed:
        raise SegtoolError(f"its header claims {size} pixels, which is not possible; the file is damaged")
    budget, windowed = memory_budget(memory), header.windowed
    if stored + WORKING_BYTES * scene.pixels <= min(IN_MEMORY, budget // 2):
        return False
    limit_cache(windowed, budget // 4)
    if isinstance(windowed, Chunked):
        small = windowed.chunk_bytes <= windowed.cache_bytes // 16
        windowed = windowed if small or 2 * stored > budget > 4 * windowed.chunk_bytes else None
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


def _as_asked(header: Header, settings: Settings, expected: Expected) -> Header:
    if settings.nodata is not None:
        header.nodata += (settings.nodata,)
    if expected.stored_units and header.scaling != header.format_1_scaling:
        header.scaling = header.format_1_scaling
        header.notes.append("read in the units of its model, which predates declared scales and offsets")
    return in_colour(header)


def _joined(files: tuple[Path, ...], settings: Settings, expected: Expected) -> Header:
    """--axes speaks of each file."""
    from segtool.io.stack import stacked

    headers = []
    for file in files:
        try:
            header = _as_asked(read_header(file), settings, expected)
        except SegtoolError as error:
            raise SegtoolError(f"{file.name} of the stack: {error}") from None
        if header.series > 1 or (header.geometry.ome and header.files):
            raise SegtoolError(f"{file.name} says itself how its images go together; drop --stack")
        headers.append(replace(header, axes=overridden(settings.axes, header)) if settings.axes else header)
    if not settings.stack:
        from segtool.io.dicom import series_of

        return series_of(files, headers)
    return stacked(headers, STACK_AXES[settings.stack], [names.stack_token(file, settings.stack)[1] for file in files])


def _settle_size(geometry: Geometry, spacing: Any) -> None:
    if not geometry.size and geometry.dpi and min(geometry.dpi) >= SCAN_DPI:
        geometry.size, geometry.unit = tuple(25400 / geometry.dpi[axis] for axis in (0, 1, 0)), "µm"
    if spacing:
        geometry.size, geometry.unit = tuple(spacing), geometry.unit or "pixel"
    if geometry.size and not all(0 < size < math.inf for size in geometry.size):
        geometry.size = None


def _has_opacity(header: Header, scene: Scene, settings: Settings) -> bool:
    if not header.alpha or scene.axes.count("C") != 1 or scene.axes.find("C") != (header.axes or scene.axes).find("C"):
        return False
    if {scene.bands, *header.band_names[-1:]} & set(settings.bands or ()):
        return False
    if header.format in ("PNG", "WEBP", "GIF", "BMP"):
        return True
    from segtool.io.opacity import is_opacity

    return is_opacity(Scene(header.windowed or header.array, scene.axes), header.alpha_by_default)


def open_image(path: Path, settings: Settings, part: Part | None = None, expected: Expected | None = None) -> Opened:
    part, expected = part or Part(), expected or Expected()
    if part.files:
        header = _joined(part.files, settings, expected)
    else:
        header = _as_asked(read_header(path, series=part.series), settings, expected)
    given = settings.axes and not part.files and overridden(settings.axes, header)
    axes = given or header.axes or guess_axes(header.array.shape)
    _settle_size(header.geometry, settings.spacing)
    scene = Scene(header.array, axes, header.geometry.size or (1.0, 1.0, 1.0), header.nodata, scaling=header.scaling)
    if header.scaling and len(header.scaling.gain) not in (1, scene.bands):
        scene.scaling = header.scaling.uniform()
    if header.mask is not None and header.mask.shape == scene.extent[1:] and scene.extent[0] == 1:
        scene.masks.append(Scene(header.mask, "YX"))
    streamed = fit_in_memory(path, header, scene, settings.memory)
    scene.band_names = usable(header.band_names, scene.bands)
    scene.alpha = _has_opacity(header, scene, settings)
    scene.band_names = scene.band_names[: scene.bands]
    return Opened(chosen_bands(scene, settings.bands, expected, header.notes), header, streamed, part)


def reopen(source: Path, report: Mapping[str, Any]) -> Opened:
    """An input as the run that wrote `report` read it, but for --mask. The report may be empty."""
    said, description = report.get("settings", {}), report.get("input", {})
    keys = (key for key in ("axes", "spacing", "nodata", "stack") if said.get(key) is not None)
    settings = Settings(**{key: declarations()[key].kind.read(key, said[key]) for key in keys})
    return open_image(source, replace(settings, bands=description.get("bands_used")), Part.of(description, source))
