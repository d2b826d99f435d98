"""What report writes for folders of every kind, and what it writes again."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import config, grey, halves, known, listing, noisy, save


def shown(folder="out"):
    text = Path(folder, "index.html").read_text().partition('type="application/json">')[2]
    return {result["name"]: result for result in json.JSONDecoder().raw_decode(text)[0]["results"]}


def times():
    return {path: path.stat().st_mtime_ns for path in Path("out/.gallery").rglob("*.js")}


@pytest.fixture
def two(cli):
    save("in/a.png", grey(halves())), save("in/b.png", grey(halves(), 1))
    cli("wavelet-em in -k 2 -o out"), cli("report out")


@pytest.mark.parametrize("written", ["labels", "probs", "overlay", "report", "labels,probs,overlay,report"])
def test_any_shape_with_any_outputs(cli, written):
    shapes = {"strip": (6, 2000), "column": (700, 1), "dot": (1, 1), "planes": (2, 2), "volume": (3, 9, 8)}
    for name, shape in shapes.items():
        axes = {"axes": "ZYX"[-len(shape) :]}
        save(f"in/{name}.tif", noisy(np.ones(shape)), metadata=axes, photometric="minisblack")
    cli("wavelet-em in -o out -c", config(classes=known(classes=2)), "--write", written)
    assert "Note" not in cli("report out")
    for name, result in shown().items():
        assert ("view" in result) == (written != "report")
        if written not in ("report", "overlay"):
            view = result["view"]
            assert (view["height"], view["width"], view["backdrop"]) == (*shapes[name][-2:], "original")


@pytest.mark.parametrize("damage", ["cut labels", "cut probs", "odd report", "odd failure", "cut original"])
def test_one_bad_result_costs_one_entry(cli, two, damage):
    shutil.rmtree("out/.gallery")
    report = json.loads(Path("out/a.report.json").read_text())
    if damage == "odd report":
        Path("out/a.report.json").write_text(json.dumps(report | {"classes": [{"id": "?"}]}))
    elif damage == "odd failure":
        Path("out/a.failed.json").write_text(json.dumps({"stamp": report["stamp"]}))
    else:
        path = Path({"labels": "out/a.labels.png", "probs": "out/a.probs.tif", "original": "in/a.png"}[damage[4:]])
        path.write_bytes(path.read_bytes()[: -30 if damage == "cut labels" else path.stat().st_size // 2])
    cli("report out")
    results = shown()
    assert results["b"]["view"]["layers"] == ["labels", "probs", "picture"]
    assert any(map(results["a"].get, ("problem", "failure", "absence")))


def test_a_second_report_redoes_only_what_changed(cli, two):
    before = times()
    cli("report out")
    assert times() == before
    cli("wavelet-em in/b.png -k 3 -o out"), cli("report out")
    assert {path.parent.name for path, time in times().items() if before[path] != time} == {shown()["b"]["key"]}
    for path in Path("out").glob("b.*"):
        path.unlink()
    cli("report out")
    assert os.listdir("out/.gallery") == [shown()["a"]["key"]]


def test_a_copy_keeps_its_views_of_the_originals(cli, two):
    shutil.copytree("out", "far/away", copy_function=shutil.copy)
    cli("report far/away")
    assert shown("far/away")["a"]["view"]["backdrop"] == "original"


def test_an_original_that_has_moved_is_explained_and_found_again(cli, two):
    shutil.rmtree("out/.gallery"), os.rename("in", "moved"), cli("report out")
    assert shown()["a"]["view"]["backdrop"] == "overlay" and "no longer at ../in/a.png" in shown()["a"]["absence"]
    os.rename("moved", "in"), cli("report out")
    assert shown()["a"]["view"]["backdrop"] == "original"


def test_its_files_are_never_taken_for_inputs(cli, two):
    cli("wavelet-em . -k 2 -o again --write labels")
    assert listing("again") == ["in/a.labels.png", "in/b.labels.png"]


@pytest.mark.parametrize("name", ["index.html", "summary.csv"])
def test_another_programs_file_is_kept(cli, two, name):
    Path("out", name).write_text("mine")
    assert "--overwrite" in cli("report out", status=2)
    assert Path("out", name).read_text() == "mine"
