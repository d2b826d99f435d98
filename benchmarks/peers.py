"""Other tools as whole commands, file to file: peers.py NAME ARGUMENT..."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image


def graph_cuts(source, target):
    """Alpha-expansion, told the four classes at noise 0.5, with the Potts weight that suits it best."""
    import tifffile
    from maxflow.fastmin import aexpansion_grid

    misfit = np.square(np.subtract.outer(tifffile.imread(source), [1.0, 2, 3, 4])) / (2 * 0.5**2)
    Image.fromarray(np.uint8(1 + aexpansion_grid(misfit, np.where(np.eye(4), 0, 1.8)))).save(target)


def grabcut(images, strokes, out):
    import cv2

    for path in Path(images).iterdir():
        marks = np.asarray(Image.open(Path(strokes, f"{path.stem}.png")))
        state = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[marks]
        cv2.grabCut(cv2.imread(str(path)), state, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
        cv2.imwrite(f"{out}/{path.stem}.png", 2 - state % 2)


def forest(images, truths, unseen, out):
    """scikit-image's multiscale features and 100 trees, on as many examples as segtool takes, with every core."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def features(path):
        planes = multiscale_basic_features(np.asarray(Image.open(path)), sigma_min=1, sigma_max=16, channel_axis=-1)
        return planes.reshape(-1, planes.shape[-1]), planes.shape[:2]

    paths = sorted(Path(images).iterdir())
    points = np.concatenate([features(path)[0] for path in paths])
    labels = np.concatenate([np.ravel(Image.open(Path(truths, f"{path.stem}.png"))) for path in paths])
    chosen = np.random.default_rng(0).choice(len(labels), 40_000, replace=False)
    trees = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(points[chosen], labels[chosen])
    for path in Path(unseen).iterdir():
        points, shape = features(path)
        Image.fromarray(trees.predict(points).reshape(shape)).save(f"{out}/{path.stem}.png")


def atropos(source, mask, target):
    import ants

    image, inside = ants.image_read(source), ants.image_read(mask)
    found = ants.atropos(
        a=ants.n4_bias_field_correction(image, inside), x=inside, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]"
    )
    ants.image_write(found["segmentation"], target)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
