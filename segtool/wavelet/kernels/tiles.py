"""Each tile from evidence to labels."""

from typing import Any

import numpy as np

from segtool.runtime.jit import helper, kernel
from segtool.wavelet.kernels.haar import set_radii
from segtool.wavelet.kernels.passes import mean_field_step, start_fields, wavelet_passes
from segtool.wavelet.kernels.planes import Array, Tuning, between, count_between, f32, fast_exp, fill, u64

EVIDENCE_LIMIT = f32(20)


@helper
def _load(source: Array, box: Array, plane: Array, lo: Any, strides: Array) -> None:
    for z in range(box[0, 1] - box[0, 0]):
        for y in range(box[1, 1] - box[1, 0]):
            row, at = source[box[0, 0] + z, box[1, 0] + y], lo + u64(z * strides[0] + y * strides[1])
            first = u64(box[2, 0])
            for x in range(u64(box[2, 1] - box[2, 0])):
                plane[at + x] = row[first + x]


@helper
def _store(plane: Array, box: Array, core: Array, target: Array, origin: Array, lo: Any, strides: Array) -> None:
    for z in range(core[0, 0], core[0, 1]):
        for y in range(core[1, 0], core[1, 1]):
            at = lo + u64((z - box[0, 0]) * strides[0] + (y - box[1, 0]) * strides[1] + core[2, 0] - box[2, 0])
            row, first = target[z - origin[0], y - origin[1]], u64(core[2, 0] - origin[2])
            for x in range(u64(core[2, 1] - core[2, 0])):
                row[first + x] = plane[at + x]


@helper
def _ambiguity(evidence: Array, core: Array) -> float:
    """0 where single pixels mostly tell their class, up to 1 where they mostly do not; from a sample of the tile."""
    ambiguous, seen = 0, 0
    for z in range(core[0, 0], core[0, 1], 3):
        for y in range(core[1, 0], core[1, 1], 5):
            for x in range(core[2, 0], core[2, 1], 3):
                best = second = f32(-3e38)
                for k in range(len(evidence)):
                    value = evidence[k, z, y, x]
                    second, best = max(second, min(best, value)), max(best, value)
                if best != second:  # pixels that are left out carry no evidence, and raise no ambiguity
                    ambiguous += int(best - second < 0.5)
                    seen += 1
    return min(max((ambiguous / max(seen, 1) - 0.22) / 0.4, 0.0), 1.0)


@helper
def _lay_out(extent: Array, steps: Array, strides: Array, shifts: Array) -> tuple[int, int]:
    """Set the flat strides and each level's shifts for a box. Returns the margin and the length that it needs."""
    strides[0] = (extent[1] + 1) * (extent[2] + 1) if extent[0] > 1 else 0
    strides[1], strides[2] = extent[2] + 1, 1
    margin = strides[0] + strides[1] + 1
    for level in range(len(steps)):
        for axis in range(3):
            shifts[level, axis] = steps[level, axis] * strides[axis]
        margin = max(margin, shifts[level, 0] + shifts[level, 1] + shifts[level, 2])
    return (margin + 15) // 16 * 16, (extent[0] * (extent[1] + 1) * (extent[2] + 1) + 31) // 32 * 32


@helper
def _load_evidence(evidence: Array, box: Array, planes: Array, top: Array, strides: Array, lo: Any, hi: Any) -> None:
    fill(top, f32(-3e38), lo, hi)
    for k in range(len(evidence)):
        own = planes[0, k]
        fill(own, f32(0), lo, hi)
        _load(evidence[k], box, own, lo, strides)
        for i in range(lo, hi):
            top[i] = max(top[i], own[i])
    for k in range(len(evidence)):
        own, like = planes[0, k], planes[1, k]
        for i in range(lo, hi):
            own[i] -= top[i]
            like[i] = fast_exp(max(own[i], -EVIDENCE_LIMIT))


@helper
def _aligned(size: int) -> Array:
    """Zeros that start on a cache line, which numba's own arrays need not."""
    room = np.zeros(size + 16, f32)
    first = (-np.int64(room.ctypes.data) % 64) // 4
    return room[first : first + size]


