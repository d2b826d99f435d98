"""Configs as people type them, and their mistakes."""

from pathlib import Path

import pytest
from helpers import ROOT, SAMPLES, config, error, grey, halves, known, load, save


def test_the_command_line_beats_the_file_which_beats_the_defaults(cli):
    printed = cli("wavelet-em --print-config --seed 3 --set levels=3 -c", config(seed=1, levels=2, smoothness=2))
    assert {"seed: 3", "levels: 3", "smoothness: 2.0", "solver: fast"} <= set(printed.splitlines())


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_printed_settings_are_a_config(cli, path):
    command = path.read_text().split("segtool ")[1].split()[0]
    Path("again.yaml").write_text(printed := cli(command, "--print-config -c", path))
    assert cli(command, "--print-config -c again.yaml") == printed


def test_the_papers_experiment(cli):
    cli("wavelet-em", SAMPLES / "phantom.tif", "-o out -c", ROOT / "configs/paper-experiment.yaml")
    assert error(load("out/phantom.labels.png"), load(SAMPLES / "phantom_truth.png")) <= 0.006


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("smoothnes: 2", "did you mean 'smoothness'"),
        ("solver: gemm", "did you mean 'gem'"),
        ("smoothness: -1", "smoothness must be a number"),
        ("smoothness: .nan", "smoothness must be a number"),
        ("smoothness: true", "smoothness must be a number"),
        ("wavelet: bior2.2", "orthogonal"),
        ("chains: 0", "chains must be"),
        ("classes: [{mean: 1, sdt: 1}]", "did you mean 'std'"),
        ("classes: [{mean: [1, 2], covariance: [[1, 5], [5, 1]]}]", "positive semi-definite"),
        ("classes:\n- mean: 1,5\n  std: 1", "mean must be"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("- 1", "key: value"),
        ("seed: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "nests"),
        ("a: &a [" + "1," * 200 + "]\nb: &b [" + "*a," * 200 + "]\nc: [" + "*b," * 200 + "]", "expands"),
    ],
    ids=lambda value: value[:20],
)
def test_config_mistakes_are_named(cli, text, expected):
    Path("c.yaml").write_text(text)
    assert expected in cli("wavelet-em --print-config -c c.yaml", status=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configs_as_people_type_them(cli, encoding):
    Path("c.yaml").write_text(
        "---\r\n# é\r\nSolver: GEM\r\nlabels-format: TIFF\r\nepsilon: 1e-2\r\ndecimated: yes\r\nfeatures: Color\r\n",
        encoding,
    )
    expected = {"solver: gem", "labels_format: tif", "epsilon: 0.01", "decimated: true", "features: [colour]"}
    assert expected <= set(cli("wavelet-em --print-config -c c.yaml").splitlines())


def test_pasted_spaces_and_wide_letters(cli):
    Path("c.yaml").write_text("solver:\u00a0\uff47\uff45\uff4d", "utf-8")
    assert "solver: gem" in cli("wavelet-em --print-config -c c.yaml")


@pytest.mark.parametrize("name", ["007", "0.50", "2024-01-05", "1.5"])
def test_a_config_keeps_text_as_it_was_typed(cli, name):
    save("in/a.png", grey(halves()))
    Path("c.yaml").write_text(
        f"output:\t{name}\nquiet: true\nsmoothness: 1.0\nclasses: [{{name: 010, mean: 50, std: 05}}]"
    )
    assert cli("wavelet-em in -c c.yaml") == ""
    assert load(f"{name}/a.report.json")["classes"][0]["name"] == "010"


def test_the_command_lines_source_of_classes_beats_the_configs(cli):
    save("in/a.png", grey(halves()))
    cli("train in -k 2 -o m.segmodel")
    cli("wavelet-em in -o out --model m.segmodel -c", config(classes=known()))
    assert error(load("out/a.labels.png"), halves()) == 0
