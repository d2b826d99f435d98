"""The tuned solver's inner loops. docs/models.md states the algorithm.

A tile is copied into flat float32 planes with a margin at both ends and one idle pixel after each row, so every
loop has unit stride and vectorises. Idle pixels have conductance 0: nothing crosses them, or the image's edge.
Indices are unsigned to spare numba's test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from segtool.jit import helper, kernel

f32 = np.float32
u64: Any = np.uint64
Array = np.ndarray

FIELD_LIMIT = f32(25)  # keeps products of exponentials clear of float32's denormals
EVIDENCE_LIMIT = f32(20)


class Recipe(NamedTuple):
    """The solver's constants. A pair runs from tiles of clear evidence to tiles of doubtful evidence."""

    radius: tuple[float, float] = (0.7, 0.9)  # of the finest level's clipping
    falloff: tuple[float, float] = (0.27, 0.35)  # each level's radius over the one before
    step: float = 2.7
    momentum: float = 0.92
    start: tuple[float, float] = (6.0, 0.0)  # log-odds that a unanimous neighbourhood starts with
    passes: tuple[float, float] = (1.0, 24.0)
    sharpen: tuple[float, float] = (3.0, 9.0)  # mean-field steps
    potts: tuple[float, float] = (2.0, 1.6)
    trust: float = 0.75  # mean field is overconfident, so its log-odds are scaled by this
    halo: tuple[float, float] = (3.0, 8.0)
    settled: float = 0.025  # a pixel whose probabilities move less than this in a pass has settled
    absent: float = 0.5  # a class is dropped from a tile where its odds against the best never reach this


@intrinsic
def _float_from_bits(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@helper
def _exp(x: Any) -> Any:
    """exp to 1e-4 for |x| < 80; the library's does not vectorise."""
    scaled = x * f32(1.44269504)
    whole = np.floor(scaled)
    part = scaled - whole
    power = f32(0.99992522) + part * (f32(0.69583354) + part * (f32(0.22606716) + part * f32(0.07802452)))
    return power * _float_from_bits(np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)))  # type: ignore[call-arg]


@helper
def _between(ends: tuple[float, float], share: float) -> Any:
    return f32(ends[0] + (ends[1] - ends[0]) * share)


@helper
def _count(ends: tuple[float, float], share: float) -> int:
    return int(_between(ends, share) + 0.5)


@helper
def _square_mean(x: Array, i: Any, a: Any, b: Any) -> Any:
    return f32(0.25) * ((x[i] + x[i + a]) + (x[i + b] + x[i + a + b]))


@helper
def _square_spread(x: Array, i: Any, a: Any, b: Any, mean: Any) -> Any:
    p, q, r, s = x[i] - mean, x[i + a] - mean, x[i + b] - mean, x[i + a + b] - mean
    return f32(0.25) * (p * p + q * q + r * r + s * s)


@helper
def _analyse(x: Array, radius: Array, mean: Array, clipped: Array, lo: Any, hi: Any, shifts: Array) -> None:
    """One Haar level: each cell's mean, and the share of its details that lies within the radius.

    On the normalised frame a cell's detail coefficients have the length of its standard deviation.
    """
    c, b, a = u64(shifts[0]), u64(shifts[1]), u64(shifts[2])
    if c == 0:
        for i in range(lo, hi):
            m = _square_mean(x, i, a, b)
            clipped[i] = min(f32(1), radius[i] / np.sqrt(_square_spread(x, i, a, b, m) + f32(1e-12)))
            mean[i] = m
    else:
        for i in range(lo, hi):
            m = f32(0.5) * (_square_mean(x, i, a, b) + _square_mean(x, i + c, a, b))
            spread = f32(0.5) * (_square_spread(x, i, a, b, m) + _square_spread(x, i + c, a, b, m))
            clipped[i] = min(f32(1), radius[i] / np.sqrt(spread + f32(1e-12)))
            mean[i] = m


@helper
def _synthesise(x: Array, clipped: Array, carried: Array, out: Array, lo: Any, hi: Any, shifts: Array) -> None:
    """The adjoint of one level: what clipping removes from x, with the coarser levels' part carried in."""
    c, b, a = u64(shifts[0]), u64(shifts[1]), u64(shifts[2])
    back = a + b + c
    if c == 0:
        for i in range(lo, hi):
            out[i] = x[i] * _square_mean(clipped, i - back, a, b) + _square_mean(carried, i - back, a, b)
    else:
        for i in range(lo, hi):
            j = i - back
            share = _square_mean(clipped, j, a, b) + _square_mean(clipped, j + c, a, b)
            out[i] = f32(0.5) * (x[i] * share + _square_mean(carried, j, a, b) + _square_mean(carried, j + c, a, b))


