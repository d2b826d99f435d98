"""The Python functions' arguments."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, error, grey, halves, save

import segtool
from segtool import SegtoolError

TRUTH = halves(64, 96)


INSIDE = np.hypot(*np.mgrid[-32:32, -48:48]) < 28


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def test_python_mistakes_are_named_and_masked_labels_are_hidden():
    image = grey(TRUTH)
    result = segtool.wavelet_em(image, labels=np.ma.array(np.where(INSIDE, TRUTH, 9), mask=~INSIDE))
    assert error(result.labels, TRUTH) == 0
    assert len(segtool.hdp(grey(TRUTH, seed) for seed in range(2))) == 2
    for mistake, message in (
        (lambda: segtool.hdp(np.dstack([image] * 3)), "one image"),
        (lambda: segtool.wavelet_em(image, model=result), "not a model"),
        (lambda: segtool.save_model("m.segmodel", result), "not a model"),
        (lambda: segtool.dp_mrf("a.png"), "not a path"),
    ):
        with pytest.raises(SegtoolError, match=message):
            mistake()


def test_type_checkers_and_editors_see_each_keyword():
    assert {"smoothness", "labels", "jobs"} <= set(inspect.signature(segtool.wavelet_em).parameters)
    Path("calls.py").write_text(
        "import segtool\n"
        "segtool.wavelet_em(0, smoothness=2, features='colour', progress=print).labels\n"
        "segtool.wavelet_em(0, smoothnes=2)\n"
        "segtool.dp_mrf(0, sites='voxels')\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--no-site-packages", "calls.py"]
    printed = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MYPYPATH": str(ROOT)}).stdout
    assert re.findall(r"calls.py:(\d): error", printed) == ["3", "4"]
