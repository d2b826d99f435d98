"""Files that hold several images, images that lie in several files, and axes beyond the third."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import error, grey, halves, listing, load, noisy, save
from rasters import assert_reads, opened

import segtool
from segtool.io.read import reopen

TRUTH = halves(32, 48)


def ome_set(companion=False):
    """Two channels, a file each."""
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="48" SizeY="32" SizeC="2" '
        f'SizeZ="1" SizeT="1"><Channel ID="Channel:0" Name="a"/><Channel ID="Channel:1" Name="b"/>{planes}'
        "</Pixels></Image>"
    )
    root = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
    root += 'UUID="urn:uuid:{}">{}</OME>'
    link = '<BinaryOnly MetadataFile="c.companion.ome" UUID="urn:uuid:9"/>'
    for c in range(2):
        save(
            f"in/c{c}.ome.tif", grey(TRUTH, c), description=root.format(c, link if companion else image), metadata=None
        )
    Path("in/c.companion.ome").write_text(root.format(9, image))


@pytest.mark.parametrize("companion", [False, True])
def test_an_ome_set_is_one_input(cli, companion):
    ome_set(companion)
    assert_reads("in/c1.ome.tif", [grey(TRUTH, 0), grey(TRUTH, 1)])
    cli("wavelet-em in -k 2 -o out --write labels")
    assert listing("out") == ["c0.ome.labels.png"]
    tifffile.memmap("in/c1.ome.tif", page=0)[0, 0] += 1
    assert "1 segmented" in cli("wavelet-em in -k 2 -o out --write labels --resume")
    Path("in/c1.ome.tif").unlink()
    assert "c1.ome.tif, a file of its OME set, is missing" in cli("wavelet-em in -k 2 -o out", status=1)


def test_each_series_gets_its_own_result_size_and_partner(cli):
    with tifffile.TiffWriter("a.ome.tif") as file:
        for step in (4, 1, 1):
            file.write(grey(TRUTH)[::step, ::step], metadata={"PhysicalSizeX": step})
    for series, step in enumerate((4, 1, 1), 1):
        save(f"m/a.s{series}_mask.png", (TRUTH * (np.arange(32) >= 4 * series)[:, None])[::step, ::step])
    cli("wavelet-em a.ome.tif -k 2 -o out --mask m")
    for series, step in enumerate((4, 1, 1), 1):
        assert error(load(f"out/a.ome.s{series}.labels.png"), load(f"m/a.s{series}_mask.png")) == 0
        assert reopen(Path("a.ome.tif"), load(f"out/a.ome.s{series}.report.json")).geometry.size[2] == step


@pytest.mark.parametrize(
    ("unit", "step", "frames"), [("unknown", 1, 1), ("sec", 2, 2), ("unknown", 2.5, 2), ("ppm", 1, 1)]
)
def test_the_fourth_axis_of_a_nifti_and_its_probabilities(cli, unit, step, frames):
    truth, affine = np.array([TRUTH] * 5).T, np.array([[0, -1, 0, 5], [2, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    image = nibabel.Nifti1Image(np.stack([noisy(truth, 0.1, seed) for seed in (0, 1)], axis=3), affine)
    image.header.set_xyzt_units("mm", unit)
    image.header["pixdim"][4] = step
    nibabel.save(image, "a.nii.gz")
    assert (opened("a.nii.gz").scene.frames, opened("a.nii.gz").scene.bands) == (frames, 2 // frames)
    cli("wavelet-em a.nii.gz -k 2 -o out")
    shares, labels = (nibabel.load(f"out/a.{kind}.nii.gz") for kind in ("probs", "labels"))
    assert shares.shape == (*truth.shape, *[2] * frames)
    np.testing.assert_allclose(shares.affine, affine)
    np.testing.assert_array_equal(shares.get_fdata().argmax(axis=-1) + 1, labels.get_fdata())
    cli("wavelet-em a.nii.gz --scores out/a.probs.nii.gz --mask out/a.labels.nii.gz -o again")
    np.testing.assert_array_equal(nibabel.load("again/a.labels.nii.gz").get_fdata(), labels.get_fdata())


@pytest.mark.parametrize("shape", [(12, 12, 12), (20, 14, 9)])
def test_from_python_a_partner_of_the_images_shape_has_its_axes(shape):
    truth = np.broadcast_to(1 + (np.arange(shape[0]) > 4)[:, None, None], shape)
    mask, labels = np.ones(shape, bool), truth * (np.arange(shape[1]) == 3)[:, None]
    mask[:2, 5:] = False
    result = segtool.wavelet_em(noisy(truth, 0.05), axes="XYZ", mask=mask, labels=labels)
    np.testing.assert_array_equal(result.labels, (truth * mask).T)
