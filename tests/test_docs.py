"""The manual's commands run, and its generated page is current."""

import re
import runpy
import shutil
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [link for link in re.findall(r"\]\(([^)#]+)", page.read_text()) if not (page.parent / link).exists()] == []
