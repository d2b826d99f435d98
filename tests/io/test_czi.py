"""CZI files that Zeiss's library wrote; fixtures/make_czi.py says what went into them."""

import pickle
import shutil
import struct
from pathlib import Path

import czifile
import numpy as np
import pytest
from fixtures.make_czi import CORNERS, PLANES
from helpers import ROOT, listing, load
from hypothesis import given
from hypothesis import strategies as st
from rasters import assert_reads, contents, opened

from segtool.errors import SegtoolError
from segtool.io.formats import read_header
from segtool.io.read import Part, open_image
from segtool.settings import Settings

FIXTURES = ROOT / "tests/fixtures"
FIRST = PLANES.reshape(-1, 12, 16)[:4]


def mosaic():
    canvas = np.zeros((35, 46))
    for plane, (x, y) in zip(FIRST, np.subtract(CORNERS, np.min(CORNERS, axis=0)), strict=True):
        canvas[y : y + 12, x : x + 16] = plane
    return canvas


def test_scenes_that_overlap_stay_apart_with_their_channels_and_sizes(cli):
    image = assert_reads(FIXTURES / "scenes.czi", PLANES[0])
    assert (image.scene.band_names, image.geometry.size) == (("DAPI", "GFP"), pytest.approx((0.5, 0.2, 0.1)))
    np.testing.assert_array_equal(contents(open_image(FIXTURES / "scenes.czi", Settings(), Part(1)).scene), PLANES[1])
    cli("wavelet-em -k 2 -o out --write report", FIXTURES / "scenes.czi")
    assert listing("out") == ["scenes.s1.report.json", "scenes.s2.report.json"]
    assert load("out/scenes.s2.report.json")["input"]["axes"] == "TCZYX"


def test_colour_is_red_green_blue():
    assert assert_reads(FIXTURES / "colour.czi", FIRST[:3]).header.colour


def test_channels_of_unlike_types_keep_their_values():
    assert not assert_reads(FIXTURES / "mixed.czi", [FIRST[3] % 256, *FIRST[:3]]).header.colour


def test_planes_are_numbered_from_the_first_and_those_not_imaged_are_black():
    assert_reads(FIXTURES / "gaps.czi", PLANES[0, 0] * np.array([[1, 1, 1], [0, 1, 0]])[..., None, None])


def test_later_tiles_lie_over_earlier_ones():
    assert_reads(FIXTURES / "mosaic.czi", mosaic())


@given(st.integers(0, 34), st.integers(0, 45), st.integers(1, 30), st.integers(1, 30))
def test_any_window_of_a_mosaic_is_that_part_of_the_whole_in_any_process(y, x, height, width):
    array = pickle.loads(pickle.dumps(read_header(FIXTURES / "mosaic.czi").windowed))
    window = np.s_[y : y + height, x : x + width]
    np.testing.assert_array_equal(array[window], mosaic()[window])


def test_the_directory_is_parsed_once_for_all_windows_and_again_for_another_file(monkeypatch):
    array = read_header(Path(shutil.copy(FIXTURES / "mosaic.czi", "a.czi"))).windowed
    with monkeypatch.context() as patched:
        patched.delattr(czifile.CziDirectoryEntryDV, "__init__")
        np.testing.assert_array_equal(array[:9, :9], mosaic()[:9, :9])
    assert_reads(shutil.copy(FIXTURES / "colour.czi", "a.czi"), FIRST[:3])


def test_phases_are_refused_by_name():
    Path("a.czi").write_bytes((FIXTURES / "scenes.czi").read_bytes().replace(b"T\0\0\0", b"H\0\0\0"))
    with pytest.raises(SegtoolError, match="further axis, H"):
        opened("a.czi")


@pytest.mark.parametrize("fault", ["no directory", "a tile in another part"])
def test_a_file_that_lacks_some_of_its_tiles_is_refused(fault):
    content = bytearray((FIXTURES / "mosaic.czi").read_bytes())
    with czifile.CziFile(FIXTURES / "mosaic.czi") as file:
        if fault == "no directory":
            struct.pack_into("<q", content, 84, 0)
        else:
            struct.pack_into("<i", content, file.subblock_directory[-1].offset + 14, 1)
    Path("a.czi").write_bytes(content)
    with pytest.raises(SegtoolError, match="unfinished, or one of several parts"):
        opened("a.czi")


def test_a_file_cut_short_anywhere_fails():
    content = (FIXTURES / "scenes.czi").read_bytes()
    for length in range(0, len(content) - 32, 397):  # a segment may end in up to 31 bytes of padding
        Path(name := f"{length}.czi").write_bytes(content[:length])
        with pytest.raises(SegtoolError, match="whole image file"):
            contents(opened(name).scene)
