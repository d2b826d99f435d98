"""Opening rasters with GDAL, but never over the network and never running code, whatever a file names."""

import os
import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio

from segtool.errors import SegtoolError
from segtool.io import names

# Drivers for web services, and for catalogues whose entries cannot be checked beforehand.
ONLINE = (
    "DAAS DERIVED EEDA EEDAI GTI HTTP KMLSUPEROVERLAY MAP MEM MRF NGW OGCAPI PDF PLMOSAIC PostGISRaster "
    "STACIT STACTA WCS WMS WMTS"
)
SETTINGS = {
    "GDAL_SKIP": ONLINE.replace(" MEM", ""),
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # Behind the checks below: no file passes the first, and curl gives up on the second before it connects.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # listing a folder for each of its files takes quadratic time
    "GDAL_CACHEMAX": 2**25,  # io.lazy keeps the chunks
}
REMOTE = re.compile(r"^[\w:\"' ]*\w://|/vsi(?!zip|gzip|tar)\w+[/?]", re.IGNORECASE)
DATASET_KEYS = re.compile(r"source(filename|dataset)|dempath|overview_file|.*_dataset|.*_dem|.*dataset_filename.*")
PART_OF_FILE = re.compile(r"(?:netcdf|hdf5|gpkg|zarr):\"?(.+?)\"?:[^:]*|gtiff_dir:\d+:(.+)", re.IGNORECASE)

os.environ["PROJ_NETWORK"] = "OFF"  # a CRS may name a grid to download
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


def environment(**more: Any) -> Any:
    return rasterio.Env(**SETTINGS, **more)


@cache
def _drivers() -> list[str]:
    with environment() as env:
        return [driver for driver in env.drivers() if driver not in ONLINE.split()]


def open_dataset(name: str | Path) -> Any:
    """Within `environment`, for a file that `checked_sources` has passed."""
    return rasterio.io.DatasetReader(str(name), driver=_drivers(), sharing=False)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2048)


def _refuse(path: Path, what: str) -> SegtoolError:
    return SegtoolError(f"{path.name} {what}; segtool reads local data only, so save a copy with gdal_translate")


def _entries(element: Any, inert: bool = False) -> Iterator[tuple[str, str, Any]]:
    """Keys and values, as GDAL sees them: in any letter case, and with attributes like elements."""
    tag = element.tag.rpartition("}")[2].lower()
    attributes = {key.lower(): value for key, value in element.attrib.items()}
    key = attributes.get("key", attributes.get("name", tag)).lower() if tag in ("mdi", "argument") else tag
    if not inert or DATASET_KEYS.fullmatch(key):
        yield key, (element.text or "").strip(), attributes
    yield from ((name, value, {}) for name, value in attributes.items() if not inert and "schema" not in name)
    for child in element:
        yield from _entries(child, inert or tag in ("metadata", "description"))


def _named_files(path: Path) -> Iterator[Path]:
    """Those that a VRT or an .aux.xml refers to."""
    document = path.read_text("utf-8-sig", errors="replace").strip() or "<empty/>"
    for key, value, attributes in _entries(ElementTree.fromstring(document)):
        if key == "pixelfunctioncode" or (key == "pixelfunctionlanguage" and value.lower() != "c"):
            raise _refuse(path, "holds code to run")
        if REMOTE.search(value):
            raise _refuse(path, f"names a source on the network, {value[:80]}")
        if value and DATASET_KEYS.fullmatch(key) and key != "overview_file":
            name = next(filter(None, part.groups())) if (part := PART_OF_FILE.fullmatch(value)) else value
            file = path.resolve().parent / name if attributes.get("relativetovrt", "0") != "0" else Path(name)
            if not file.exists():
                raise SegtoolError(f"{path.name} names {value[:200]}, which is not a local file; restore it")
            yield file


def checked_sources(path: Path, seen: set[Path] | None = None) -> list[Path]:
    """The other files that reading `path` would open, once all are known to be plain data."""
    seen = {path.resolve()} if seen is None else seen
    for sidecar in names.sidecars(path, "aux"):
        list(_named_files(sidecar))
    for sidecar in names.sidecars(path, "mask", "overviews"):
        if not _head(sidecar).startswith(names.TIFF_MAGIC):
            raise _refuse(sidecar, "is not a TIFF, so it could name any source")
    head = _head(path).lower() if path.is_file() else b""
    if re.search(
        rb"<(gdal_wms|gdal_wmts|wcs_gdal|wmt_ms_cap|wms_cap|capabilities|tilemap|gdaltileindex|mrf_meta)", head
    ):
        raise _refuse(path, "describes a source on the network, or a catalogue")
    sources = []
    for file in _named_files(path) if b"<vrtdataset" in head else ():
        if file.resolve() not in seen:
            seen.add(file.resolve())
            sources += [file, *names.sidecars(file), *checked_sources(file, seen)]
    return sources
