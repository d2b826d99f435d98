"""MRC volumes and image stacks, through mrcfile."""

import warnings
from functools import partial
from pathlib import Path

import mrcfile

from segtool.errors import SegtoolError
from segtool.io.header import Header
from segtool.io.lazy import Raw, Whole, everything
from segtool.io.units import sized

SERIES = (".mrcs", ".st", ".ali")


def read_header(path: Path, indices: bool, series: int) -> Header:
    # Many programs leave out parts of the header that the standard asks for.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if file.data is None:
            raise SegtoolError("its header does not fit its size; check that it is a whole MRC file")
        raw = Raw(path, file.data.offset, file.data.shape, file.data.dtype)
        # Older programs mark every volume as a stack of images, but then still give it a depth.
        frames = (file.is_image_stack() and file.header.mz <= 1) or path.suffix.lower() in SERIES
        order = [int(axis) for axis in (file.header.mapc, file.header.mapr, file.header.maps)]
        sizes = [file.voxel_size.item()[axis - 1] for axis in (order if sorted(order) == [1, 2, 3] else (1, 2, 3))]
    axes = ("TYX" if frames and len(raw.shape) == 3 else "TZYX")[-len(raw.shape) :]
    geometry = sized({axis: (size, "Å") for axis, size in zip("XYZ", sizes, strict=True)})
    return Header("MRC", Whole(partial(everything, raw), raw.shape, raw.dtype), axes, raw, geometry=geometry)
