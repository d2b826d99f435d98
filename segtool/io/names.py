"""File names: which are images, and which are their sidecars. Nothing here needs a numerical library."""

import os
import re
from pathlib import Path

from segtool.settings.text import fold as fold
from segtool.settings.text import natural as natural

_EXTENSIONS = {
    "pictures": "png jpg jpeg jpe jfif webp bmp gif pnm pbm pgm ppm tif tiff btf tf8",
    "gdal": "jp2 j2k jpx jpf vrt nc nc4 img bil bsq bip asc hgt dem dt0 dt1 dt2 ntf nitf grb grb2 grib grib2 ers pix "
    "sdat grd cub bt flt bag kap svs ndpi scn lsm stk qptiff",
    "npy": "npy",
    "nifti": "nii nii.gz",
    "zarrs": "zarr",
    "czi": "czi",
    "nd2": "nd2",
    "lif": "lif",
    "mrc": "mrc mrcs rec st ali",
    "hdf5": "h5 hdf5 he5",
    "dicom": "dcm dicom ima",
    "unread": "oib oif oir vsi ims zvi dm3 dm4 dv mrxs nrrd nhdr mha mhd mgz heic heif avif jxl exr psd hdf ecw sid "
    "fits dng cr2 nef",
}
READERS = {f".{extension}": reader for reader, own in _EXTENSIONS.items() for extension in own.split()}
EXTRAS = ("czi", "nd2", "lif", "mrc", "hdf5", "dicom")
WITH_HEADER = ("", ".dat", ".raw", ".bin", ".img", ".bil", ".bsq", ".bip", ".envi")  # images, if a .hdr explains them
DRAWINGS = (".gpkg", ".shp", ".fgb", ".geojson", ".json", ".zip", ".roi")
READ_BY_GDAL = ("aux", "mask", "world")
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def extension(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name) - len(extension(path))])


def _bytes(path: Path, start: int, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(start + count)[start:]
    except OSError:
        return b""


def is_dicom(path: Path) -> bool:
    """Scanners name their files with a number or a UID, and no extension."""
    if re.fullmatch(r"\.?\d*", path.suffix):
        return path.name.upper() != "DICOMDIR" and path.is_file() and _bytes(path, 128, 4) == b"DICM"
    return READERS.get(extension(path)) == "dicom"


def is_picture(head: bytes) -> bool:
    return bool(re.match(rb"\x89PNG|\xff\xd8|GIF8|RIFF|BM|P[1-6]\s", head))


def is_analyze(path: Path) -> bool:
    return any(_bytes(header, 0, 4) in (b"\x5c\1\0\0", b"\0\0\1\x5c") for header in sidecars(path, "header"))


def is_unread(path: Path) -> bool:
    return READERS.get(extension(path)) == "unread"


def is_image(path: Path) -> bool:
    """Including those that segtool cannot read, which must fail and not be passed over."""
    if extension(path) == ".asc":  # a grid, and not a signature
        return b"ncols" in _bytes(path, 0, 256).lower()
    explained = extension(path) in WITH_HEADER and bool(sidecars(path, "header"))
    return extension(path) in READERS or explained or is_dicom(path)


def is_drawing(path: Path) -> bool:
    """Whether it may hold labels as shapes. Other programs leave all manner of JSON and zip files about."""
    if extension(path) == ".json":
        return bool(re.search(rb'"(shapes|Feature|FeatureCollection)"', _bytes(path, 0, 4096)))
    return b".roi" in _bytes(path, 0, 4096) if extension(path) == ".zip" else extension(path) in DRAWINGS


def data_file(path: Path) -> Path:
    """The pixels that an ENVI or Analyze header stands for; any other file itself."""
    if extension(path) != ".hdr":
        return path
    return next((file for ending in WITH_HEADER if (file := path.with_name(path.stem + ending)).is_file()), path)


def sidecars(path: Path, *kinds: str) -> list[Path]:
    """The files beside one that GIS programs read with it, of the given kinds or of all."""
    suffix = path.suffix
    world = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld") if suffix else ()
    endings = {
        "aux": [f"{suffix}.aux.xml"],
        "mask": [f"{suffix}.msk", f"{suffix}.MSK"],
        "overviews": [f"{suffix}.ovr", f"{suffix}.OVR"],
        "system": [".prj", ".PRJ"],
        "header": [".hdr", ".HDR", f"{suffix}.hdr"],
        "world": [case(ending) for ending in world for case in (str.lower, str.upper)],
        "table": [".dbf", ".DBF", ".shx", ".SHX", ".cpg"] if suffix.lower() == ".shp" else [],
    }
    beside = dict.fromkeys(path.parent / (path.stem + ending) for kind in kinds or endings for ending in endings[kind])
    return [file for file in beside if os.path.isfile(file)]


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup"))


def stack_token(path: Path, stack: str | None) -> tuple[str, str, float]:
    """What a file shares with the rest of its stack, its own last token, and any resolution after that."""
    name, resolution = re.sub(r"(?i)\.ome$", "", stem(path).name), 0.0
    if found := re.fullmatch(r"(.*[^\W_])[-_. ](\d+)m", name):
        name, resolution = found[1], float(found[2])
    shared, token = re.fullmatch(r"(.*[-_. ]|)(.*)", name, re.DOTALL).groups()  # type: ignore[union-attr]
    # In rock11 and my_rock11 the token is the number. In a_z01, and in a band's scene_nir08, letters belong to it.
    lettered = r"(\D{3,})(\d+)" if shared else r"(.+?)(?<!\d)(\d+)" if stack != "bands" else r"(.{2,}?)(?<!\d)(\d+)"
    if not (shared and stack == "bands") and (found := re.fullmatch(lettered, token)):
        shared, token = shared + found[1], found[2]
    return shared.rstrip("-_. "), token, resolution