@kernel
def solve_tiles(
    evidence: Array,
    conductances: Array,
    cores: Array,
    steps: Array,
    weights: Array,
    tuning: Tuning,
    labels: Array,
    probabilities: Array,
) -> int:
    """Solve each core of `evidence` (K, Z, Y, X) within its halo. Returns how many tiles ran out of passes.

    `steps` is each level's cell size by axis; `weights` scales the Potts weight along z, y, x and the diagonals.
    The outputs start at the first core; `probabilities` may be empty.
    """
    classes, levels = len(evidence), len(steps)
    strides, shifts = np.zeros(3, np.int64), np.zeros((levels, 3), np.int64)
    box, extent = np.zeros((3, 2), np.int64), np.zeros(3, np.int64)
    for axis in range(3):
        widest = cores[0, axis, 1] - cores[0, axis, 0] + 2 * count_between(tuning.halo, 1.0)
        extent[axis] = min(widest, evidence.shape[axis + 1])
    margin, length = _lay_out(extent, steps, strides, shifts)
    span = length + 2 * margin
    # Six planes a class: log-likelihood, likelihood, probability, field, field with momentum, scratch.
    planes = _aligned(6 * classes * span).reshape(6, classes, span)
    shared = _aligned((6 + 3 * levels) * span).reshape(-1, span)
    spare, radii, work = shared[:5], shared[5 : 5 + levels], shared[5 + levels :]
    conductance, top, winner = spare[0], spare[1], spare[2]
    every, active, origin = np.arange(classes), np.arange(classes), np.zeros(3, np.int64)
    for axis in range(3):
        origin[axis] = cores[0, axis, 0]
    unsettled = 0
    for core in cores:
        ambiguity = _ambiguity(evidence, core)
        halo = count_between(tuning.halo, ambiguity)
        for axis in range(3):
            box[axis, 0], box[axis, 1] = (
                max(core[axis, 0] - halo, 0),
                min(core[axis, 1] + halo, evidence.shape[axis + 1]),
            )
            extent[axis] = box[axis, 1] - box[axis, 0]
        lo, hi = u64(margin), u64(margin + _lay_out(extent, steps, strides, shifts)[1])
        for plane in shared:
            fill(plane, f32(0), hi, hi + lo)
        fill(conductance, f32(0), lo, hi)
        _load(conductances, box, conductance, lo, strides)
        set_radii(conductance, tuning, ambiguity, shifts, radii, lo, hi)
        _load_evidence(evidence, box, planes, top, strides, lo, hi)
        for k in range(classes):
            active[k] = k
            fill(planes[2, k], f32(0), lo, hi)
        start_fields(planes, spare, shifts, between(tuning.start, ambiguity), lo, hi)
        passes = count_between(tuning.passes, ambiguity**1.5)
        count, settled = wavelet_passes(planes, spare, radii, work, shifts, active, tuning, passes, lo, hi)
        unsettled += not settled and ambiguity == 1
        for k in range(classes):
            survives = False
            for slot in range(count):
                survives |= active[slot] == k
            if count == 1 or not survives:
                fill(planes[2, k], f32(survives), lo, hi)
        potts = between(tuning.potts, ambiguity)
        for _ in range(count_between(tuning.sharpen, ambiguity) if count > 1 else 0):
            mean_field_step(planes, spare, active[:count], strides, weights, potts, f32(tuning.trust), lo, hi)
        # Dropped classes return for the last step, so no probability is a false zero and no stark pixel is lost.
        mean_field_step(planes, spare, every, strides, weights, potts, f32(tuning.trust), lo, hi)
        fill(top, f32(-1), lo, hi)
        for k in range(classes):
            q = planes[2, k]
            for i in range(lo, hi):
                best, held = top[i], winner[i]
                winner[i] = f32(k) if q[i] > best else held
                top[i] = max(best, q[i])
            if probabilities.size:
                _store(q, box, core, probabilities[k], origin, lo, strides)
        _store(winner, box, core, labels, origin, lo, strides)
    return unsettled
