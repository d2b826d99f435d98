"""How time and memory grow with pixels, classes, files and cores."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from measure import cost, known, noisy, picture, regions, save, seconds, segtool, show

import segtool as api


def scaling():
    """wavelet-em against pixels and classes, from Python, so that start-up hides nothing."""

    def timed(side, count):
        image, classes = noisy(regions((side, side), count, 96)), [{"mean": k + 1, "std": 0.5} for k in range(count)]
        return seconds(lambda: api.wavelet_em(image, classes=classes), 3) / image.size

    usual = timed(2048, 4)
    show("time per pixel at 4,096 a side over 2,048", timed(4096, 4) / usual)
    for count in (2, 16):
        show(f"time per class with {count} over 4", timed(2048, count) / count / (usual / 4))


def cube(bands, classes, side=1024):
    """Saves a.tif, strokes.png and known.yaml."""
    rng, truth = np.random.default_rng(0), regions((side, side), classes, side // 8 if classes < 20 else 48)
    means = (rng.uniform(1, 3, (classes + 1, bands)) if bands > 1 else 3 * np.c_[: classes + 1]).astype(np.float32)
    image = means[truth] + rng.standard_normal((side, side, bands), np.float32)
    save("a.tif", image.squeeze(), photometric="minisblack", planarconfig="contig" if bands > 1 else None)
    save("strokes.png", truth * (np.arange(side) % 32 == 0)[:, None].astype(np.uint8))
    Path("known.yaml").write_text(f"classes: {[{'mean': mean, 'std': 1} for mean in means[1:].tolist()]}")


def depth():
    """Time and peak memory against bands and classes: a megapixel, all four outputs, under --memory 256M."""
    for sizes in ([(20, 4), (200, 4)], [(1, 10), (1, 100)]):
        first = {}
        for bands, classes in sizes:
            cube(bands, classes)
            taught = "--labels strokes.png --unlabelled 0 --label-kind classes"
            segtool(f"train a.tif {taught} --class-model forest -o m.segmodel")
            lines = {"known": "-c known.yaml", "found": f"-k {classes}", "a trained forest": "--model m.segmodel"}
            lines = {name: f"wavelet-em {line}" for name, line in lines.items()} | {"dp-mrf": "dp-mrf"}
            for name, line in lines.items():
                try:
                    run = segtool(f"{line} a.tif --memory 256M --write labels,probs,overlay,report")
                except RuntimeError as refusal:
                    print(f"  {name}: {str(refusal).partition('a.tif: ')[2].splitlines()[0]}")
                    continue
                show(
                    f"{bands} band(s), {classes} classes, {name} ({run.seconds:.1f} s, {run.mebibytes:.0f} MiB), "
                    "time over a tenth as many",
                    run.seconds / first.setdefault(name, run.seconds),
                )


def photo_folder(name, count, shape=(321, 481)):
    Path(name).mkdir()
    for i in range(count):
        save(f"{name}/{i}.jpg", picture(shape, seed=i)[0]) if i < 50 else os.link(
            f"{name}/{i % 50}.jpg", f"{name}/{i}.jpg"
        )


def batches():
    """Cores, outputs, many files and start-up."""
    photo_folder("photos", 200)
    one, two = (segtool(f"wavelet-em photos -k 5 -j {jobs}") for jobs in (1, 2))
    show(f"200 photos, two cores' speed over one's ({two.seconds:.1f} s)", one.seconds / two.seconds)
    show(
        "all four outputs' time over labels alone",
        segtool("wavelet-em photos -k 5 -j 2 --write labels,probs,overlay,report").seconds / two.seconds,
    )
    photo_folder("few", 200, (48, 48)), photo_folder("many", 2000, (48, 48))
    show(
        "peak memory for 2,000 files over 200",
        segtool("wavelet-em many -k 2").mebibytes / segtool("wavelet-em few -k 2").mebibytes,
    )
    Path("bare.py").write_text("import numba\n@numba.njit(cache=True)\ndef f(x):\n    return x + 1\nf(1)\n")
    tiny = segtool("wavelet-em few/0.jpg -k 2 --write labels,probs,overlay,report", 5)
    show(
        f"a tiny image's time over one cached numba call ({tiny.seconds:.2f} s)",
        tiny.seconds / cost(sys.executable, "bare.py", repeats=5).seconds,
    )


def light():
    """What looking for a bias field costs, without labels."""
    photo_folder("small", 60, (256, 256))
    usual, even = (segtool(f"wavelet-em small -k 3 {option}", 3) for option in ("", "--light none"))
    show(f"60 small images, time over that under --light none ({usual.seconds:.1f} s)", usual.seconds / even.seconds)


def collections():
    """hdp beside dp-mrf, and at 100 and 1,000 photos."""
    photo_folder("hundred", 100), photo_folder("thousand", 1000)
    hundred, thousand = segtool("hdp hundred"), segtool("hdp thousand")
    show(
        f"hdp's time on 100 photos over dp-mrf's ({hundred.seconds:.1f} s)",
        hundred.seconds / segtool("dp-mrf hundred").seconds,
    )
    show("time per photo at 1,000 over 100", thousand.seconds / hundred.seconds / 10)
    show("peak memory at 1,000", thousand.mebibytes, " MiB")


def large(sides=(4096, 16384), commands=("wavelet-em -k 4", "dp-mrf")):
    """Streamed scenes: the four-class phantom at noise 0.5, as tiled float32."""
    truth, rates = regions((4096, 4096), size=96), {}
    for side in sides:
        corners = [(y % 4096, x % 4096) for y in range(0, side, 512) for x in range(0, side, 512)]
        tiles = (noisy(truth[y : y + 512, x : x + 512], seed=i) for i, (y, x) in enumerate(corners))
        tifffile.imwrite("a.tif", tiles, shape=(side, side), dtype="f4", tile=(512, 512), bigtiff=True)
        for command in commands:
            run = segtool(f"{command} a.tif --labels-format tif")
            labels = tifffile.imread("out/a.labels.tif").reshape(side // 4096, 4096, -1, 4096)
            right = 100 * np.mean([(row == truth[:, None]).mean() for row in labels])
            rate = rates.setdefault(command, run.seconds / side**2)
            show(
                f"{command} at {side:,} ({run.seconds:.1f} s, {run.mebibytes:.0f} MiB, {right:.2f}% right), "
                f"time per pixel over {sides[0]:,}'s",
                run.seconds / side**2 / rate,
            )


def gigapixel():
    """One scene of 32,768 a side. Needs 5 GB of disk."""
    large((4096, 32768), ["wavelet-em -k 4"])


def matrix():
    """Seconds for every command, mode, feature set, class model and output: from the shell / from Python."""
    for side, bands in ((256, 1), (256, 3), (256, 200), (1024, 1), (1024, 3), (1024, 200), (4096, 1), (4096, 3)):
        image, truth = (
            picture((side, side), size=side // 3) if bands == 3 else (None, regions((side, side), size=side // 3))
        )
        if bands != 3:
            image = noisy(truth[..., None] * np.linspace(1, 0.5, bands, dtype=np.float32)).squeeze()
        strokes = truth * (np.arange(side) % (side // 8) < 2)[:, None].astype(np.uint8)
        scores = np.array([0.1 + 0.6 * (truth == k) for k in range(1, 5)], np.float32)
        save("a.tif", image, **({"photometric": "minisblack", "planarconfig": "contig"} if bands > 3 else {}))
        save("strokes.png", strokes), np.save("scores.npy", scores)
        cases = {
            "wavelet-em": {},
            "wavelet-em -k 4": {"classes": 4},
            "wavelet-em --scores scores.npy": {"scores": scores},
        }
        if bands == 1:
            cases[f"wavelet-em {known()}"] = {"classes": [{"mean": k, "std": 0.5} for k in range(1, 5)]}
        if side == 256:
            cases["wavelet-em -k 4 --solver gem"] = {"classes": 4, "solver": "gem"}
        for kind in ("raw", "texture", "context") if bands < 200 else ("texture",):
            cases[f"wavelet-em -k 4 --features {kind}"] = {"classes": 4, "features": kind}
        for kind in ("gaussian", "mixture", "kde", "logistic", "forest"):
            cases[f"wavelet-em --labels strokes.png --class-model {kind}"] = {"labels": strokes, "class_model": kind}
        cases |= {
            "wavelet-em --labels strokes.png --connected": {"labels": strokes, "connected": True},
            "dp-mrf": {},
            "hdp": {},
        }
        print(f"  {side} x {side} x {bands}")
        for line, options in cases.items():
            function, argument = getattr(api, line.split()[0].replace("-", "_")), [image] if line == "hdp" else image
            inside = seconds(partial(function, argument, axes="YXC"[: image.ndim], **options))
            print(f"    {line}: {segtool(f'{line} a.tif').seconds:.2f} / {inside:.2f}", flush=True)
        outputs = [
            f"wavelet-em a.tif -k 4 --write labels,{kinds}" for kinds in ("probs", "overlay", "probs,overlay,report")
        ]
        save("truth.png", truth)
        for line in (
            *outputs,
            "evaluate out truth.png",
            "report out",
            "train a.tif -k 4 -o m.segmodel",
            "wavelet-em a.tif --model m.segmodel",
        ):
            print(f"    {line}: {segtool(line).seconds:.2f}", flush=True)
