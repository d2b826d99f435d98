"""Objects against a truth with an id for each."""

import json

import numpy as np
import pytest
from helpers import cells, load, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from segtool.review.instances import Overlaps


def scores(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))


@given(st.integers(0, 1000), st.integers(0, 9), st.sampled_from([0.0, 0.2, 0.4]))
def test_matches_agree_with_enumeration_however_the_map_is_cut(seed, count, noise):
    rng = np.random.default_rng(seed)
    true = rng.integers(0, count + 1, (2, 120))
    found = np.where(rng.random(true.shape) < noise, rng.integers(0, count + 1, true.shape), true) * 70_001
    overlaps = Overlaps()
    for frame, part in np.ndindex(2, 3):
        overlaps.add(frame, found[frame, part::3], true[frame, part::3])
    ours, theirs = ([(t, maps[t] == k) for t in (0, 1) for k in set(maps[t]) - {0}] for maps in (found, true))
    matched = sum(s == t and (a & b).sum() / (a | b).sum() > 0.5 for s, a in ours for t, b in theirs)
    assert overlaps.matches() == (len(ours), len(theirs), matched)


def test_another_programs_objects(cli):
    true = ndimage.label(cells()[1])[0].astype(np.uint16)
    found = np.where(true > 4, true, 0).astype(np.uint16)  # four missed
    found[found == 6] = 5  # two joined, of which the larger may match
    found[:3, :3] = 99
    save("theirs/a_cp_masks.png", found), save("truth/a.png", true)
    save("theirs/empty.png", found * 0), save("truth/empty.png", true * 0)
    result = scores(cli, "theirs truth --objects")
    matched = 10 + ((true == 5).sum() != (true == 6).sum())
    row, empty = result["images"]
    assert (row["object_precision"], row["object_recall"]) == pytest.approx((matched / 12, matched / 16))
    assert (row["object_f1"], row["count_error"]) == pytest.approx((2 * matched / 28, 4 / 16))
    assert row["accuracy"] == pytest.approx(np.mean((found > 0) == (true > 0)))
    assert empty["object_f1"] == 1 and result["pooled"]["object_f1"] == row["object_f1"]
    assert "object_f1" in cli("evaluate theirs truth --objects")


@pytest.mark.parametrize("written", ["labels,objects,report", "objects"])
def test_an_object_map_is_scored_only_against_ids(cli, written):
    image, mask = cells()
    save("a.tif", image), save("ids/a.tif", ndimage.label(mask)[0]), save("masks/a.png", mask * np.uint8(255))
    cli("wavelet-em a.tif -k 2 --objects auto -o out --write", written)
    mean = scores(cli, "out ids")["mean"]
    assert (mean["objects"], mean["true_objects"]) == (load("out/a.objects.tif").max(), 16)
    assert mean["object_f1"] > 0.9 and mean["accuracy"] > 0.95
    plain = scores(cli, "out masks")
    assert "object_f1" not in plain["mean"] and plain["mean"]["accuracy"] > 0.95 and "--objects" in plain["notes"][0]
