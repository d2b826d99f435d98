"""Microscopes' and scanners' formats, written by their own libraries where those can write."""

import json
import struct
import sys
from pathlib import Path

import mrcfile
import nd2
import numpy as np
import pydicom
import pytest
from helpers import error, grey, halves, listing, load, save
from rasters import assert_reads, contents

from segtool.io.read import Part, open_image, reopen
from segtool.settings import Settings

TRUTH = halves(32, 48)
DATA = np.random.default_rng(0).integers(0, 4000, (2, 2, 5, 32, 48), np.uint16)  # series, bands, z, y, x


def second(path):
    return open_image(Path(path), Settings(), Part(1))


def test_lif_images():
    def text(words):
        return struct.pack("<BI", 0x2A, len(words)) + words.encode("utf-16-le")

    sides = ((1, 48, 47e-7, 2), (2, 32, 31e-7, 96), (3, 5, 2e-6, 3072))
    line = '<DimensionDescription DimID="{}" NumberOfElements="{}" Origin="0" Length="{}" Unit="m" '
    line += 'BytesInc="{}" BitInc="0"/>'
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" Max="4095" '
        'Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="{}" BitInc="0"/>'
    )
    said = f"<Channels>{channel.format(0)}{channel.format(15360)}</Channels>"
    said += f"<Dimensions>{''.join(line.format(*side) for side in sides)}</Dimensions>"
    images = "".join(
        f'<Element Name="i{n}"><Data><Image><ImageDescription>{said}</ImageDescription></Image></Data>'
        f'<Memory Size="30720" MemoryBlockID="M{n}"/></Element>'
        for n in range(2)
    )
    project = f'<Element Name="a"><Children>{images}</Children></Element>'
    head = text(f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>')
    blocks = (struct.pack("<IIBQ", 0x70, 18, 0x2A, 30720) + text(f"M{n}") + DATA[n].tobytes() for n in range(2))
    Path("a.lif").write_bytes(struct.pack("<II", 0x70, len(head)) + head + b"".join(blocks))
    assert assert_reads("a.lif", DATA[0]).geometry.size == pytest.approx((0.5, 0.1, 0.1))
    np.testing.assert_array_equal(contents(second("a.lif").scene), DATA[1])


def variant(key, value):
    """An entry of ND2's metadata."""
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = bytes([kind, len(key) + 1]) + f"{key}\0".encode("utf-16-le")
    if kind == 11:
        body = b"".join(variant(*item) for item in value.items())
        return head + struct.pack("<IQ", len(value), len(head) + 12 + len(body)) + body + bytes(8 * len(value))
    return head + (
        f"{value}\0".encode("utf-16-le") if kind == 8 else struct.pack({1: "?", 3: "I", 6: "d"}[kind], value)
    )


def write_nd2(path):
    planes = {
        f"a{c}": {"sDescription": name, "uiCompCount": 1, "pFluorescentProbe": {"m_sName": name}}
        for c, name in enumerate(("DAPI", "GFP"))
    }
    picture = {
        "dCalibration": 0.1,
        "dAspect": 1.0,
        "bCalibrated": True,
        "sPicturePlanes": {"uiCount": 2, "sPlaneNew": planes},
    }
    sizes = {"uiWidth": 48, "uiHeight": 32, "uiWidthBytes": 192, "uiComp": 2, "uiSequenceCount": 10}
    depth = {"eType": 4, "uLoopPars": {"uiCount": 5, "dZStep": 0.5, "dZLow": 0.0, "dZHigh": 2.0, "iType": 2}}
    points = {f"i{n:010}": {"dPosX": 0.0, "dPosY": 9.0 * n, "dPosZ": 0.0, "dPFSOffset": 0.0} for n in range(2)}
    places = {"eType": 2, "uLoopPars": {"uiCount": 2, "Points": points}, "ppNextLevelEx": {"i0000000000": depth}}
    chunks = {
        "ImageAttributesLV!": variant("SLxImageAttributes", sizes | {"uiBpcInMemory": 16, "uiBpcSignificant": 12}),
        "ImageMetadataSeqLV|0!": variant("SLxPictureMetadata", picture),
        "ImageMetadataLV!": variant("SLxExperiment", places),
    }
    for n, frame in enumerate(DATA.transpose(0, 2, 3, 4, 1).reshape(10, -1)):
        chunks[f"ImageDataSeq|{n}!"] = bytes(8) + frame.tobytes()

    def chunk(name, data, room):
        return struct.pack("<IIQ", 0x0ABECEDA, room, len(data)) + name.encode().ljust(room, b"\0") + data

    file, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(file), len(data))
        file += chunk(name, data, 4072)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    Path(path).write_bytes(file + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))


