"""What Windows and macOS do differently, simulated, and the ways to start a worker."""

import io
import multiprocessing
import ntpath
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import grey, halves, listing, load, save, shell
from rasters import raster

from segtool.batch import outputs, pool
from segtool.cli.main import main

IMAGE = grey(halves())


def test_an_input_on_another_drive_is_stamped_with_its_whole_path(cli, monkeypatch):
    save("in/a.png", IMAGE)
    with monkeypatch.context() as patched:
        patched.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
        cli(call := "wavelet-em in -k 2 -o out --resume")
        assert "1 skipped" in cli(call)
    assert load("out/a.report.json")["stamp"]["source"] == Path("in/a.png").resolve().as_posix()


def test_names_that_differ_only_in_case_are_refused_where_the_disk_ignores_it(cli, monkeypatch):
    save("one/Cell.png", IMAGE), save("two/cell.png", IMAGE)
    Path("probe").touch()
    assert outputs.ignores_case(Path("out")) == Path("PROBE").exists()
    monkeypatch.setattr(outputs, "ignores_case", lambda folder: True)
    assert "ignores case" in cli("wavelet-em one two -o out", status=2)
    monkeypatch.setattr(outputs, "ignores_case", lambda folder: False)
    cli("wavelet-em one two -o out --dry-run")


def test_csv_keeps_single_line_ends_on_a_console_that_translates_them(monkeypatch):
    save("a/x.png", halves()), save("b/x.png", halves())
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), newline="\r\n", write_through=True))
    assert main(["evaluate", "a", "b", "--csv"]) == 0
    assert b"\r\n" in console.buffer.getvalue() and b"\r\r" not in console.buffer.getvalue()


@pytest.mark.slow
def test_no_more_processes_start_than_windows_can_wait_on(cli, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        most = runpy.run_path(pool.__file__)["MOST_PROCESSES"]
    sizes, real = [], pool.processes
    monkeypatch.setattr(pool, "MOST_PROCESSES", most)
    monkeypatch.setattr(pool, "processes", lambda count: sizes.append(count) or real(1))
    for i in range(64):
        save(f"in/{i}.png", IMAGE[:8, 16:24])
    cli("wavelet-em in -k 2 --write labels -j 128 --memory 1T")
    assert sizes == [61]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_give_the_same_labels_however_they_are_started(cli, monkeypatch, method):
    for seed in range(2):
        save(f"in/{seed}.png", grey(halves(), seed))
    cli("wavelet-em in -k 2 -o alone --write labels")
    context = multiprocessing.get_context(method)
    monkeypatch.setattr(multiprocessing, "get_context", lambda method=None: context)
    assert "2 segmented" in cli("wavelet-em in -k 2 -o out --write labels -j 2")
    assert listing("out") == ["0.labels.png", "1.labels.png"]
    for name in listing("out"):
        np.testing.assert_array_equal(load(f"out/{name}"), load(f"alone/{name}"))


@pytest.mark.slow
def test_the_commands_fork_before_they_start_a_thread():
    save("in/a.png", IMAGE), raster("in/b.tif", IMAGE)
    warning = os.environ | {"PYTHONWARNINGS": "always::DeprecationWarning"}
    for command in ("wavelet-em in -k 2 -o out/em", "hdp in -o out/hdp", "report out"):
        assert "multi-threaded" not in shell(*command.split(), "-j", 2, env=warning).stderr
