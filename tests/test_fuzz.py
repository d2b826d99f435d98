"""Whatever a file holds, segtool's own parsers give a result or a clear error. FUZZ=50 runs fifty times as long."""

import contextlib
import io
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import roifile
from helpers import ROOT, SAMPLES, grey, halves, load, save

from segtool.cli.main import main
from segtool.errors import SegtoolError
from segtool.io.groups import read_groups
from segtool.io.stamp import read_stamp
from segtool.io.whole import is_stump, is_whole
from segtool.settings import COMMANDS, declarations

LENGTH = int(os.environ.get("FUZZ", 1))
TRUTH = halves(24, 36)
NUMBERS = [0, -1, 1, 2, 7, 0.5, 1e-40, 1e-320, 255, 65536, 2**31, 2**63, 10**400, 1e38, 1e308, np.inf, np.nan]
ODD = [*NUMBERS, None, True, "", " ", "auto", "x", "é\0", "\udcff", "1,5", "9" * 5000, [], {}, [[]], [None]]
ODD += [[1, 2], [[1, 2], [3]], ["raw", 3], {"mean": 1}, {"1": {}}, [{}], [{"mean": 1e308, "std": 1e-320}]]
SPLICES = b'|\0|\xff\xff\xff\x7f|\xff\xfe|\n|\r|\t|"|,|: |- |[|{|? |&a |*a|<<: |0x_|%YAML 1.3\n---\n'.split(b"|")
SPLICES += [b"!!binary ", b"!!set ", b"!!int ", b"!!bool ", b"!!omap "]


def rounds(count):
    return map(random.Random, range(count * LENGTH))


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 0, 1, 4, 40])] = rng.choice([rng.randbytes(1), rng.choice(SPLICES)])
    return bytes(content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content)


