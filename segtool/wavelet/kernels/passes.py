"""The two stages on one tile: accelerated GEM, then mean field."""

from typing import Any

import numpy as np

from segtool.runtime.jit import helper
from segtool.wavelet.kernels.haar import clipped_details, square_mean
from segtool.wavelet.kernels.planes import Array, Tuning, f32, fast_exp, fill, u64

FIELD_LIMIT = f32(25)  # keeps products of exponentials clear of float32's denormals


@helper
def _drop_absent(active: Array, count: int, present: Array) -> int:
    kept = 0
    for slot in range(count):
        if present[slot]:
            active[kept] = active[slot]
            kept += 1
    return kept if kept else count


@helper
def wavelet_passes(
    planes: Array,
    spare: Array,
    radii: Array,
    work: Array,
    shifts: Array,
    active: Array,
    tuning: Tuning,
    passes: int,
    lo: Any,
    hi: Any,
) -> tuple[int, bool]:
    """Accelerated GEM on one tile. Leaves the prior probabilities of the surviving classes in planes[2]."""
    likelihood, prior, field, ahead, power = planes[1], planes[2], planes[3], planes[4], planes[5]
    conductance, prior_scale, posterior_scale, v, removed = spare[0], spare[1], spare[2], spare[3], spare[4]
    count = len(active)
    present = np.ones(count, np.bool_)
    step, momentum, absent = f32(tuning.step), f32(tuning.momentum), f32(tuning.absent)
    for turn in range(passes + 1):
        fill(prior_scale, f32(0), lo, hi)
        fill(posterior_scale, f32(0), lo, hi)
        fill(v, f32(0), lo, hi)
        for k in active[:count]:
            w, e, like = ahead[k], power[k], likelihood[k]
            for i in range(lo, hi):
                value = fast_exp(min(max(w[i], -FIELD_LIMIT), FIELD_LIMIT))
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
                moved += f32(1) if abs(now - p[i]) > f32(tuning.settled) else f32(0)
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
def start_fields(planes: Array, spare: Array, shifts: Array, gain: Any, lo: Any, hi: Any) -> None:
    """Start from the local mean of the pixel-wise posteriors, which the first passes would only creep toward."""
    conductance, scale, first, second = spare[0], spare[1], spare[3], spare[4]
    classes = planes.shape[1]
    fill(scale, f32(0), lo, hi)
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
                second[i] = square_mean(first, i, a, b)
            for i in range(lo, hi):
                first[i] = square_mean(second, i - a - b, a, b)
        c = u64(shifts[0, 0])
        for _ in range(2 if c else 0):
            for i in range(lo, hi):
                second[i] = first[i] + first[i + c]
            for i in range(lo, hi):
                first[i] = f32(0.25) * (second[i - c] + second[i])
        for i in range(lo, hi):
            z[i] = w[i] = first[i]


@helper
def mean_field_step(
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
    """Replace the probabilities in planes[2] with their Potts mean-field update.

    The best evidence is 0 and the neighbours' pull is bounded, so the odds need no shift to stay in range.
    """
    evidence, belief, odds = planes[0], planes[2], planes[5]
    conductance, total, sent = spare[0], spare[2], spare[3]
    c, b, a = u64(strides[0]), u64(strides[1]), u64(1)
    across, down, along, diagonal = potts * weights[0], potts * weights[1], potts * weights[2], potts * weights[3]
    fill(total, f32(0), lo, hi)
    for k in classes:
        q, own, out = belief[k], evidence[k], odds[k]
        for i in range(lo, hi):
            sent[i] = q[i] * conductance[i]
        for i in range(lo, hi):
            corners = (sent[i - b - a] + sent[i - b + a]) + (sent[i + b - a] + sent[i + b + a])
            pull = along * (sent[i - a] + sent[i + a]) + down * (sent[i - b] + sent[i + b]) + diagonal * corners
            pull += across * (sent[i - c] + sent[i + c])
            out[i] = fast_exp(max(trust * (own[i] + conductance[i] * pull), f32(-40)))
            total[i] += out[i]
    for k in classes:
        q, out = belief[k], odds[k]
        for i in range(lo, hi):
            q[i] = min(out[i] / total[i], f32(1))
