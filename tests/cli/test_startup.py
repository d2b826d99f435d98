"""A plain run waits for no library that only other files and options need."""

import subprocess
import sys

import pytest
from helpers import config, grey, halves, known, noisy, save

HEAVY = {"rasterio", "pyogrio", "shapely", "nibabel", "zarr", "h5py", "pydicom", "pywt"}
HEAVY |= {"sklearn", "skimage", "torch", "timm", "dask", "distributed", "psutil", "tqdm", "charset_normalizer"}
HEAVY |= {"scipy.linalg", "scipy.ndimage", "scipy.optimize", "scipy.sparse", "scipy.special", "scipy.stats"}
HEAVY |= {"numba.np.arrayobj"}  # which only compiling needs
SCRIPT = "import sys; from segtool.cli.main import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"


@pytest.mark.parametrize("call", ["a.tif -c config.yaml", "a.png -k 2", "a.png"])
def test_a_plain_run_imports_no_heavy_library(cli, call):
    save("a.tif", noisy(halves())), save("a.png", grey(halves())), config(classes=known())
    cli("wavelet-em", call)  # compiling loads more
    words = [sys.executable, "-c", SCRIPT, "wavelet-em", *call.split()]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())
    assert "numpy" in loaded and not HEAVY & loaded


def test_looking_at_results_needs_no_compiler(cli):
    save("a.png", grey(halves()))
    cli("wavelet-em a.png -k 2 -o out")
    done = subprocess.run([sys.executable, "-c", SCRIPT, "report", "out"], capture_output=True, text=True, check=True)
    assert "numpy" in done.stdout.split() and "numba" not in done.stdout.split()