@kernel
def clipped_details(v: Array, radii: Array, shifts: Array, work: Array, out: Array, lo: Any, hi: Any) -> None:
    """out = Wt clip(W v) in the undecimated Haar frame. `work` holds 2 * levels + 1 planes with zero margins."""
    levels = len(shifts)
    for level in range(levels):
        source = v if level == 0 else work[level - 1]
        _analyse(source, radii[level], work[level], work[levels + level], lo, hi, shifts[level])
    carried = work[2 * levels]
    for level in range(levels - 1, -1, -1):
        mean, clipped = work[level], work[levels + level]
        if level == levels - 1:
            for i in range(lo, hi):
                carried[i] = -clipped[i] * mean[i]
        else:
            for i in range(lo, hi):
                carried[i] = out[i] - clipped[i] * mean[i]
        _synthesise(v if level == 0 else work[level - 1], clipped, carried, out, lo, hi, shifts[level])


@helper
def _fill(plane: Array, value: Any, lo: Any, hi: Any) -> None:
    for i in range(lo, hi):
        plane[i] = value


@helper
def _set_radii(conductance: Array, recipe: Recipe, doubt: float, shifts: Array, radii: Array, lo: Any, hi: Any) -> None:
    """A cell is smoothed as strongly as its least conductive pixel allows."""
    for level in range(len(shifts)):
        x, out = conductance if level == 0 else radii[level - 1], radii[level]
        scale = _between(recipe.falloff if level else recipe.radius, doubt)
        c, b, a = u64(shifts[level, 0]), u64(shifts[level, 1]), u64(shifts[level, 2])
        for i in range(lo, hi):
            out[i] = scale * min(min(x[i], x[i + a]), min(x[i + b], x[i + a + b]))
        if c:
            for i in range(lo, hi):
                j = i + c
                out[i] = min(out[i], scale * min(min(x[j], x[j + a]), min(x[j + b], x[j + a + b])))


@helper
def _drop_absent(active: Array, count: int, present: Array) -> int:
    kept = 0
    for slot in range(count):
        if present[slot]:
            active[kept] = active[slot]
            kept += 1
    return kept if kept else count


@helper
def _wavelet_passes(
    planes: Array,
    spare: Array,
    radii: Array,
    work: Array,
    shifts: Array,
    active: Array,
    recipe: Recipe,
    passes: int,
    lo: Any,
    hi: Any,
) -> tuple[int, bool]:
    """Accelerated GEM on one tile. Leaves the prior probabilities of the surviving classes in planes[2]."""
    likelihood, prior, field, ahead, power = planes[1], planes[2], planes[3], planes[4], planes[5]
    conductance, prior_scale, posterior_scale, v, removed = spare[0], spare[1], spare[2], spare[3], spare[4]
    count = len(active)
    present = np.ones(count, np.bool_)
    step, momentum, absent = f32(recipe.step), f32(recipe.momentum), f32(recipe.absent)
    for turn in range(passes + 1):
        _fill(prior_scale, f32(0), lo, hi)
        _fill(posterior_scale, f32(0), lo, hi)
        _fill(v, f32(0), lo, hi)
        for k in active[:count]:
            w, e, like = ahead[k], power[k], likelihood[k]
            for i in range(lo, hi):
                value = _exp(min(max(w[i], -FIELD_LIMIT), FIELD_LIMIT))
                e[i] = value
                prior_scale[i] += value
                posterior_scale[i] += value * like[i]
                v[i] = max(v[i], value)
        for i in range(lo, hi):
            inside = f32(1) if conductance[i] > 0 else f32(0)
            v[i] *= absent / prior_scale[i]
            prior_scale[i] = inside / prior_scale[i]
            posterior_scale[i] = inside / posterior_scale[i]
        moving = 0
        for slot in range(count):
            e, p = power[active[slot]], prior[active[slot]]
            likely, moved = f32(0), f32(0)
            for i in range(lo, hi):
                now = e[i] * prior_scale[i]
                likely += f32(1) if now > v[i] else f32(0)
                moved += f32(1) if abs(now - p[i]) > f32(recipe.settled) else f32(0)
                p[i] = now
            present[slot] = likely > 0
            moving += int(moved)
        count = _drop_absent(active, count, present)
        settled = count == 1 or (turn > 0 and moving <= 8)
        if settled or turn == passes:
            return count, settled
        # Only the difference of two fields matters, so the second mirrors the first.
        for k in active[: 1 if count == 2 else count]:
            w, z, e, p, like = ahead[k], field[k], power[k], prior[k], likelihood[k]
            for i in range(lo, hi):
                v[i] = w[i] + step * (e[i] * like[i] * posterior_scale[i] - p[i])
            if count == 2:
                other = active[1]
                w2, z2, e2, p2, like2 = ahead[other], field[other], power[other], prior[other], likelihood[other]
                for i in range(lo, hi):
                    v[i] = f32(0.5) * (v[i] - w2[i] - step * (e2[i] * like2[i] * posterior_scale[i] - p2[i]))
                for i in range(lo, hi):
                    z[i] = f32(0.5) * (z[i] - z2[i])
            clipped_details(v, radii, shifts, work, removed, lo, hi)
            for i in range(lo, hi):
                new = v[i] - removed[i]
                w[i] = new + momentum * (new - z[i])
                z[i] = new
            if count == 2:
                for i in range(lo, hi):
                    w2[i], z2[i] = -w[i], -z[i]
    return count, False


