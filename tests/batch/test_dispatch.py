"""Trouble with one file on a worker fails that file only."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from segtool.batch.dispatch import ClusterLost, WorkerKilled, side_by_side
from segtool.runtime.workers import Workers


def results(work, **options):
    with ThreadPoolExecutor(2) as pool:
        return list(side_by_side(work, range(9), Workers(2, pool), lambda item, error: f"{item} failed", **options))


def test_an_error_fails_its_own_item():
    assert results(lambda n: 12 // (n - 3) and n, in_order=True) == [0, 1, 2, "3 failed", 4, 5, 6, 7, 8]


def test_an_item_that_only_shared_a_killed_worker_is_tried_again_alone():
    tried = set()

    def work(n):
        if n == 3 or (n == 4 and n not in tried):
            tried.add(n)
            raise WorkerKilled
        return n

    assert set(results(work)) == {0, 1, 2, "3 failed", 4, 5, 6, 7, 8}


def test_a_lost_cluster_is_no_files_fault():
    def work(n):
        raise ClusterLost

    with pytest.raises(ClusterLost):
        results(work)
