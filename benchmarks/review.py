"""The results page beside the runs that it shows, and the paper's own solver."""

import shutil
from pathlib import Path

from measure import known, noisy, picture, regions, save, segtool, show

OUTPUTS = "--write labels,probs,overlay,report"


def _bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def report():
    """report on 1,000 results, beside segmenting them; then again, with nothing or ten of them changed."""
    batches = {
        "known classes, 64 a side": (lambda seed: noisy(regions((64, 64), seed=seed)), "tif", known()),
        "known classes, 256 a side": (lambda seed: noisy(regions((256, 256), seed=seed)), "tif", known()),
        "photographs, 256 a side": (lambda seed: picture((256, 256), seed=seed)[0], "jpg", "-k 4"),
    }
    for title, (image, extension, options) in batches.items():
        print(f"  {title}")
        for seed in range(1000):
            save(f"in/{seed}.{extension}", image(seed))
        show("  segmenting", segtool(f"wavelet-em in {options} {OUTPUTS}").seconds, " s")
        show("  report", segtool("report out").seconds, " s")
        show(
            "  the page's files, as a share of the results",
            _bytes("out/.gallery") / (_bytes("out") - _bytes("out/.gallery")),
        )
        show("  again", segtool("report out").seconds, " s")
        segtool(f"wavelet-em {' '.join(f'in/{n}.{extension}' for n in range(10))} {options} {OUTPUTS} --seed 1")
        show("  with ten changed", segtool("report out").seconds, " s")
        shutil.rmtree("in"), shutil.rmtree("out")


def gem():
    """--solver gem at 1,024 a side, whole command, in each of its forms."""
    save("a.tif", noisy(regions((1024, 1024)), 0.7))
    for options, repeats in (("", 3), ("--decimated", 1), ("--threshold 0.5", 1)):
        line = f"wavelet-em a.tif {known(4, 0.7)} --solver gem {options} {OUTPUTS}"
        show(options or "BayesShrink, undecimated Haar", segtool(line, repeats).seconds, " s")


BENCHMARKS = [report, gem]
