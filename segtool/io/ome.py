"""What OME-XML says of an image, and of the files that hold it."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from segtool.errors import SegtoolError
from segtool.io.header import Geometry
from segtool.io.units import sized


def _sibling(path: Path, name: str) -> Path:
    if not (file := path.parent / name).is_file():
        raise SegtoolError(f"{name}, a file of its OME set, is missing; put it back beside the others")
    return file


def companion(path: Path, document: str) -> tuple[Path, str] | None:
    """The file that holds a set's metadata, and that metadata, where this one holds only pixels."""
    if (link := ElementTree.fromstring(document).find("{*}BinaryOnly")) is None:
        return None
    file = _sibling(path, link.attrib["MetadataFile"])
    if file.suffix.lower() in (".ome", ".xml"):
        return file, file.read_text("utf-8")
    import tifffile

    return file, str(tifffile.tiffcomment(file))


def images(document: str) -> list[Any]:
    """The `Pixels` of each image."""
    return ElementTree.fromstring(document).findall("{*}Image/{*}Pixels")


def siblings(path: Path, document: str) -> tuple[Path, ...]:
    """A file that was renamed is still known by its UUID."""
    root = ElementTree.fromstring(document)
    named = {link.get("FileName", ""): link.text for link in root.iterfind(".//{*}TiffData/{*}UUID")}
    others = [name for name, uuid in named.items() if name not in ("", path.name) and uuid != root.get("UUID")]
    return tuple(_sibling(path, name) for name in others) if len(named) > 1 else ()


def geometry(pixels: Any) -> Geometry:
    keys = {axis: f"PhysicalSize{axis}" for axis in "XYZ"}
    return sized(
        {axis: (float(pixels.get(key, 0)), pixels.get(f"{key}Unit", "µm")) for axis, key in keys.items()}, "µm"
    )


def channel_names(pixels: Any) -> tuple[str, ...]:
    return tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
