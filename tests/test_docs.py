"""The manual's commands run, and its generated page is current."""

import csv
import re
import runpy
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def _checkout():
    for folder in ("samples", "configs"):
        shutil.copytree(ROOT / folder, folder)


@pytest.mark.usefixtures("_checkout")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_in_the_docs_run(cli, page):
    lines = [
        line.partition("#")[0]
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("segtool ")
    ]
    assert lines
    for line in lines:
        cli(line.removeprefix("segtool "))
    for block in blocks(page, "python"):
        exec(block, {})


@pytest.mark.usefixtures("_checkout")
def test_the_demo_shows_all_three_methods_and_each_config_runs(cli):
    for line in re.findall(r"\$\(BIN\)/segtool (.*)", Path(ROOT, "Makefile").read_text()):
        cli(line)
    assert set(re.findall('"command":"(.*?)"', Path("demo-out/index.html").read_text())) == {
        "wavelet-em",
        "dp-mrf",
        "hdp",
    }
    for path in Path("configs").iterdir():
        assert "segmented" in cli(re.findall("#   segtool (.*)", path.read_text())[0], "--overwrite")


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == runpy.run_path(ROOT / "docs/make_settings.py")["page"]()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.usefixtures("_checkout")
def test_the_sample_wells_give_the_nuclei_that_were_drawn(cli):
    cli("wavelet-em samples/wells -k 2 --bands DAPI --objects auto -o out")
    cli("report out")
    rows = csv.DictReader(Path("out/objects.csv").read_text("utf-8-sig").splitlines())
    assert Counter(row["image"] for row in rows) == pytest.approx({"A1": 45, "A2": 25, "A3": 10}, abs=1)
