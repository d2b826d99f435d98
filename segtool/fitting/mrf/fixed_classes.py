"""Sampling labels with the classes held fixed: for a saved model, and for scenes too large to be sites at once."""

from dataclasses import dataclass

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.fitting.mrf.lattice import bridged, potts_lattice
from segtool.image.scene import Patch
from segtool.image.tiles import Window
from segtool.models.evidence import constrain
from segtool.models.model import Model
from segtool.partition import families
from segtool.partition.chain import Chain, Posterior
from segtool.partition.kernels.state import ONE_TABLE, Prior
from segtool.settings import Settings
from segtool.wavelet.fast import FastSolver, Solution


@dataclass
class FixedClasses:
    """Samples each block's labels with the classes held fixed, from the wavelet solver's answer."""

    model: Model
    spacing: tuple[float, ...]
    settings: Settings
    burn_in: int = 3
    sweeps: int = 12

    @property
    def halo(self) -> int:
        if "pretrained" in self.model.features.kinds:
            return self.model.halo  # the network's tiles line up only so
        return 32 + self.model.halo if self.model.halo > 4 else 16

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        evidence, conductance = self.model.evidence(patch)
        start = FastSolver(self.model.levels, spacing=self.spacing).solve(constrain(evidence, patch.valid), conductance)
        assert start.probabilities is not None
        # Only pixels near an uncertain one can move in so few sweeps; the others keep the start's probabilities.
        uncertain = (start.probabilities.max(axis=0) < 0.98).astype(np.float32)
        sites = bridged(patch.valid)
        free = sites & (filters.blur(uncertain, 0.8, 0.8) > 0.01)
        ring = sites & (filters.blur(free.astype(np.float32), 0.4, 0.4) > 0.01)
        shares, count = start.probabilities, len(evidence)
        if free.any():
            constrain(evidence, sites, np.where(ring & ~free, start.labels, count))
            statistics = np.array(valid_only(evidence, ring).T, float, order="C")
            pairs = potts_lattice(ring, statistics, shares, self.spacing, self.settings).graph
            family, prior = families.dirichlet_multinomial(np.ones(count)), Prior(0.0, 0.0, 0.0, ONE_TABLE)
            posterior = Posterior(pairs, family, prior)
            chain = Chain(posterior, start.labels[ring], (self.settings.seed, core.frame, *core.start), classes=count)
            chain.state.natural[:], chain.state.log_share[:] = np.eye(count), 0
            votes, rows = np.zeros((len(statistics), count), np.float32), np.arange(len(statistics))
            for turn in range(self.burn_in + self.sweeps):
                chain.sweep(0)
                votes[rows, chain.state.label] += turn >= self.burn_in
            # The start counts as one more sample, which breaks ties and leaves no probability at 0.
            shares[:, ring] = (votes.T + shares[:, ring]) / (self.sweeps + 1)
        shares = shares[:, *core.within(outer).slices]
        return Solution(shares.argmax(axis=0), shares, True)
