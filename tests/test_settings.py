"""Options, configs, tables of groups and model files."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SAMPLES, config, error, grey, halves, known, load, photo, save

import segtool
from segtool import SegtoolError
from segtool.io.groups import read_groups

FIXTURES = ROOT / "tests/fixtures"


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


def test_the_command_line_beats_the_file_which_beats_the_defaults(cli):
    printed = cli("wavelet-em --print-config --seed 3 --set inner=9 -c", config(seed=1, inner=2, smoothness=2))
    assert {"seed: 3", "inner: 9", "smoothness: 2.0", "solver: fast"} <= set(printed.splitlines())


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
        ("chains: 2", "setting of dp-mrf and hdp"),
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


def test_pasted_spaces_and_wide_letters(cli):
    Path("c.yaml").write_text("solver:\u00a0\uff47\uff45\uff4d", "utf-8")
    assert "solver: gem" in cli("wavelet-em --print-config -c c.yaml")


def test_spellings_of_a_category_are_one_group():
    Path("g.csv").write_text("é 1,park\nb,PARK.", "utf-8")
    assert read_groups(Path("g.csv"), FILES) == ["park", "park"]


FILES = [Path("photos/town/é 1.jpg"), Path("photos/park/b.jpg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "file,group\né 1.jpg,town\nb.jpg,park\n",
        "town/é 1.jpg;town\r\n\r\n;\r\npark\\B.JPG ; park \r\n",
        'Survey of May\n\nCategory\tImage\n"town"\t"é 1"\npark\t./park/b.jpg\n',
        "sep=,\nid,file,notes,Group\n1,é 1.jpg,wet,town\n2,b.jpg,,park\n3,absent.jpg,,sea\n",
    ],
)
def test_tables_of_groups_as_people_save_them(text, encoding):
    Path("g.csv").write_bytes(text.encode(encoding))
    assert read_groups(Path("g.csv"), FILES) == ["town", "park"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b.jpg,park", "no row for"),
        ("é 1,x\nb,y\nb,z", "line 3"),
        ("é 1,x\nb,", "no category"),
        ("é 1,x,y\nb,z,w", "which column"),
        ("", "no row names"),
    ],
)
def test_doubtful_tables_name_the_cause(text, expected):
    Path("g.csv").write_text(text, "utf-8")
    with pytest.raises(SegtoolError, match=expected):
        read_groups(Path("g.csv"), FILES)


@pytest.mark.parametrize(
    "text",
    [
        ",file,group\n1,2.png,b\n2,1.png,a\n",
        "file,group_size,group\n1,5,a\n2,5,b\n",
        "image,label_path,scene_type\n1,x,a\n2,y,b\n",
        "C:\\data\\i\\1.png;a\n/mnt/old/i/2.png;b\n",
    ],
)
def test_tables_of_groups_with_misleading_columns(text):
    Path("g.csv").write_text(text)
    assert read_groups(Path("g.csv"), [Path("i/1.png"), Path("i/2.png")]) == ["a", "b"]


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


@pytest.mark.parametrize("kind", ["gaussian", "mixture", "logistic", "forest", "histograms", "log"])
def test_version_1_models_still_give_their_labels(kind):
    # With no smoothing the labels show what the file holds, whatever the solver's tuning.
    labels = segtool.wavelet_em(photo()[::2, ::2], model=FIXTURES / f"v1-{kind}.segmodel", smoothness=0).labels
    assert error(labels, load(FIXTURES / f"v1-{kind}.png")) < 0.002


def rewritten(change):
    with zipfile.ZipFile(FIXTURES / "v1-forest.segmodel") as source, zipfile.ZipFile("m.segmodel", "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        manifest = json.loads(parts.pop("model.json"))
        change(manifest, parts)
        for name, content in (parts | {"model.json": json.dumps(manifest)}).items():
            target.writestr(name, content)


def with_children(make):
    def change(manifest, parts):
        name, stream = manifest["model"]["likelihood"]["child"]["array"], io.BytesIO()
        np.save(stream, make(np.load(io.BytesIO(parts[name]))), allow_pickle=True)
        parts[name] = stream.getvalue()

    return change


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda manifest, _: manifest.update(format=2), "newer segtool"),
        (lambda manifest, _: manifest["model"]["classes"].pop(), "damaged"),
        (with_children(lambda child: child + np.uint32(10**6)), "damaged"),
        (with_children(lambda child: child * np.uint32(0)), "damaged"),
        (with_children(lambda child: child.astype(object)), "damaged"),
    ],
)
def test_damaged_models_are_refused(cli, change, expected):
    rewritten(change)
    assert expected in cli("wavelet-em", SAMPLES / "coffee.png", "--model m.segmodel", status=2)


def test_a_model_names_a_wrong_band_count(cli):
    save("a.png", grey(halves()))
    assert "3 band(s) but the image has 1" in cli("wavelet-em a.png --model", FIXTURES / "v1-forest.segmodel", status=1)
