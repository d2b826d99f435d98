import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import SAMPLES, SEGTOOL, blobs, grey, halves, listing, load, noisy, save, shell

from segtool.batch import run

IMAGE = grey(halves())
FOUR = ["a.labels.png", "a.overlay.png", "a.probs.tif", "a.report.json"]


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", IMAGE)


def test_names_follow_the_folder_and_drop_one_extension(cli):
    save("in/deep/b.v2.PNG", IMAGE, format="PNG")
    for junk in ("notes.txt", "._a.png", ".hidden/c.png", "Thumbs.db"):
        Path("in", junk).parent.mkdir(exist_ok=True)
        Path("in", junk).write_text("junk")
    cli("wavelet-em in --write labels")
    assert listing("segtool-out") == ["a.labels.png", "deep/b.v2.labels.png"]


def test_own_outputs_are_never_inputs(cli):
    for _ in range(2):
        assert "1 segmented" in cli("wavelet-em in -o in")
        cli("report in")


def test_inputs_that_share_an_output_stop_everything(cli):
    save("in/a.tif", IMAGE)
    assert "would share" in cli("wavelet-em in -o out", status=2)
    assert not Path("out").exists()


def test_a_dry_run_writes_nothing(cli):
    assert "axes YX, 1 band(s) -> out/a.labels.png" in cli("dp-mrf in -o out --dry-run")
    assert not Path("out").exists()


def test_one_bad_file_does_not_stop_the_others(cli):
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:300])
    Path("in/empty.tif").touch()
    printed = shell("wavelet-em", "in", "-o", "out", "-j", 2, status=1).stderr
    assert "cut.png" in printed and "empty.tif" in printed and "Traceback" not in printed
    assert listing("out") == [*FOUR, "cut.failed.json", "empty.failed.json"]
    save("in/cut.png", IMAGE)
    cli("wavelet-em in/cut.png -o out")
    assert "cut.failed.json" not in listing("out")


def test_another_sources_results_are_never_silently_replaced(cli):
    cli("wavelet-em in -o out")
    save("other/a.png", IMAGE[::-1])
    assert "../in/a.png" in cli("wavelet-em other -o out", status=2)
    assert "--overwrite" in cli("wavelet-em other -o out --write labels --labels-format tif", status=2)
    cli("wavelet-em other -o out --overwrite --write labels")
    assert listing("out") == ["a.labels.png"]
    save("out/a.overlay.png", IMAGE)
    assert "another program" in cli("wavelet-em other -o out", status=2)


def test_an_empty_file_needs_overwrite_too(cli):
    Path("a.labels.png").touch()
    assert "--overwrite" in cli("wavelet-em in -o .", status=2)


def test_an_input_is_never_replaced(cli):
    save("in/a.labels.png", halves())
    assert "is an input" in cli("wavelet-em in/a.png --labels in/a.labels.png -o in --overwrite", status=2)


def test_a_rerun_removes_what_it_makes_stale_and_keeps_what_is_current(cli):
    cli("wavelet-em in -o out -k 2")
    cli("wavelet-em in -o out -k 2 --write labels")
    assert listing("out") == FOUR
    cli("wavelet-em in -o out -k 3 --write labels --labels-format tif")
    assert listing("out") == ["a.labels.tif"]


def test_resume_skips_exactly_the_unchanged(cli):
    save("in/b.png", IMAGE), save("l/a.png", halves()), save("l/b.png", halves())
    command = "wavelet-em in --labels l -o out --resume"
    cli(command)
    os.utime("in/a.png")
    assert "2 skipped" in cli(command, "-j 1 --memory 4G")
    for change in (
        lambda: save("in/a.png", IMAGE + 1),
        lambda: save("l/a.png", halves() * 2),
        Path("out/b.probs.tif").unlink,
    ):
        change()
        assert "1 segmented, 1 skipped" in cli(command)
    assert "2 segmented" in cli(command, "--smoothness 2")