def altered(rng, value):
    """A JSON document with one value changed or dropped."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.05:
        return rng.choice(NUMBERS if isinstance(value, int | float) and rng.random() < 0.7 else ODD)
    copy, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = altered(rng, copy[key])
    if rng.random() < 0.05:
        del copy[key]
    return copy


def altered_array(rng, array):
    if rng.random() < 0.3 or not array.size:
        kind = rng.choice([bool, "i1", "u8", "f2", ">f4", "c8", "U1"])
        with np.errstate(all="ignore"):
            return rng.choice([array.astype(kind), array[..., :-1], array[None], array.T, array[:0], array.sum()])
    array = array.astype(rng.choice([array.dtype, array.dtype, float]))
    with contextlib.suppress(OverflowError, ValueError), np.errstate(all="ignore"):
        array.flat[rng.choice([rng.randrange(array.size), slice(None)])] = rng.choice(NUMBERS)
    return array


@pytest.fixture
def status(capsys):
    def run(line):
        code, printed = main([*line.split(), "-j", "1"]), capsys.readouterr()
        assert code in (0, 1, 2) and "fault in segtool" not in printed.err, printed.err
        assert code == 0 or printed.err.strip()
        return code

    return run


def test_configs(status):
    samples = [path.read_bytes() for path in sorted((ROOT / "configs").iterdir())]
    known = {"mean": [1, 2], "covariance": [[1, 0], [0, 1]], "name": "a", "id": 2, "weight": 1, "colour": "#ff8800"}
    nested = {"classes": [known], "prior": {"mean": 1, "strength": 1, "dof": 3, "scale": 1}}
    statuses = set()
    for rng in rounds(200):
        flat = {rng.choice(list(declarations())): rng.choice(ODD)}
        written = json.dumps(rng.choice([flat, flat, altered(rng, nested)])).encode()
        Path("c.yaml").write_bytes(rng.choice([written, damaged(rng, rng.choice(samples))]))
        statuses.add(status(f"{rng.choice(list(COMMANDS))} --print-config -c c.yaml"))
    assert statuses == {0, 2}


def test_tables_of_groups():
    files, read = sorted((SAMPLES / "collection").rglob("*.jpg")), 0
    for rng in rounds(100):
        Path("g.csv").write_bytes(damaged(rng, (SAMPLES / "groups.csv").read_bytes()))
        with contextlib.suppress(SegtoolError):
            assert len(read_groups(Path("g.csv"), files)) == len(files)
            read += 1
    assert read


def test_stamps(status):
    save("a.png", grey(TRUTH))
    call = "wavelet-em a.png -k 2 -o out --resume"
    assert status(call) == 0
    results = {path: path.read_bytes() for path in sorted(Path("out").iterdir())}
    report = load("out/a.report.json")
    for rng in rounds(60):
        path = rng.choice(list(results))
        restamped = json.dumps(report | {"stamp": altered(rng, report["stamp"])}).encode()
        head, rest = results[path][:400], results[path][400:]
        path.write_bytes(restamped if path.suffix == ".json" else damaged(rng, head) + rest)
        stamp = read_stamp(path)
        assert stamp is None or (isinstance(stamp.source, str) and all(type(k) is int for k in stamp.classes))
        assert not (is_whole(path) and is_stump(path))
        status(call)
        path.write_bytes(results[path])


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def fuzzed_model(rng, source):
    members = members_of(source)
    name = rng.choice(["model.json", rng.choice(list(members))])
    if rng.random() < 0.1:
        members[name] = damaged(rng, members[name])
    elif name == "model.json":
        manifest = json.loads(members[name])
        key = rng.choice(["model"] * 20 + list(manifest))
        members[name] = json.dumps(manifest | {key: altered(rng, manifest[key])})
    else:
        np.save(stream := io.BytesIO(), altered_array(rng, np.load(io.BytesIO(members[name]))))
        members[name] = stream.getvalue()
    return zipped(members)


def test_model_files(status):
    save("a.png", grey(TRUTH)), save("l.png", TRUTH)
    models = sorted((ROOT / "tests/fixtures").glob("*.segmodel"))
    for kind in ("gaussian", "mixture", "logistic", "forest"):
        assert status(f"train a.png --labels l.png --class-model {kind} -o {kind}.segmodel") == 0
        models.append(Path(f"{kind}.segmodel"))
    save("rgb.png", np.dstack([grey(TRUTH, seed) for seed in range(3)]))
    for number, rng in enumerate(rounds(100)):
        (path := Path(f"{number}.segmodel")).write_bytes(fuzzed_model(rng, rng.choice(models)))
        for image in ("a", "rgb"):
            if status(f"wavelet-em {image}.png --model {path} -o out --write probs") == 0:
                np.testing.assert_allclose(load(f"out/{image}.probs.tif").sum(axis=-3), 1, atol=1e-3)
        path.unlink()


def label_files():
    boxes = {"left": [[1, 1], [9, 1], [9, 20], [1, 20]], "right": [[20, 2], [33, 2], [33, 20], [20, 20]]}
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*box, box[0]]]},
            "properties": {"classification": {"name": name, "color": [200, 0, 0]}},
        }
        for name, box in boxes.items()
    ]
    shapes = [{"label": name, "points": box, "shape_type": "polygon"} for name, box in boxes.items()]
    shapes += [{"label": "left", "points": [[4, 4], [6, 6]], "shape_type": kind} for kind in ("circle", "line")]
    roifile.roiwrite("l.zip", [roifile.ImagejRoi.frompoints(box, name=name) for name, box in boxes.items()])
    return {
        "l.geojson": {"type": "FeatureCollection", "features": features},
        "l.json": {"shapes": shapes, "imageHeight": 24, "imageWidth": 36},
        "l.npy": TRUTH,
        "l.zip": members_of("l.zip"),
        "l.png": save("l.png", TRUTH).read_bytes(),
        "l.tif": save("l.tif", np.uint8([[255, 0, 0], [0, 0, 255]])[TRUTH - 1]).read_bytes(),
    }


def write_fuzzed(rng, name, content):
    if name.endswith(".npy"):
        np.save(name, altered_array(rng, content))
    elif name.endswith(".zip"):
        member = rng.choice(list(content))
        Path(name).write_bytes(zipped(content | {member: damaged(rng, content[member])}))
    elif name.endswith("json"):
        Path(name).write_text(json.dumps(altered(rng, content)))
    else:
        Path(name).write_bytes(damaged(rng, content[:250]) + content[250:])


def test_label_files(status):
    save("a.png", grey(TRUTH))
    files, statuses = label_files(), set()
    for rng in rounds(60):
        write_fuzzed(rng, name := rng.choice(list(files)), files[name])
        statuses.add(status(f"wavelet-em a.png --labels {name} --class-model gaussian --features raw -o out"))
    assert {0, 1} <= statuses
