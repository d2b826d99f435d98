"""A setting that can have no effect is refused when typed, and noted in a config."""

import numpy as np
import pytest
from helpers import config, grey, halves, load, save

import segtool
from segtool.settings import COMMANDS, Settings, declarations


def test_another_commands_key_is_noted_in_a_config_and_refused_elsewhere(cli):
    printed = cli("wavelet-em --print-config -c", config(chains=2))
    assert "Note: config.yaml: chains has no effect here: it is a setting of dp-mrf and hdp" in printed
    assert "setting of dp-mrf and hdp" in cli("wavelet-em --print-config --set chains=2", status=2)
    with pytest.raises(segtool.SegtoolError, match="setting of dp-mrf and hdp"):
        segtool.wavelet_em(np.eye(8), chains=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_keys_at_their_defaults_are_silent(cli, command):
    every = {name: declared.kind.show(getattr(Settings, name)) for name, declared in declarations().items()}
    assert "Note" not in cli(command, "--print-config -c", config(**every))


def test_a_reports_settings_are_a_silent_config(cli):
    save("a.png", grey(halves()))
    cli("wavelet-em a.png -k 2 -o out -c", config(chains=2, inner=9))
    printed = cli("wavelet-em a.png --resume -c", config(**load("out/a.report.json")["settings"]))
    assert "Note" not in printed and "1 skipped" in printed


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ("--wavelet db2", "--solver gem"),
        ("--set inner=9", "--solver gem"),
        ("--connected", "--labels"),
        ("--unlabelled 0", "--labels"),
        ("--model m.segmodel --features texture", "classes that this run fits"),
        ("--write probs --labels-format tif", "labels in --write"),
    ],
)
def test_an_idle_option_is_refused_with_what_it_needs(cli, options, needed):
    assert f"it needs {needed}" in cli("wavelet-em --print-config", options, status=2)


def test_a_config_and_the_command_line_may_meet_each_others_needs(cli):
    assert "wavelet has no effect here" in cli("wavelet-em --print-config -c", config(wavelet="db2"))
    assert "wavelet: db2" in cli("wavelet-em --print-config --solver gem -c", config(wavelet="db2"))
    assert "wavelet: db2" in cli("wavelet-em --print-config --wavelet db2 -c", config(solver="gem"))
    with pytest.raises(segtool.SegtoolError, match="--solver gem"):
        segtool.wavelet_em(np.eye(8), wavelet="db2")
