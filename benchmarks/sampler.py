"""The sampler's own claims."""

import itertools
import math
import time

import numba
import numpy as np
from measure import noisy, peer, regions, save, seconds, segtool, show, wrong
from skimage import data

import segtool as api
from segtool.fitting.mrf.pixels import LOG_ALPHA, SIZE_WEIGHT
from segtool.fitting.mrf.superpixels import SuperpixelSites
from segtool.fitting.sample import standard_sample
from segtool.image.scene import Scene
from segtool.partition import families, graph
from segtool.partition.chain import Chain, Moves, Posterior
from segtool.partition.kernels.state import OWN_CLASS, Prior
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def posterior_of(image):
    sites = graph.lattice(
        np.ones((1, *image.shape), bool), families.gaussian_statistics(image.reshape(1, -1)), np.full(3, 1.4)
    )
    family = families.normal_inverse_wishart(np.array([2.5]), 0.01, 3, 0.25 * np.eye(1))
    return Posterior(sites, family, Prior(LOG_ALPHA, 0.0, SIZE_WEIGHT, OWN_CLASS))


@numba.njit
def log_evidence(n, total, squares):
    """Of one class under a normal-inverse-gamma prior, less a constant."""
    rate = 0.125 + 0.5 * (squares + 0.0625 - (total + 0.025) ** 2 / (n + 0.01))
    return math.lgamma(1.5 + n / 2) - (1.5 + n / 2) * math.log(rate) - 0.5 * math.log(n + 0.01)


@numba.njit
def collapsed_sweep(image, labels, sums):
    """Textbook collapsed Gibbs over the rows of `sums`; the last is an empty class."""
    scores = np.empty(len(sums))
    for y in range(1, image.shape[0] - 1):
        for x in range(1, image.shape[1] - 1):
            own = (1.0, image[y, x], image[y, x] ** 2)
            for s in range(3):
                sums[labels[y, x], s] -= own[s]
            for k in range(len(sums)):
                n, total, squares = sums[k, 0], sums[k, 1], sums[k, 2]
                scores[k] = log_evidence(n + 1, total + own[1], squares + own[2]) - log_evidence(n, total, squares)
                agreeing = (
                    (labels[y - 1, x] == k)
                    + (labels[y + 1, x] == k)
                    + (labels[y, x - 1] == k)
                    + (labels[y, x + 1] == k)
                )
                scores[k] += 1.4 * agreeing + (SIZE_WEIGHT * math.log(n) if n > 0.5 else LOG_ALPHA)
            weights = np.cumsum(np.exp(scores - scores.max()))
            labels[y, x] = np.searchsorted(weights, np.random.random() * weights[-1])
            for s in range(3):
                sums[labels[y, x], s] += own[s]


def sampler():
    """Sweep speed, and a megapixel beside graph cuts."""
    truth = regions((1024, 1024), size=128)
    image = noisy(truth)
    chain = Chain(posterior_of(image), truth.ravel() - 1, (0,))
    chain.step(Moves((0,)))
    ours = seconds(lambda: [chain.sweep(delta) for delta in (0, 0, 1)], 3) / 3
    sums, labels = graph.totals(chain.graph.statistics, truth.ravel() - 1, 5), truth - 1
    plain = seconds(lambda: collapsed_sweep(image.astype(float), labels, sums), 3)
    show("a sweep, per pixel", ours / image.size * 1e9, " ns")
    show("times as fast as a plain collapsed sweep", plain / ours)
    for i in range(101):
        save(f"small{i:03}.tif", noisy(regions((64, 64), 3, 32, i), seed=i))
    one, many = (segtool(f"dp-mrf -j 1 {' '.join(f'small{i:03}.tif' for i in range(n))}").seconds for n in (1, 101))
    show("dp-mrf on a further 64 x 64 image", (many - one) * 10, " ms")
    save("a.tif", image)
    show(
        "dp-mrf's time on a megapixel over graph cuts'",
        segtool("dp-mrf a.tif", 2).seconds / peer("graph_cuts", "a.tif", "cut.png").seconds,
    )


def race(title, posterior, start, level, moves):
    """The median time of five chains to reach a log posterior, with no split or merge moves."""
    for name, deltas in moves.items():
        times = []
        for seed in range(5):
            chain, began = Chain(posterior, start.ravel(), (seed,)), time.perf_counter()
            reached = any(chain.step(Moves(deltas))[0] >= level for _ in range(1500))
            times.append(time.perf_counter() - began if reached else math.inf)
        show(f"{title}, {name}", np.median(times), " s")


def level_from(posterior, start):
    chain = Chain(posterior, start.ravel(), (0,))
    return np.mean([chain.step(Moves((0,)))[0] for _ in range(60)][30:])


def mixing():
    """Swendsen-Wang beside single-site Gibbs. An infinite time means not within 1,500 sweeps."""
    truth, rng = regions((192, 192), size=64), np.random.default_rng(0)
    image = noisy(truth)
    posterior = posterior_of(image)
    level = level_from(posterior, truth - 1) - 0.1 * image.size
    starts = {
        "pixel-wise labels": np.clip(np.rint(image), 1, 4).astype(int) - 1,
        "random labels": rng.integers(0, 4, image.shape),
        "each class dealt between two labels": truth - 1 + 4 * rng.integers(0, 2, image.shape),
    }
    for origin, start in starts.items():
        race(
            f"pixels from {origin}",
            posterior,
            start,
            level,
            {"Gibbs": (0,), "Swendsen-Wang": (1,), "default": (0, 0, 1)},
        )

    scenes = [Scene(data.coffee(), "YXC")]
    sites = SuperpixelSites(scenes, None, standard_sample(scenes, Settings(), Workers()), Settings(), Workers())
    start = rng.integers(0, 30, sites.bounds[-1])
    level = level_from(sites.posterior, sites.likely_start(0)) - 2 * len(start)
    moves = {"Gibbs": (0,), "Swendsen-Wang": (1,), "default": sites.schedule.moves.deltas}
    race("a photograph's superpixels from random labels", sites.posterior, start, level, moves)


def ends():
    """The chain from one class and from many, under the default Potts weights and under one given weight."""
    truths = [regions((192, 192), count, 48, seed) for count in (2, 3, 4, 5) for seed in range(2)]
    for beta, start in itertools.product((None, 2), ("one", "many")):
        reports = [api.dp_mrf(noisy(truth, 0.7), start=start, beta=beta).report for truth in truths]
        mass = [report["k_posterior"].get(str(truth.max()), 0) for report, truth in zip(reports, truths, strict=True)]
        show(f"mass on the true count from {start}, beta {beta or 'auto'}", np.mean(mass))


def sharing():
    """Whether hdp beats dp-mrf image by image, on small noisy images."""
    for side in (24, 32, 48):
        rng = np.random.default_rng(0)
        truths = [np.r_[0, rng.permutation(5)[:3] + 1][regions((side, side), 3, 32, i)] for i in range(30)]
        images = [noisy(truth, 0.9, i) for i, truth in enumerate(truths)]
        for name, results in {"dp-mrf": map(api.dp_mrf, images), "hdp": api.hdp(images)}.items():
            errors = [wrong(result.labels, truth) for result, truth in zip(results, truths, strict=True)]
            show(f"{name} at {side} a side, ids paired in each image", np.mean(errors), "% wrong")
