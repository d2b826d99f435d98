"""Nearness to each class's strokes along paths that avoid edges: the evidence behind --connected."""

import numpy as np

from segtool.runtime.jit import kernel


@kernel
def spread_distances(cost: np.ndarray, distance: np.ndarray, rounds: int) -> None:
    """Relax (z, y, x) distances in place by raster scans. Both arrays have a border of one pixel in y and x."""
    depth, height, width = cost.shape
    root2 = np.float32(2**0.5)
    for scan in range(2 * rounds):
        way = 1 if scan % 2 == 0 else -1
        for plane in range(depth):
            z = plane if way > 0 else depth - 1 - plane
            for line in range(1, height - 1):
                y = line if way > 0 else height - 1 - line
                row, before, toll = distance[z, y], distance[z, y - way], cost[z, y]
                if plane:
                    behind = distance[z - way, y]
                    for x in range(width):
                        row[x] = min(row[x], behind[x] + toll[x])
                for x in range(width - 2):
                    slanted = min(before[x], before[x + 2]) + root2 * toll[x + 1]
                    row[x + 1] = min(row[x + 1], min(before[x + 1] + toll[x + 1], slanted))
                for step in range(1, width - 1):
                    x = step if way > 0 else width - 1 - step
                    row[x] = min(row[x], row[x - way] + toll[x])


def distances(cost: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The cheapest path's cost from any seed to each pixel."""
    border = ((0, 0), (1, 1), (1, 1))
    distance = np.pad(np.where(seeds, np.float32(0), np.float32(1e12)), border, constant_values=1e12)
    spread_distances(np.pad(cost.astype(np.float32), border), distance, 3)
    return distance[:, 1:-1, 1:-1]