@helper
def _start_fields(planes: Array, spare: Array, shifts: Array, gain: Any, lo: Any, hi: Any) -> None:
    """Start from the local mean of the pixel-wise posteriors, which the first passes would only creep toward."""
    conductance, scale, first, second = spare[0], spare[1], spare[3], spare[4]
    classes = planes.shape[1]
    _fill(scale, f32(0), lo, hi)
    for k in range(classes):
        like = planes[1, k]
        for i in range(lo, hi):
            scale[i] += like[i]
    for k in range(classes):
        like, z, w = planes[1, k], planes[3, k], planes[4, k]
        for i in range(lo, hi):
            first[i] = gain * like[i] / scale[i] if conductance[i] > 0 else f32(0)
        for level in range(len(shifts)):
            b, a = u64(shifts[level, 1]), u64(shifts[level, 2])
            for i in range(lo, hi):
                second[i] = _square_mean(first, i, a, b)
            for i in range(lo, hi):
                first[i] = _square_mean(second, i - a - b, a, b)
        c = u64(shifts[0, 0])
        for _ in range(2 if c else 0):
            for i in range(lo, hi):
                second[i] = first[i] + first[i + c]
            for i in range(lo, hi):
                first[i] = f32(0.25) * (second[i - c] + second[i])
        for i in range(lo, hi):
            z[i] = w[i] = first[i]


@helper
def _mean_field_step(
    planes: Array,
    spare: Array,
    classes: Array,
    strides: Array,
    weights: Array,
    potts: Any,
    trust: Any,
    lo: Any,
    hi: Any,
) -> None:
    """Replace the probabilities in planes[2] with their Potts mean-field update."""
    evidence, belief, logits = planes[0], planes[2], planes[5]
    conductance, top, total, sent = spare[0], spare[1], spare[2], spare[3]
    c, b, a = u64(strides[0]), u64(strides[1]), u64(1)
    across, down, along, diagonal = potts * weights[0], potts * weights[1], potts * weights[2], potts * weights[3]
    _fill(top, f32(-3e38), lo, hi)
    _fill(total, f32(0), lo, hi)
    for k in classes:
        q, own, out = belief[k], evidence[k], logits[k]
        for i in range(lo, hi):
            sent[i] = q[i] * conductance[i]
        for i in range(lo, hi):
            corners = (sent[i - b - a] + sent[i - b + a]) + (sent[i + b - a] + sent[i + b + a])
            pull = along * (sent[i - a] + sent[i + a]) + down * (sent[i - b] + sent[i + b]) + diagonal * corners
            out[i] = own[i] + conductance[i] * (pull + across * (sent[i - c] + sent[i + c]))
        for i in range(lo, hi):
            top[i] = max(top[i], out[i])
    for k in classes:
        out = logits[k]
        for i in range(lo, hi):
            out[i] = _exp(max(trust * (out[i] - top[i]), f32(-40)))
            total[i] += out[i]
    for i in range(lo, hi):
        total[i] = f32(1) / total[i]
    for k in classes:
        q, out = belief[k], logits[k]
        for i in range(lo, hi):
            q[i] = min(out[i] * total[i], f32(1))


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
def _doubt(evidence: Array, core: Array) -> float:
    """0 where single pixels mostly tell their class, up to 1 where they mostly do not; from a sample of the tile."""
    doubtful, seen = 0, 0
    for z in range(core[0, 0], core[0, 1], 3):
        for y in range(core[1, 0], core[1, 1], 5):
            for x in range(core[2, 0], core[2, 1], 3):
                best = second = f32(-3e38)
                for k in range(len(evidence)):
                    value = evidence[k, z, y, x]
                    second, best = max(second, min(best, value)), max(best, value)
                if best != second:  # pixels that are left out carry no evidence, and raise no doubt
                    doubtful += int(best - second < 0.5)
                    seen += 1
    return min(max((doubtful / max(seen, 1) - 0.22) / 0.4, 0.0), 1.0)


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
    _fill(top, f32(-3e38), lo, hi)
    for k in range(len(evidence)):
        own = planes[0, k]
        _fill(own, f32(0), lo, hi)
        _load(evidence[k], box, own, lo, strides)
        for i in range(lo, hi):
            top[i] = max(top[i], own[i])
    for k in range(len(evidence)):
        own, like = planes[0, k], planes[1, k]
        for i in range(lo, hi):
            own[i] -= top[i]
            like[i] = _exp(max(own[i], -EVIDENCE_LIMIT))