def test_nd2_positions():
    write_nd2("a.nd2")
    np.testing.assert_array_equal(nd2.imread("a.nd2"), DATA.swapaxes(1, 2))
    image = assert_reads("a.nd2", DATA[0])
    assert (image.scene.band_names, image.geometry.size) == (("DAPI", "GFP"), pytest.approx((0.5, 0.1, 0.1)))
    other = second("a.nd2")
    other.scene.array = other.header.windowed
    np.testing.assert_array_equal(contents(other.scene), DATA[1])


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_mrc(axes):
    with mrcfile.new("a.mrc", DATA[0, 0]) as file:
        file.set_image_stack() if axes == "TYX" else None
        file.voxel_size, file.header.map = (2, 2, 6), b""
    image = assert_reads("a.mrc", DATA[0, 0])
    assert (image.scene.axes, image.geometry.size, image.geometry.unit) == (axes, (6, 2, 2), "Å")


def test_ilastiks_export_as_an_image_and_as_scores(cli):
    h5py = pytest.importorskip("h5py", reason="h5py has no wheel for Python 3.15")
    Path("s").mkdir()
    with h5py.File("s/a_Probabilities.h5", "w") as file:
        data = file.create_dataset("exported_data", data=np.dstack([TRUTH == 1, TRUTH == 2]).swapaxes(0, 1) * 0.8 + 0.1)
        data.attrs["axistags"] = json.dumps({"axes": [{"key": key, "resolution": 0} for key in "xyc"]})
    assert_reads("s/a_Probabilities.h5", np.array([TRUTH == 1, TRUTH == 2]) * 0.8 + 0.1)
    cli("wavelet-em --scores s -o out", save("a.png", grey(TRUTH)))
    assert error(load("out/a.labels.png"), TRUTH) == 0


def dicom(path, pixels, height, series="1.2.3", slope=1):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SeriesInstanceUID, file.PixelSpacing = pydicom.uid.CTImageStorage, series, [0.5, 0.25]
    file.ImageOrientationPatient, file.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, height]
    file.RescaleSlope, file.RescaleIntercept = slope, -1000
    file.set_pixel_data(pixels, "MONOCHROME2", 16)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)


def test_dicom_series_go_by_position_not_by_name(cli):
    for z, name in enumerate((3, 1, 4, 0, 2)):
        dicom(f"in/ct/IM{name}", DATA[0, 0, z], 2 * z)
        dicom(f"in/two/a{name}.dcm", DATA[0, 0, z], z), dicom(f"in/two/b{name}.dcm", DATA[0, 1, z], z, "1.2.4", z + 1)
    cli("wavelet-em in -k 2 -o out --write report")
    assert listing("out") == ["ct.report.json", "two.s1.report.json", "two.s2.report.json"]
    image = reopen(Path("in/ct/IM3"), load("out/ct.report.json"))
    assert (image.geometry.size, image.geometry.unit) == ((2, 0.5, 0.25), "mm")
    np.testing.assert_array_equal(contents(image.scene), DATA[0, 0] - 1000.0)
    sloped = reopen(Path("in/two/b3.dcm"), load("out/two.s2.report.json"))
    np.testing.assert_array_equal(contents(sloped.scene), DATA[0, 1] * np.arange(1, 6)[:, None, None] - 1000.0)
    Path("in/ct/IM4").unlink()
    assert "unevenly spaced" in cli("wavelet-em in/ct -k 2 -o again", status=1)


def test_what_cannot_be_read_fails_and_says_what_to_do(cli, monkeypatch):
    save("in/a.png", grey(TRUTH))
    for extension, library, reader in (("mrc", "mrcfile", "mrc"), ("dcm", "pydicom", "dicom")):
        Path(f"in/{reader}.{extension}").write_bytes(bytes(2000))
        monkeypatch.setitem(sys.modules, library, None)
        monkeypatch.delitem(sys.modules, f"segtool.io.{reader}", raising=False)
    Path("in/olympus.oib").write_bytes(bytes(2000))
    printed = cli("wavelet-em in -k 2 -o out", status=1)
    assert all(words in printed for words in ('install ".[mrc]"', 'install ".[dicom]"', "cannot read .oib", "3 failed"))
