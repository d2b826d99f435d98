"""What a run may replace, what it must keep, and what --resume may trust."""

import os
import shutil
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
from helpers import config, grey, halves, listing, save

IMAGE = grey(halves())
FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(autouse=True)
def _images(_in_a_scratch_folder):
    save("in/a.png", IMAGE), save("in/b.png", IMAGE[::-1])


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in listing(folder)}


@pytest.mark.parametrize("command", ["train {} -k 2 -o m.segmodel", "hdp {} --save-model m.segmodel -o out-{n}"])
def test_a_model_is_replaced_only_by_one_that_shares_an_image(cli, command):
    cli(command.format("in/a.png", n=1))
    before = Path("m.segmodel").read_bytes()
    assert "other images, such as in/a.png" in cli(command.format("in/b.png", n=2), status=2)
    assert Path("m.segmodel").read_bytes() == before
    save("in/a.png", IMAGE + 1), save("more/c.png", IMAGE)
    cli(command.format("in more", n=3))
    cli(command.format("more/c.png", n=4))
    cli(command.format("in/b.png", n=5), "--overwrite")


def test_a_model_that_does_not_list_its_images_needs_overwrite(cli):
    shutil.copy(FIXTURES / "v1-gaussian.segmodel", "m.segmodel")
    assert "--overwrite" in cli("train in -k 2 -o m.segmodel", status=2)


@pytest.mark.parametrize(
    "call",
    [
        "train in -c c.yaml -o c.yaml",
        "train in -c link.yaml -o in/../c.yaml",
        "train in -k 2 -o in/a.pgw",
        "train in -k 2 --mask mask.png -o mask.png",
        "hdp in -c c.yaml --save-model c.yaml",
        "hdp in --groups groups.csv --save-model groups.csv",
        "hdp in -c collection.json -o .",
        "wavelet-em in -c a.report.json -o .",
        "wavelet-em in -c a.failed.json -o .",
    ],
)
def test_whatever_a_run_reads_is_never_replaced(cli, call):
    for name in ("c.yaml", "collection.json", "a.report.json", "a.failed.json"):
        config(name, seed=1)
    Path("link.yaml").symlink_to("c.yaml")
    Path("groups.csv").write_text("a,x\nb,y\n")
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    save("mask.png", IMAGE)
    before = contents(".")
    assert "is an input" in cli(call, "--overwrite", status=2)
    assert contents(".") == before


def save_map(path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
    with rasterio.open(path, "w", "GTiff", *IMAGE.shape[::-1], 1, dtype=IMAGE.dtype, **place) as file:
        file.write(IMAGE, 1)


def save_nifti(path):
    nibabel.save(nibabel.Nifti1Image(np.dstack([IMAGE] * 2), np.eye(4)), path)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "make"), [("in/a.png", Path), ("a.tif", save_map), ("a.nii", save_nifti)])
def test_resume_redoes_any_result_that_was_cut_short(cli, name, make):
    make(name)
    wanted = "labels,probs,overlay,report,objects" + ",polygons" * (name != "a.nii")
    cli(call := f"wavelet-em {name} -k 2 -o out --resume --objects all --write {wanted}")
    assert "1 skipped" in cli(call)
    for path in sorted(Path("out").iterdir()):
        size = path.stat().st_size
        for kept in (0, size // 2, size - 20):
            os.truncate(path, kept)
            assert "1 segmented" in cli(call), f"{path} at {kept}"
            assert path.stat().st_size > size - 10


def test_resume_redoes_a_collection_whose_summary_or_model_is_damaged(cli):
    cli(call := "hdp in -o out --save-model m.segmodel --resume")
    os.truncate("out/collection.json", 200)
    assert "2 segmented" in cli(call)
    with zipfile.ZipFile("m.segmodel") as archive, open("m.segmodel", "r+b") as file:
        array = next(entry for entry in archive.infolist() if entry.filename != "model.json")
        file.seek(array.header_offset + 30 + len(array.filename) + 8)
        file.write(bytes(8))
    assert "2 segmented" in cli(call)
    assert "2 skipped" in cli(call)


def test_a_persons_file_among_the_results_is_not_taken_for_a_damaged_one(cli):
    cli(call := "wavelet-em in -k 2 -o out --resume")
    Path("out/a.report.json").write_text("my notes")
    assert "--overwrite" in cli(call, status=2)
