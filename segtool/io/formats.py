"""Which reader takes which file. Each is imported only when a file needs it."""

import importlib
from pathlib import Path

from segtool.errors import SegtoolError, how_to_install
from segtool.io import names
from segtool.io.header import Header
from segtool.io.lazy import guarded

JPEG_2000_MAGIC = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")


def _reader(path: Path) -> str:
    if path.is_dir():
        return "zarrs"
    with path.open("rb") as file:
        head = file.read(132)
    known = names.READERS.get(names.extension(path))
    if known not in (None, "pictures", "gdal"):
        return known
    if head.startswith(names.TIFF_MAGIC):
        return "tiff"
    if head[128:] == b"DICM":
        return "dicom"
    if known == "gdal" and names.is_analyze(path):
        return "nifti"
    return "gdal" if head.startswith(JPEG_2000_MAGIC) else known or ("pictures" if names.is_picture(head) else "gdal")


def read_header(path: Path, indices: bool = False, series: int = 0) -> Header:
    """With `indices`, the stored values are wanted, not the colours that they stand for."""

    def read() -> Header:
        file = names.data_file(path)
        reader = _reader(file)
        try:
            return importlib.import_module(f"segtool.io.{reader}").read_header(file, indices, series)
        except ModuleNotFoundError as error:
            remedy = how_to_install(reader if reader in names.EXTRAS else "")
            raise SegtoolError(f"reading it needs {error.name}; {remedy}") from None

    return guarded(read)
