"""Whether a file that segtool wrote is all there: a copy or a power cut can leave one with its stamp and no end."""

import gzip
import json
import struct
import zipfile
from pathlib import Path

from segtool.io.stamp import content_digest, read_stamp

PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
BEGINNINGS = {
    ".png": (b"\x89PNG\r\n\x1a\n",),
    ".tif": (b"II*\0", b"II+\0", b"MM\0*", b"MM\0+"),
    ".gz": (b"\x1f\x8b",),
    ".gpkg": (b"SQLite format 3\0",),
    ".json": (b'{\n "command": ', b'{\n "cause": '),
    ".geojson": (b'{"type": "Feat',),
}


def _png(path: Path) -> bool:
    from PIL.PngImagePlugin import PngImageFile

    with path.open("rb") as file:
        PngImageFile(file).verify()
        file.seek(-len(PNG_END), 2)
        return file.read() == PNG_END


def _tiff(path: Path) -> bool:
    """tifffile passes over a page or a tag that lies beyond the end, so they are counted."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        handle, layout = file.filehandle, file.tiff

        def number(offset: int, form: str) -> int:
            handle.seek(offset)
            return struct.unpack(form, handle.read(struct.calcsize(form)))[0]

        return number(file.pages.next_page_offset or 0, layout.offsetformat) == 0 and all(
            len(page.aspage().tags) == number(page.offset, layout.tagnoformat)
            and max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) <= handle.size
            for page in file.pages
        )


def _gzip(path: Path) -> bool:
    with gzip.open(path) as file:
        return file.seek(0, 2) > 0  # decompresses all of it, and checks its sum


def _json(path: Path) -> bool:
    return bool(json.loads(path.read_bytes()))


def _geopackage(path: Path) -> bool:
    with path.open("rb") as file:
        page_bytes, pages = struct.unpack(">16xH10xI", file.read(32))  # SQLite's header; 1 stands for 65,536
    return path.stat().st_size >= pages * (2**16 if page_bytes == 1 else page_bytes) > 0


def _table(path: Path) -> bool:
    stamp = read_stamp(path)
    return stamp is not None and stamp.table == content_digest(path)


def _model(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None


_CHECKS = {".png": _png, ".tif": _tiff, ".gz": _gzip, ".gpkg": _geopackage, ".csv": _table}
_CHECKS |= dict.fromkeys((".json", ".geojson"), _json)


def is_whole(path: Path) -> bool:
    try:
        return _CHECKS.get(path.suffix, _model)(path)
    except Exception:  # decoders raise nearly anything on a damaged file
        return False


def is_stump(path: Path) -> bool:
    """Whether the file begins as a result of that name would, if at all, and then breaks off."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(16)
    begun = any(head[: len(start)] == start[: len(head)] for start in BEGINNINGS.get(path.suffix, ()))
    return (begun or not any(head)) and not is_whole(path)