@kernel
def solve_tiles(
    evidence: Array,
    conductances: Array,
    cores: Array,
    steps: Array,
    weights: Array,
    recipe: Recipe,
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
        widest = cores[0, axis, 1] - cores[0, axis, 0] + 2 * _count(recipe.halo, 1.0)
        extent[axis] = min(widest, evidence.shape[axis + 1])
    margin, length = _lay_out(extent, steps, strides, shifts)
    # Six planes a class: log-likelihood, likelihood, probability, field, field with momentum, scratch.
    planes = np.empty((6, classes, length + 2 * margin), f32)
    shared = np.zeros((6 + 3 * levels, length + 2 * margin), f32)
    spare, radii, work = shared[:5], shared[5 : 5 + levels], shared[5 + levels :]
    conductance, top, winner = spare[0], spare[1], spare[2]
    every, active, origin = np.arange(classes), np.arange(classes), np.zeros(3, np.int64)
    for axis in range(3):
        origin[axis] = cores[0, axis, 0]
    unsettled = 0
    for core in cores:
        doubt = _doubt(evidence, core)
        halo = _count(recipe.halo, doubt)
        for axis in range(3):
            box[axis, 0], box[axis, 1] = (
                max(core[axis, 0] - halo, 0),
                min(core[axis, 1] + halo, evidence.shape[axis + 1]),
            )
            extent[axis] = box[axis, 1] - box[axis, 0]
        lo, hi = u64(margin), u64(margin + _lay_out(extent, steps, strides, shifts)[1])
        for plane in shared:
            _fill(plane, f32(0), hi, hi + lo)
        _fill(conductance, f32(0), lo, hi)
        _load(conductances, box, conductance, lo, strides)
        _set_radii(conductance, recipe, doubt, shifts, radii, lo, hi)
        _load_evidence(evidence, box, planes, top, strides, lo, hi)
        for k in range(classes):
            active[k] = k
            _fill(planes[2, k], f32(0), lo, hi)
        _start_fields(planes, spare, shifts, _between(recipe.start, doubt), lo, hi)
        passes = _count(recipe.passes, doubt**1.5)
        count, settled = _wavelet_passes(planes, spare, radii, work, shifts, active, recipe, passes, lo, hi)
        unsettled += not settled and doubt == 1
        for k in range(classes):
            survives = False
            for slot in range(count):
                survives |= active[slot] == k
            if count == 1 or not survives:
                _fill(planes[2, k], f32(survives), lo, hi)
        potts = _between(recipe.potts, doubt)
        for _ in range(_count(recipe.sharpen, doubt) if count > 1 else 0):
            _mean_field_step(planes, spare, active[:count], strides, weights, potts, f32(recipe.trust), lo, hi)
        # Dropped classes return for the last step, so no probability is a false zero and no stark pixel is lost.
        _mean_field_step(planes, spare, every, strides, weights, potts, f32(recipe.trust), lo, hi)
        _fill(top, f32(-1), lo, hi)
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
