"""Help, completion and wrong calls."""

import os
import subprocess
import sys

import pytest
from helpers import halves, save


def test_help_loads_no_numerical_library():
    script = "import sys; from segtool.cli.main import main; main(['dp-mrf', '--help'])\n"
    script += "print({'numpy', 'numba', 'PIL'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("set()\n")


def test_shell_completion_offers_commands_and_values():
    def offered(line):
        words = {"_SEGTOOL_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.run(
            [sys.executable, "-m", "segtool"], env=os.environ | words, capture_output=True, text=True
        ).stdout.split()

    assert offered("segtool wav") == ["plain,wavelet-em"]
    assert offered("segtool dp-mrf --features colour,te") == ["plain,colour,texture"]


@pytest.mark.parametrize(
    "call",
    [
        "wavelet-em",
        "wavelet-em nowhere",
        "wavelet-em . -k 0",
        "wavelet-em . --connected",
        "train . -k 2",
        "hdp . --bogus",
    ],
)
def test_wrong_calls_are_exit_2(cli, call):
    save("a.png", halves())
    assert "Error" in cli(call, status=2)
