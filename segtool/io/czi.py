"""Zeiss CZI, through czifile. Each scene is a series, with its tiles put together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from czifile import CziFile, CziImage, CziSegment

from segtool.errors import SegtoolError
from segtool.image.tiles import Window
from segtool.io.header import Header
from segtool.io.lazy import Computed, guarded
from segtool.io.units import sized

AXES = "CTZYX"

logging.getLogger("czifile").setLevel(logging.CRITICAL)  # it logs what it works around


@lru_cache(4)
def _indexed(path: Path, _version: object) -> CziFile:
    """The file, closed, with its directory and metadata read. A slide lists too many tiles to parse for each window."""
    with CziFile(path) as file:
        directory = CziSegment(file, file.header.directory_position)
        # Its first field counts the tiles.
        listed = directory.sid == "ZISRAWDIRECTORY" and np.fromfile(path, "<i4", 1, offset=directory.data_offset).item()
        # czifile would read the tiles that it can find, and leave the others black.
        if not listed or listed != len(file.subblock_directory):
            raise SegtoolError("it is unfinished, or one of several parts; save it from ZEN as one file")
        _ = file.scenes, file.xml_element
    return file


def _index(path: Path) -> CziFile:
    status = path.stat()
    return _indexed(path.absolute(), (status.st_mtime_ns, status.st_ctime_ns))  # on Windows, ctime is its creation


def _along_axes(dims: tuple[str, ...], values: tuple[int, ...], absent: int) -> list[int]:
    return [values[dims.index(axis)] if axis in dims else absent for axis in AXES]


@dataclass
class Tiles:
    """Subblocks, in the order in which they are laid over one another, and their bounds along AXES."""

    entries: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def meeting(self, start: Sequence[int], size: Sequence[int]) -> Tiles:
        """czifile's own search reorders the tiles, which would change the pixels where they overlap."""
        met = ((self.start < np.add(start, size)) & (self.stop > start)).all(axis=1)
        return Tiles(self.entries[met], self.start[met], self.stop[met])


@lru_cache(16)
def _tiles(scene: CziImage) -> Tiles:
    entries = scene.directory_entries
    start = [_along_axes(entry.dims, entry.start, 0) for entry in entries]
    return Tiles(np.array(entries), np.array(start), np.array([_along_axes(e.dims, e.stop, 1) for e in entries]))


def _plane(file: CziFile, tiles: Tiles, corner: Sequence[int], height: int, width: int) -> np.ndarray | int:
    """(samples, y, x) from a corner along AXES, or 0 where nothing was imaged."""
    if not (entries := tuple(tiles.meeting(corner, (1, 1, 1, height, width)).entries)):
        return 0
    at = dict(zip(AXES, corner, strict=True))
    image = CziImage(file, entries, squeeze=False, roi=(at["X"], at["Y"], width, height))
    pixels = np.moveaxis(image.asarray(maxworkers=1), [image.dims.index(axis) for axis in "SYX"], (-3, -2, -1))
    outer = ((axis, first) for axis, first in zip(image.dims, image.start, strict=True) if axis not in "SYX")
    return pixels[tuple(at.get(axis, first) - first for axis, first in outer)][:3]


def _read(
    path: Path, scene: int, origin: np.ndarray, samples: dict[int, int], dtype: np.dtype, window: Window
) -> np.ndarray:
    t, z, y, x = np.add(origin, (window.frame, *window.start)).tolist()
    start, size = (0, t, z, y, x), (max(samples) + 1, 1, *window.shape)
    tiles = _tiles(_index(path).scenes[scene]).meeting(start, size)
    pixels, band = np.empty((sum(samples.values()), *window.shape), dtype), 0
    with CziFile(path) as file:
        for channel, count in samples.items():
            for k in range(window.shape[0]):
                pixels[band : band + count, k] = _plane(file, tiles, (channel, t, z + k, y, x), *window.shape[1:])
            band += count
    return pixels


def read_header(path: Path, indices: bool, series: int) -> Header:
    file = _index(path)
    scene = list(file.scenes)[series]
    if other := [axis for axis in file.scenes[scene].dims if axis not in AXES + "S"]:
        raise SegtoolError(f"it has a further axis, {other[0]}, of views or phases; process or export it in ZEN first")
    tiles = _tiles(file.scenes[scene])
    kinds = {
        channel: entry.pixel_type
        for entry, start, stop in zip(tiles.entries, tiles.start[:, 0], tiles.stop[:, 0], strict=True)
        for channel in range(start, stop)
    }
    samples = {channel: min(kinds[channel].samples, 3) for channel in sorted(kinds)}  # czifile makes up any fourth
    origin, dtype = tiles.start.min(axis=0)[1:], np.result_type(*(kind.dtype for kind in kinds.values()))
    grid = tuple((tiles.stop.max(axis=0)[1:] - origin).tolist())
    array = Computed(partial(guarded, _read, path, scene, origin, samples, dtype), grid, sum(samples.values()), dtype)
    header = Header("CZI", array.whole(), array.axes, array, colour=[*samples.values()] == [3], series=len(file.scenes))
    said = file.xml_element if file.xml_element is not None else ElementTree.Element("none")
    distances = said.iterfind(".//Scaling/Items/Distance")
    header.geometry = sized({each.attrib["Id"]: (float(each.findtext("Value") or 0), "m") for each in distances}, "µm")
    channels = said.iterfind(".//Information/Image/Dimensions/Channels/Channel")
    header.band_names = tuple(channel.get("Name", "") for channel in channels)
    return header