def test_resume_notices_a_new_model_and_survives_moving_the_project(cli):
    for classes in (2, 1):
        cli("train in -o m.segmodel -k", classes)
        assert "1 segmented" in cli("wavelet-em in --model m.segmodel -o out --resume")
    Path("moved").mkdir()
    for name in ("in", "out"):
        shutil.move(name, "moved")
    assert "1 skipped" in cli("wavelet-em moved/in --model m.segmodel -o moved/out --resume")


@pytest.mark.parametrize("command", ["wavelet-em", "dp-mrf", "hdp"])
def test_labels_do_not_depend_on_jobs_or_order(cli, command):
    names = [save(f"many/{i}.tif", noisy(blobs((64, 64), 3, i), 0.8, i)) for i in range(4)]
    cli(command, *names, "-o one")
    shell(command, *names[::-1], "-o", "two", "-j", 2)
    for i in range(4):
        np.testing.assert_array_equal(load(f"one/{i}.probs.tif"), load(f"two/{i}.probs.tif"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_batch_leaves_whole_files_and_no_workers(cli, stop):
    for i in range(24):
        save(f"many/{i}.tif", noisy(blobs((200, 200), seed=i % 2), 1.0, i))
    process = subprocess.Popen(
        [*SEGTOOL, "wavelet-em", "many", "-o", "out", "-j", "2", "-k", "4"], stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and len(list(Path("out").glob("*.json"))) < 3:
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -9)
    assert all(w.status() == psutil.STATUS_ZOMBIE for w in psutil.wait_procs(workers, timeout=2)[1])
    for path in Path("out").glob("[0-9]*"):
        assert len(load(path))
    assert "skipped" in cli("wavelet-em many -o out -k 4 --resume")
    assert len(listing("out")) == 96


def test_a_full_disk_loses_nothing(cli):
    save("big.tif", noisy(blobs((200, 200))))
    cli("wavelet-em big.tif -o out -k 4")
    before = {name: Path("out", name).read_bytes() for name in listing("out")}
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    assert "disk" in shell("wavelet-em", "big.tif", "-o", "out", "-k", 3, status=1, preexec_fn=limit).stderr
    assert {name: Path("out", name).read_bytes() for name in listing("out") if name != "big.failed.json"} == before


@pytest.mark.skipif(sys.platform != "linux", reason="the workers must inherit the patch")
def test_a_file_that_kills_its_worker_fails_alone():
    for name in "bcdefg":
        save(f"in/{name}.png", IMAGE)
    script = f"""
import os, sys, {run.__name__} as run
from segtool.cli.main import main
fit = run._fit
run._fit = lambda job, *rest: os._exit(9) if job.name.name == "c" else fit(job, *rest)
sys.exit(main("wavelet-em in -o out -j 2 --write labels".split()))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300).returncode == 1
    assert listing("out") == sorted(["c.failed.json", *(f"{name}.labels.png" for name in "abdefg")])


@pytest.mark.slow
def test_the_sample_makefile_sweeps_in_parallel_on_a_cold_cache_then_survives_damage_to_it(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    make = ["make", "-j2", "-C", SAMPLES, f"OUT={tmp_path}/sweep", f"SEGTOOL={' '.join(SEGTOOL)}", "VALUES=0.5 4"]
    subprocess.run(make, check=True, capture_output=True, env=environment)
    assert len(list(Path("sweep").glob("*/*.labels.png"))) == 6
    assert subprocess.run([*make, "-q"], capture_output=True).returncode == 0
    again = ["wavelet-em", SAMPLES / "collection/town/town1.jpg", "-k", 2]
    assert "Compiling" not in shell(*again, env=environment).stderr
    for cached in Path("cache").rglob("gaussian*"):
        cached.write_bytes(cached.read_bytes()[:40])
    assert shell(*again, env=environment).stderr.count("Compiling") == 1
    assert "Compiling" not in shell(*again, env=environment).stderr
