"""Images of formats that segtool has no reader for."""

from pathlib import Path

from segtool.errors import SegtoolError
from segtool.io.header import Header


def read_header(path: Path, indices: bool, series: int) -> Header:
    raise SegtoolError(f"segtool cannot read {path.suffix} files; export it as TIFF, OME-TIFF or NIfTI")
