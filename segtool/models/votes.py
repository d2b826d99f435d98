"""A forest's votes. Neighbouring pixels mostly take the same branches, so a packet of them walks a tree as one.

A set of a packet's pixels is a 64-bit mask, and one vector comparison splits it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from segtool.runtime.jit import helper, kernel

AGREEMENT = 0.95
PACKET, PACKET_ROWS = 64, 4
VALUES, FLAGS = ir.VectorType(ir.FloatType(), PACKET), ir.VectorType(ir.IntType(1), PACKET)
u64: Any = np.uint64


def _row(context: Any, builder: Any, kind: Any, table: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, table).data
    return builder.gep(builder.bitcast(data, VALUES.as_pointer()), [row])


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(VALUES(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PACKET)(None))


@intrinsic
def _above(_context: Any, table: Any, _row_number: Any, _level: Any) -> Any:
    """The mask of table[row] > level."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = builder.load(_row(context, builder, table, *arguments[:2]), align=4)
        return builder.bitcast(builder.fcmp_ordered(">", values, _repeated(builder, arguments[2])), ir.IntType(PACKET))

    return types.uint64(table, types.uint64, types.float32), generate


@intrinsic
def _add(_context: Any, table: Any, _row_number: Any, _mask: Any, _amount: Any) -> Any:
    """table[row, mask] += amount"""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        values = builder.load(place := _row(context, builder, table, *arguments[:2]), align=4)
        sums = builder.fadd(values, _repeated(builder, arguments[3]))
        builder.store(builder.select(builder.bitcast(arguments[2], FLAGS), sums, values), place, align=4)

    return types.void(table, types.uint64, types.uint64, types.float32), generate


above: Any = _above
add: Any = _add


@helper
def _table(rows: int) -> np.ndarray:
    """A packet's values for each row, starting on a cache line."""
    room = np.zeros(rows * PACKET + 16, np.float32)
    first = (-np.int64(room.ctypes.data) % 64) // 4
    return room[first : first + rows * PACKET].reshape(rows, PACKET)


@helper
def _walk(packet: np.ndarray, asked: Any, roots: np.ndarray, forest: Any, scratch: Any, total: np.ndarray) -> None:
    """Add the votes of some trees. All descend a level at a time, with no branch for the processor to guess."""
    feature, threshold, child, votes = forest
    nodes, masks, rights, leaves, leaf_masks = scratch
    count, landed, one, level = u64(len(roots)), u64(0), u64(1), 0
    for tree in range(count):
        nodes[0, tree], masks[0, tree] = roots[tree], asked
    while count:
        for j in range(count):
            rights[j] = above(packet, feature[nodes[level, j]], threshold[nodes[level, j]])
        below, held = 1 - level, u64(0)
        for j in range(count):
            node, mask = nodes[level, j], masks[level, j]
            first, right = child[node], rights[j] & mask
            leaves[landed], leaf_masks[landed] = node, mask
            landed += u64(first == node)
            nodes[below, held], masks[below, held] = first, mask ^ right
            held += u64(mask != right) & u64(first != node)
            nodes[below, held], masks[below, held] = first + one, right
            held += u64(right != 0)
        level, count = below, held
    for k in range(u64(len(total))):
        for j in range(landed):
            add(total, k, leaf_masks[j], votes[leaves[j], k])


@kernel
def vote(planes: np.ndarray, roots: np.ndarray, forest: Any, quorum: int, out: np.ndarray) -> None:
    """Mean votes for (D, y, x) planes. `forest` is the nodes' features, thresholds, first children and votes.

    A pixel on which the first `quorum` trees all but agree is not shown to the rest.
    """
    (dimensions, height, width), classes, room = planes.shape, len(out), PACKET * len(roots) + 2
    tall = PACKET_ROWS if height >= PACKET_ROWS else 1
    wide, packet, total = PACKET // tall, _table(dimensions), _table(classes)
    scratch = (
        np.empty((2, room), np.uint32),
        np.empty((2, room), np.uint64),
        np.empty(room, np.uint64),
        np.empty(room, np.uint32),
        np.empty(room, np.uint64),
    )
    early, late = roots[:quorum], roots[quorum:]
    for top in range(0, height, tall):
        for left in range(u64(0), u64(width), u64(wide)):
            rows, columns = min(tall, height - top), min(u64(wide), u64(width) - left)
            for d in range(dimensions):
                for y in range(rows):
                    for x in range(columns):
                        packet[d, u64(y * wide) + x] = planes[d, u64(top + y), left + x]
            for k in range(classes):
                for i in range(PACKET):
                    total[k, i] = 0
            asked = ~u64(0)
            if quorum:
                _walk(packet, asked, early, forest, scratch, total)
                for k in range(classes):
                    asked &= ~above(total, k, np.float32(AGREEMENT * quorum))
            if asked:
                _walk(packet, asked, late, forest, scratch, total)
            for k in range(classes):
                for y in range(rows):
                    for x in range(columns):
                        i = u64(y * wide) + x
                        heard = len(roots) if asked >> i & u64(1) else quorum
                        out[k, u64(top + y), left + x] = total[k, i] / np.float32(heard)
