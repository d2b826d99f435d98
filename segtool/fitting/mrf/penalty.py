"""What a class of pixels must earn, in nats: the default of -log alpha. docs/samplers.md derives both terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segtool.partition.chain import MOST_CLASSES, Chain, Posterior
from segtool.partition.kernels.splits import merge_losses
from segtool.partition.kernels.state import OWN_CLASS, Graph
from segtool.settings import Settings

# Cutting a smooth field at one level explains 2/pi of its variance if it is Gaussian, and 3/4 if it is a ramp. Two flat
# classes explain all of theirs, so they still earn their split.
EXPLAINED = 0.8
FEWEST_SLOTS = 16
MARGIN = 0.8  # of what the pilot's weakest class earns


class SplitGain(NamedTuple):
    """How far the pilot's residuals are from white Gaussian noise."""

    gain: float  # nats that splitting a class would earn from that alone, untempered
    correlation: float  # between neighbours


def potts_entropy(posterior: Posterior, labels: np.ndarray) -> float:
    """The log of the number of ways to share a class with a duplicate, in the group that has most.

    Given Swendsen-Wang bonds the Potts term cancels, so each block may take either label: B blocks give 2^B, and for a
    Poisson B its mean is exp(E B). The reward for large classes discounts a block of c sites by 2^(-size_weight c).
    """
    blocks, owner = Chain(posterior, labels, (0,)).blocks(1)
    free = np.cumsum(np.r_[0, 0.5 ** (posterior.prior.size_weight * np.bincount(owner))])
    return float(np.diff(free[blocks.groups]).max())


def _class_gain(own: np.ndarray, steps: np.ndarray, floor: float) -> SplitGain:
    """From a class's (N, D) points, and the differences between neighbours among them."""
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(own.T)))
    steps = steps @ axes
    rough = (steps**2).mean(axis=0) / 2 + floor
    smooth = np.clip(1 - rough / (variance + floor), 0, 1)
    heavy_tails = rough / (np.pi / 4 * np.abs(steps).mean(axis=0) ** 2 + floor)  # 1 for a Gaussian
    each = 0.5 * (np.log(heavy_tails) - np.log1p(-EXPLAINED * smooth)) - 2 / np.sqrt(len(steps))  # less chance's share
    return SplitGain(len(own) * float(each.clip(0).sum()), float(smooth.mean()))


def split_gain(sites: Graph, points: np.ndarray, labels: np.ndarray, observed: np.ndarray, floor: float) -> SplitGain:
    """`points` are (N, D), of all the sites."""
    some = np.flatnonzero(observed & (np.diff(sites.first) > 0))
    partner = sites.neighbour[sites.first[some] + some % np.diff(sites.first)[some]]
    alike, found, sizes = observed[partner] & (labels[partner] == labels[some]), [], []
    for k in np.flatnonzero(np.bincount(labels[some[alike]]) > 10 * points.shape[1]):
        pairs = alike & (labels[some] == k)
        own = points[observed & (labels == k)].astype(float)
        found.append(_class_gain(own, points[some[pairs]] - points[partner[pairs]], floor))
        sizes.append(len(own))
    if not found:
        return SplitGain(0.0, 0.0)
    return SplitGain(
        max(each.gain for each in found), float(np.average([each.correlation for each in found], 0, sizes))
    )


def _affordable(posterior: Posterior, labels: np.ndarray, penalty: float) -> float:
    """As much of a further `penalty` as leaves the classes of `labels` standing."""
    if penalty <= 0:
        return 0.0
    ones = np.ones(len(labels), np.float32)
    losses = merge_losses(posterior.graph, posterior.family, posterior.prior, ones, labels.astype(np.uint16))
    return float(min(penalty, MARGIN * losses[losses > 0].min(initial=np.inf)))


def _below_melting(sites: Graph, labels: np.ndarray) -> int:
    """Half the number of classes at which disorder, log K a site, would outweigh all the agreeing pairs."""
    melting = np.exp(min(sites.weight.sum(dtype=float) / 2 / len(labels), 10))
    return int(min(max(melting / 2, 2 * labels.max(), FEWEST_SLOTS), MOST_CLASSES))


def penalised(
    posterior: Posterior, pilot: np.ndarray, gain: float, settings: Settings
) -> tuple[Posterior, dict[str, float]]:
    """Lower whichever concentrations were not given. Also returns the penalty's terms."""
    prior, entropy, extra = posterior.prior, 0.0, 0.0
    if not settings.alpha:
        entropy = potts_entropy(posterior, pilot)
        prior = prior._replace(log_alpha=prior.log_alpha - entropy)
        posterior = replace(posterior, prior=prior, most_classes=_below_melting(posterior.graph, pilot))
    if prior.seating == OWN_CLASS and not (settings.alpha or settings.prior):
        prior = prior._replace(log_alpha=prior.log_alpha - (extra := _affordable(posterior, pilot, gain)))
    elif prior.seating != OWN_CLASS and not (settings.gamma or settings.prior):
        prior = prior._replace(log_gamma=prior.log_gamma - (extra := _affordable(posterior, pilot, gain)))
    return replace(posterior, prior=prior), {"entropy": entropy, "misfit": extra}
