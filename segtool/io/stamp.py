"""The stamp in every output's metadata: which source it came from, and a fingerprint of content and settings."""

import contextlib
import hashlib
import json
import os
import warnings
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from segtool.io import endings

KEY = "segtool"
MAX_HEAD = 2**28


class Stamp(NamedTuple):
    source: str  # relative to the output, so that a project folder can move as a whole
    fingerprint: str
    # So that a label map can be judged without its report:
    ids: str = ""  # "given", "shared" or "discovered"
    classes: Sequence[int] = ()
    fit: str = ""  # for shared ids: maps with the same value here use the same classes
    table: str = ""  # in an object map: the digest of its table, which has no room for a stamp
    inputs: Sequence[str] = ()  # in a model: the images that it was fitted on, each given as `source` is

    @classmethod
    def of(cls, source: Path, output: Path, fingerprint: str = "") -> Stamp:
        real = source.parent.resolve() / source.name
        with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
            real = Path(os.path.relpath(real, output.parent.resolve()))
        return cls(real.as_posix(), fingerprint)

    def same_run(self, other: Stamp | None) -> bool:
        return other is not None and self[:2] == other[:2]

    @property
    def text(self) -> str:
        return f"{KEY} {json.dumps(self._asdict())}"


@lru_cache(256)
def _file_digest(path: Path, _version: object) -> str:
    """Cached, since a model, a map of labels or a file of many series serves many jobs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(file.relative_to(path).as_posix(), content_digest(file)) for file in files])
    status = path.stat()
    return _file_digest(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def digest(parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _png_text(path: Path) -> str:
    from PIL.PngImagePlugin import PngImageFile  # not Image.open, which refuses large pictures

    with PngImageFile(path) as picture:
        return picture.info["Software"]


def _tiff_text(path: Path) -> str:
    import tifffile

    with tifffile.TiffFile(path) as file:
        return file.pages.first.software


def _nifti_text(path: Path) -> str:
    import nibabel

    texts = (extension.get_content() for extension in nibabel.load(path).header.extensions)  # type: ignore[attr-defined]
    return next(text for text in texts if text.startswith(KEY.encode())).rstrip(b"\0").decode()


def _geopackage_text(path: Path) -> str:
    import pyogrio

    with warnings.catch_warnings(action="ignore"):  # GDAL's remarks on a damaged file
        return pyogrio.read_info(path, layer=0)["dataset_metadata"]["SOFTWARE"]


_TEXTS = {".png": _png_text, ".tif": _tiff_text, ".gz": _nifti_text, ".gpkg": _geopackage_text}


def _fields(path: Path) -> dict[str, Any]:
    if path.suffix in _TEXTS:
        key, _, text = _TEXTS[path.suffix](path).partition(" ")
        return json.loads(text) if key == KEY else {}
    if path.suffix == ".json":
        document = path.read_bytes()
    elif path.suffix == ".geojson":  # the first line ends where the features begin
        with path.open("rb") as file:
            document = file.readline(MAX_HEAD) + b"]}"
    else:  # a model, which may have any name
        with zipfile.ZipFile(path) as archive, archive.open("model.json") as manifest:
            document = manifest.read(MAX_HEAD)
    return json.loads(document)["stamp"]


def read_stamp(path: Path) -> Stamp | None:
    """None for a file that is missing, damaged or another program's. A table of objects has its map's stamp."""
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return None
        if path.name.endswith(f".{endings.OBJECT_TABLE}"):
            base = path.name.removesuffix(endings.OBJECT_TABLE)
            return next(filter(None, (read_stamp(path.with_name(base + each)) for each in endings.OBJECTS)), None)
        fields = _fields(path)
        known = Stamp(**{name: fields[name] for name in Stamp._fields if name in fields})  # later versions may add
        return msgspec.convert(tuple(known), Stamp)
    except Exception:  # anything at all may be lying under this name
        return None
