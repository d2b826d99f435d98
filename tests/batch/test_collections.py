"""A collection's summary across reruns."""

import json
from pathlib import Path

import pytest
from helpers import grey, halves, listing, load, save

TRUTH = halves(64, 96)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def accuracy(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))["mean"]["accuracy"]


def test_a_collections_summary_is_neither_lost_nor_left_stale(cli):
    for name, truth in (("a", TRUTH), ("b", TRUTH), ("c", 3 - TRUTH), ("d", 3 - TRUTH)):
        save(f"in/{name}.png", grey(TRUTH, ord(name))), save(f"truth/{name}.png", truth)
    cli("hdp in/a.png in/b.png -o out")
    assert "other images" in cli("hdp in/c.png in/d.png -o out", status=2)
    assert "name of a result" in cli("hdp in -o new --save-model new/collection.json", status=2)
    cli("hdp in/c.png in/d.png -o out --overwrite")
    assert accuracy(cli, "out truth") == 1
    cli("wavelet-em in/a.png -o out")
    assert "collection.json" in listing("out")
    cli("wavelet-em in/c.png -o out")
    assert "collection.json" not in listing("out")


@pytest.mark.parametrize("rows", ["rock,hard\nsand,soft", "rock1.png,hard\nsand1.png,soft"])
def test_a_table_names_a_stack_by_its_results_or_its_first_file(cli, rows):
    for name in ("rock1", "rock2", "sand1", "sand2"):
        save(f"stacks/{name}.png", grey(TRUTH[:16], len(name)))
    Path("groups.csv").write_text(rows)
    cli("hdp stacks --stack time --groups groups.csv -o out --sweeps 2")
    groups = load("out/collection.json")["groups"]
    assert {name: group["images"] for name, group in groups.items()} == {"hard": ["rock"], "soft": ["sand"]}
