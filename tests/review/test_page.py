"""The results page in a browser, opened from a copy of its folder that has left the originals behind."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

import nibabel
import numpy as np
import pytest
from helpers import blobs, cells, config, grey, halves, known, load, noisy, save
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from segtool.cli.main import main

HOSTILE = "=1+1 <img src=x onerror=document.title='run'> <!-- #?%20 &amp; $& ü"
CLASS = f"</script>/*DATA*/{HOSTILE}"
TRUTH = np.tile(blobs(), (7, 12))[:601, :1101]  # several tiles, the last of them ragged
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Stored with anterior along the first axis and the subject's left along the second.
AFFINE = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1.0]])


def run(*words, status=0):
    assert main([*" ".join(words).split(), "-j", "1"]) == status


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("page")):
        save(f"in/{HOSTILE}.tif", noisy(blobs(), 0.9)), save("in/wide.tif", noisy(TRUTH, 0.4))
        Path("in/<i>broken.png").write_text("junk")
        head = np.ones((40, 30, 5))
        head[25:, :10, 3] = 4  # anterior, on the subject's right
        nibabel.save(nibabel.Nifti1Image(noisy(head, 0.05), AFFINE), "in/head.nii.gz")
        config(classes=[each | {"name": f"{CLASS}{each['mean']}"} for each in known(0.5)])
        run("wavelet-em in -o out -c config.yaml --smoothness 0.3", status=1)
        run("wavelet-em in/wide.tif -o out/smooth -c config.yaml --smoothness 3")
        save("well.tif", cells()[0]), run("wavelet-em well.tif -k 2 --objects auto -o out")
        for index, name in enumerate(("x/a", "x/b", "y/c")):
            save(f"sets/{name}.png", grey(3 - halves() if index == 1 else halves(), index))
        run("hdp sets/x -o out/x"), run("hdp sets/y -o out/y")
        report = load("out/well.report.json") | {"misfit": 0.02, "used": {"light_range": [0.8, 1.2], "new_thing": 7}}
        classes = [{"id": 1, "name": CLASS, "accuracy": None, "iou": None}]
        report["validation"] = {"left_out": "strokes", "folds": 4, "accuracy": 0.913, "classes": classes}
        Path("out/well.report.json").write_text(json.dumps(report))
        run("report out")
        return Path(shutil.move("out", tmp_path_factory.mktemp("elsewhere") / "copy #1"))


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(viewport={"width": 1100, "height": 700})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or page.faults.append(request.url))
    expect.set_options(timeout=30_000)
    return page


@pytest.fixture
def visit(tab, folder):
    def go(root=folder, **state):
        tab.goto("about:blank"), tab.goto(f"{(root / 'index.html').absolute().as_uri()}#{urlencode(state)}")
        return tab

    yield go
    faults, tab.faults = tab.faults, []
    assert not faults and "run" not in tab.title().replace(HOSTILE, "") and not tab.locator("img").count()


def seen(page, index=0):
    """What a map shows, once it is drawn."""
    expect(page.locator(".map").nth(index).locator("canvas").first).to_be_attached()
    expect(page.locator(".map canvas:not(.leaflet-tile-loaded)")).to_have_count(0)
    return np.asarray(Image.open(io.BytesIO(page.locator(".map").nth(index).screenshot())).convert("RGB")).astype(int)


def test_names_stay_text_and_are_found_in_full(visit):
    page = visit()
    expect(page.locator("article").first).to_contain_text("<i>broken.png")
    page.keyboard.press("/"), page.keyboard.insert_text(f"{HOSTILE}.TIF")
    expect(page.locator("article h3")).to_have_text([HOSTILE])
    expect(page.locator("canvas[data-painted]")).to_have_count(1)
    page.locator("article a").press("Enter")
    expect(page.locator("h2")).to_have_text(HOSTILE)
    expect(page.locator(".class-list")).to_contain_text(CLASS)
    page.reload(), expect(page.locator("h2")).to_have_text(HOSTILE)
    page.go_back(), expect(page.locator("#search")).to_have_value(f"{HOSTILE}.TIF")


@pytest.mark.parametrize(("x", "y"), [(512, 512), (1092, 592), (40, 33)])
def test_single_pixels_have_their_label_and_probability(visit, folder, x, y):
    labels, shares = load(folder / "wide.labels.png"), load(folder / "wide.probs.tif")
    palette = np.array(Image.open(folder / "wide.labels.png").getpalette()).reshape(-1, 3)
    page = visit(result="wide", at=f"{x + 0.5},{y + 0.5},20", opacity=100)
    picture, scale = seen(page), 0.97 * page.locator(".map").bounding_box()["width"] / 1101 * 32
    offsets = np.arange(-8, 9)
    rows, columns = (np.rint(n / 2 + offsets * scale).astype(int) for n in picture.shape[:2])
    np.testing.assert_array_equal(picture[np.ix_(rows, columns)], palette[labels[np.ix_(y + offsets, x + offsets)]])
    page.locator(".map").hover()
    readout = page.locator(".readout")
    expect(readout).to_contain_text(f"x {x}, y {y} · {CLASS}{labels[y, x]} · probability")
    assert int(readout.inner_text().split()[-1][:-1]) == pytest.approx(100 * shares[:, y, x].max(), abs=0.8)


def test_coarse_levels_show_the_original_where_it_belongs(visit):
    page = visit(result="wide", off="labels,outlines", at="550.5,300.5,0.3")
    picture, scale = seen(page), 0.97 * page.locator(".map").bounding_box()["width"] / 1101 / 2
    rows, columns = (
        np.rint(n / 2 + (np.arange(5, m - 5, 7) - m / 2) * scale).astype(int)
        for n, m in zip(picture.shape, TRUTH.shape, strict=False)
    )
    likeness = [  # to within a pixel of the screen
        np.corrcoef(picture[np.ix_(rows + down, columns + across)][..., 0].ravel(), TRUTH[5:-5:7, 5:-5:7].ravel())[0, 1]
        for down in (-1, 0, 1)
        for across in (-1, 0, 1)
    ]
    assert max(likeness) > 0.85


def test_a_nifti_stands_as_its_affine_says(visit):
    page = visit(result="head", off="labels,outlines")
    expect(page.locator(".side")).to_have_text(["L", "R", "A", "P"])
    page.keyboard.press("."), expect(page.locator("#depth")).to_have_value("3")
    page.reload()
    picture = seen(page)
    row, column = np.argwhere(picture[:, 60:].min(axis=2) > 200).mean(axis=0) + np.array([0, 60])
    assert row < 0.3 * len(picture) and column > 0.6 * picture.shape[1]
    page.locator(".map").hover(position={"x": column + 4, "y": row})
    expect(page.locator(".readout")).to_contain_text(f"{CLASS}4")
    x, y = (int(word.strip(",")) for word in page.locator(".readout").inner_text().split()[1:4:2])
    assert 25 <= x < 40 and y < 10


def test_two_runs_zoom_in_step_and_show_what_differs(visit):
    page = visit(result="wide", off="labels,outlines")
    page.get_by_label("Compare").select_option("smooth/wide")
    expect(page.locator(".differences table").first.locator("tr")).to_have_text(["widesmooth/wide", "smoothness0.33"])
    before = seen(page)
    page.locator(".map").nth(1).press("Equal")
    page.wait_for_function("location.hash.includes('at=') && !document.querySelector('.leaflet-zoom-anim')")
    page.locator("h2").click()
    expect(page.locator(".leaflet-tile-container:has(canvas)")).to_have_count(2)
    left, right = (seen(page, index)[80:-5, 5:300] for index in (0, 1))
    assert np.abs(left - right).mean() < 0.2 * np.abs(left - before[80:-5, 5:300]).mean()


def test_an_object_shows_its_measurements_to_the_keyboard(visit, folder):
    objects = load(folder / "well.objects.tif")
    y, x = np.argwhere(objects == 5).mean(axis=0)
    page = visit(result="well", at=f"{x},{y},8")
    page.locator("#next, #previous").last.focus(), page.keyboard.press("Tab")
    expect(page.locator(".readout")).to_contain_text("object 5")
    expect(page.locator(".object")).to_contain_text(f"pixels{(objects == 5).sum()}")
    for words in ("91.3% of pixels were right", "too few strokes", "0.8 to 1.2", "New thing7", "misfit of 2.0%"):
        expect(page.locator("aside")).to_contain_text(words)


def test_each_fit_has_its_own_classes(visit):
    colours = {}
    for fit in "yx":
        page = visit(classes=fit)
        colours[fit] = set(
            page.locator("article h3 .swatch").evaluate_all("all => all.map(s => s.style.backgroundColor)")
        )
    assert len(colours["x"]) == 2 and not colours["x"] & colours["y"]
    expect(page.locator("article").first.locator("li")).to_have_text(["x/b 66.7%", "x/a 33.3%"])
    expect(page.locator(".patches canvas[data-painted]")).to_have_count(4)
    page.locator(".patches a").first.click(), page.locator(".map").hover()
    expect(page.locator(".readout")).to_contain_text("class 1")


@pytest.mark.parametrize(
    "state", [{}, {"result": HOSTILE}, {"result": "wide", "beside": "smooth/wide"}, {"classes": ""}]
)
def test_it_fits_a_phone(visit, tab, state):
    tab.set_viewport_size({"width": 360, "height": 700})
    page = visit(**state)
    expect(page.locator("canvas[data-painted]").first).to_be_attached()
    width = page.evaluate("document.documentElement.scrollWidth")
    tab.set_viewport_size({"width": 1100, "height": 700})
    assert width <= 360


def test_hundreds_of_results_come_a_page_at_a_time(visit, cli):
    save("a.png", grey(halves())), cli("wavelet-em a.png -k 2 -o out --write report")
    for i in range(199):
        shutil.copy("out/a.report.json", f"out/w{i}.report.json")
    cli("report out")
    page = visit(Path("out"), sort="name", page=2)
    expect(page.locator("article h3")).to_have_text([f"w{i}" for i in range(59, 119)])


def test_a_page_copied_without_its_hidden_folder_says_so(visit, folder):
    shutil.copy(folder / "index.html", ".")
    expect(visit(Path(), result="wide").locator(".readout")).to_contain_text(".gallery are missing")
