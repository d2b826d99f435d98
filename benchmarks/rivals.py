"""segtool beside the tools that a user would pick instead."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
from measure import cost, known, load, noisy, peer, picture, regions, save, segtool, show, wrong
from scipy import ndimage


def versus(name, ours, theirs, our_errors=None, their_errors=None):
    show(f"times as fast as {name} ({ours.seconds:.2f} s against {theirs.seconds:.1f})", theirs.seconds / ours.seconds)
    if our_errors is not None:
        show(f"errors over {name}'s ({our_errors:.2f}% against {their_errors:.2f})", our_errors / their_errors)


def cuts():
    """wavelet-em with known classes, beside graph cuts and GRASS i.smap."""
    truth = regions((2048, 2048), size=96)
    save("a.tif", noisy(truth))
    ours, theirs = segtool(f"wavelet-em a.tif {known()}", 3), peer("graph_cuts", "a.tif", "cut.png")
    versus("PyMaxflow", ours, theirs, wrong(load("out/a.labels.png"), truth), wrong(load("cut.png"), truth))
    if not shutil.which("grass"):
        return print("  GRASS is not installed")
    truth = regions((4096, 4096), size=96)
    save("a.tif", noisy(truth)), save("truth.tif", truth)
    read = "r.in.gdal -o a.tif out=image --overwrite && g.region raster=image"
    learn = "r.in.gdal -o truth.tif out=truth && i.group all subgroup=all input=image"
    learn += " && i.gensigset truth group=all subgroup=all signaturefile=s maxsig=1"
    cost("grass", "-c", "XY", "place", "--exec", "sh", "-c", f"{read} && {learn}")
    label = "i.smap group=all subgroup=all signaturefile=s output=map --overwrite"
    label += " && r.out.gdal -c map output=smap.tif --overwrite"
    ours, theirs = (
        segtool(f"wavelet-em a.tif {known()}", 3),
        cost("grass", "place/PERMANENT", "--exec", "sh", "-c", f"{read} && {label}", repeats=2),
    )
    versus("i.smap", ours, theirs, wrong(load("out/a.labels.png"), truth), wrong(load("smap.tif"), truth))
    show("peak memory at 16 megapixels", ours.mebibytes, " MiB")


def learning():
    """Cut-outs beside GrabCut, and train-and-apply beside a random forest."""
    Path("theirs").mkdir()
    for i in range(10):
        image, truth = picture((480, 640), seed=i, size=200)
        inside = ndimage.binary_erosion(truth == np.bincount(truth.ravel()).argmax(), iterations=8)
        outside, lines = ~ndimage.binary_dilation(inside, iterations=20), (np.arange(480) % 120 < 3)[:, None]
        save(f"photos/{i}.jpg", image), save(f"strokes/{i}.png", (lines * (inside + 2 * outside)).astype(np.uint8))
    versus(
        "GrabCut",
        segtool("wavelet-em photos --labels strokes --connected", 2),
        peer("grabcut", "photos", "strokes", "theirs"),
    )
    truths = {}
    for i in range(9):
        image, truths[i] = picture((640, 800), 5, i)
        save(f"{'train' if i < 3 else 'unseen'}/{i}.jpg", image), save(f"truth/{i}.png", truths[i])
    steps = [segtool("train train --labels truth -o m.segmodel", 2), segtool("wavelet-em unseen --model m.segmodel", 2)]
    theirs = peer("forest", "train", "truth", "unseen", "theirs")
    errors = [
        np.mean([wrong(load(name.format(i)), truths[i]) for i in range(3, 9)])
        for name in ("out/{}.labels.png", "theirs/{}.png")
    ]
    versus("a random forest", steps[0]._replace(seconds=steps[0].seconds + steps[1].seconds), theirs, *errors)


def volumes():
    """A brain under a 40% bias field, beside N4 with Atropos. Needs nilearn and antspyx in PEER_PYTHON."""
    where = "import nilearn; print(nilearn.__path__[0])"
    found = subprocess.run([os.environ.get("PEER_PYTHON", sys.executable), "-c", where], capture_output=True, text=True)
    if found.returncode:
        return print("  nilearn is not installed")
    template, grey, white = (
        nibabel.load(next(Path(found.stdout.strip(), "datasets/data").glob(f"mni_icbm152_{kind}*")))
        for kind in ("t1", "gm", "wm")
    )
    values, tissues = (
        template.get_fdata(),
        np.array([each.get_fdata() / each.get_fdata().max() for each in (grey, white)]),
    )
    inside = values > 0.2 * values.max()
    truth = inside * (np.argmax([1 - tissues.sum(axis=0), *tissues], axis=0) + 1)
    field = np.linspace(-1, 1, values.shape[1])[:, None] + np.cos(np.linspace(-1, 2, values.shape[2]))
    field = np.broadcast_to(field, values.shape)
    image = noisy(values * (0.8 + 0.4 * (field - field[inside].min()) / np.ptp(field[inside])), 0.025 * values.max())
    for name, volume in (("brain", np.abs(image).astype(np.float32)), ("mask", inside.astype(np.uint8))):
        nibabel.save(nibabel.Nifti1Image(volume, template.affine), f"{name}.nii")
    ours = segtool("wavelet-em brain.nii -k 3 --mask mask.nii", 2)
    versus("N4 and Atropos", ours, peer("atropos", "brain.nii", "mask.nii", "theirs.nii.gz"))
    for path in ("out/brain.labels.nii.gz", "theirs.nii.gz"):
        labels = np.asarray(nibabel.load(path).dataobj)
        dice = [2 * ((labels == k) & (truth == k)).sum() / ((labels == k).sum() + (truth == k).sum()) for k in (2, 3)]
        show(f"Dice of grey and white matter in {path}", np.mean(dice))
