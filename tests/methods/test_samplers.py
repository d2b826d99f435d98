import numpy as np
import pytest
from helpers import (
    SAMPLES,
    blobs,
    brier_over_hard,
    cells,
    config,
    error,
    listing,
    load,
    matched_error,
    noisy,
    photo,
    save,
)
from scipy import ndimage

import segtool
from segtool.partition.run import split_r_hat


def small_collection(count=12, sigma=0.6):
    rng = np.random.default_rng(0)
    truths = [np.r_[0, rng.permutation(4)[:2] + 1][blobs((56, 56 + i), 2, i)] for i in range(count)]
    return [noisy(truth, sigma, i) for i, truth in enumerate(truths)], truths


def joined(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


@pytest.mark.parametrize("count", [1, 2, 4, 6])
def test_dp_mrf_finds_the_number_of_classes(count):
    truth = blobs((192, 192), count, size=18)
    result = segtool.dp_mrf(noisy(truth))
    assert len(result.classes) == count
    assert error(result.labels, truth) < 0.009
    assert result.report["k_posterior"][str(count)] > 0.8


@pytest.mark.parametrize("beta", [None, 2])
@pytest.mark.parametrize("start", ["one", "many"])
def test_the_chain_reaches_the_true_count_from_either_end(start, beta):
    truth = blobs((144, 144), 4, size=18)
    result = segtool.dp_mrf(noisy(truth, 0.6), start=start, beta=beta)
    first = result.report["traces"]["class_count"][0][0]
    assert first <= 3 if start == "one" else first >= 12
    assert result.report["k_posterior"]["4"] > 0.9
    assert error(result.labels, truth) < 0.015


def test_two_chains_start_from_both_ends_and_stop_when_they_agree():
    report = segtool.dp_mrf(noisy(blobs((96, 96), 3)), chains=2).report
    one, many = report["traces"]["class_count"]
    assert one[0] <= 3 and many[0] >= 12 and one[-1] == many[-1] == 3
    assert report["converged"] and "diagnostics passed" in report["stopped"]


def test_a_run_that_has_not_mixed_says_so():
    report = segtool.dp_mrf(noisy(blobs((96, 96), 3)), chains=2, burn_in=0, sweeps=6).report
    assert not report["converged"] and "after 6 kept sweeps, as given" in report["stopped"]


def test_a_small_class_survives_in_a_large_image():
    truth = np.ones((480, 480), int)
    truth[:, 240:], truth[50:62, 50:62] = 2, 3
    assert error(segtool.dp_mrf(noisy(truth + (truth == 3), 0.5)).labels[50:62, 50:62], 3) < 0.1


@pytest.mark.parametrize("missing", [0.35, 0.6])
def test_scattered_gaps_leave_the_classes_whole(missing):
    truth = blobs((128, 128), 3, size=18)
    kept = np.random.default_rng(0).random(truth.shape) > missing
    image = np.where(kept, noisy(truth, 0.4), np.nan)
    result = segtool.dp_mrf(image)
    assert result.report["k_posterior"]["3"] > 0.9
    assert error(result.labels, truth * kept) < 0.01
    assert error(segtool.hdp([image], model=result.model)[0].labels, truth * kept) < 0.01


@pytest.mark.parametrize("start", [None, "one", "many"])
def test_k_posterior_counts_a_photographs_classes_as_its_map_does(start):
    result = segtool.dp_mrf(photo(), start=start)
    mean = {key: sum(int(k) * p for k, p in result.report[key].items()) for key in ("k_posterior", "k_occupied")}
    assert result.report["k_posterior"][str(len(np.unique(result.labels)))] >= 0.05
    assert 1 < mean["k_posterior"] <= mean["k_occupied"]


def test_scattered_gaps_leave_a_photographs_regions_whole():
    kept = np.random.default_rng(0).random(photo().shape[:2]) > 0.35
    whole, holed = (
        segtool.dp_mrf(x, sites="superpixels") for x in (photo(), np.where(kept[..., None], photo(), np.nan))
    )
    assert holed.report["used"]["superpixels"] == whole.report["used"]["superpixels"]
    assert matched_error(holed.labels[kept], whole.labels[kept]) < 0.35


def test_an_uncertain_collections_map_has_a_plausible_count():
    results = segtool.hdp([photo(), photo()[::-1]], temper=0.001)
    assert results[0].report["k_posterior"][str(len(results.classes))] >= 0.05


def test_sampled_probabilities_beat_hard_labels():
    truth = blobs((256, 256), size=20)
    assert brier_over_hard(segtool.dp_mrf(noisy(truth, 0.8)), truth) < 0.9


def test_sites_are_chosen_by_content_not_dtype():
    as_rgb = lambda image: np.dstack([np.clip(image * 50, 0, 255).astype(np.uint8)] * 3)  # noqa: E731
    chosen = [
        segtool.dp_mrf(x, sweeps=3).report["sites"]
        for x in (photo() / 255, photo()[..., 1], as_rgb(noisy(blobs())), as_rgb(4 * cells()[0]))
    ]
    assert chosen == ["superpixels", "superpixels", "pixels", "pixels"]


def test_detail_gives_fewer_or_more_classes():
    counts = [len(segtool.dp_mrf(photo(), detail=detail).classes) for detail in (0.3, 1, 3)]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize("side", [300, 1300])
def test_superpixel_results_follow_edges_at_pixel_level(side):
    truth = blobs((side, side), 2, size=side / 8)
    shading = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((side, side, 3)), (2, 2, 0))
    result = segtool.dp_mrf(
        np.array([[0, 0, 0], [0.2, 0.5, 0.2], [0.8, 0.6, 0.5]])[truth] + 0.1 * shading, sites="superpixels"
    )
    rim = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
    majority = np.array(
        [np.bincount(truth[result.labels == k], minlength=1).argmax() for k in range(len(result.classes) + 1)]
    )
    assert error(majority[result.labels][rim], truth[rim]) < 0.15


def test_chains_give_traces_and_a_diagnostic_whatever_the_jobs():
    one, two = (segtool.dp_mrf(noisy(blobs()), chains=3, sweeps=40, burn_in=60, jobs=jobs) for jobs in (1, 2))
    assert np.shape(one.report["traces"]["log_posterior"]) == (3, 100)
    assert one.report["r_hat"] < 1.2
    np.testing.assert_array_equal(one.probabilities, two.probabilities)


def test_the_diagnostic_flags_chains_that_disagree():
    draws = np.random.default_rng(0).standard_normal((4, 500))
    assert split_r_hat(draws) < 1.02 < 1.5 < split_r_hat(draws + np.arange(4)[:, None])


@pytest.mark.parametrize("command", ["dp-mrf", "hdp"])
def test_given_settings_reach_the_sampler_unscaled(cli, command):
    from partition import test_exactness as oracle

    log_marginal = oracle.gaussian(oracle.GREY)[2]
    if command == "hdp":
        save("in/a.npy", oracle.GREY[:, :3]), save("in/b.npy", oracle.GREY[:, 3:])
        truth = oracle.exact(log_marginal, oracle.ROWS, [(0, 1, 2), (3, 4, 5)], oracle.MANY_TABLES, 1)
    else:
        save("in/a.npy", oracle.GREY.reshape(2, 3))
        truth = oracle.exact(log_marginal, oracle.GRID, [tuple(range(6))], oracle.OWN_CLASS, 1)
    prior = {"mean": 1.0, "strength": 0.2, "dof": 3, "scale": 0.6}
    published = {
        "sites": "pixels",
        "features": "raw",
        "neighbours": 4,
        "alpha": 1.3,
        "gamma": 0.8,
        "beta": 0.7,
        "delta": 0.5,
    }
    cli(command, "in -o out -c", config(**published, size_weight=1, temper=1, prior=prior, sweeps=20000, burn_in=500))
    sampled = load("out/a.report.json")["k_occupied"]
    np.testing.assert_allclose([sampled.get(str(k), 0) for k in range(7)], truth[:7], atol=0.02)


def test_hdp_gives_one_id_to_a_class_everywhere():
    images, truths = small_collection()
    results = segtool.hdp(images)
    assert error(joined(r.labels for r in results), joined(truths)) < 0.015
    assert {len(shares) for shares in results.probabilities} == {4}
    assert [c["pixels"] for c in results.classes] == np.bincount(joined(results.labels))[1:].tolist()


@pytest.mark.parametrize("start", ["one", "many"])
def test_hdp_reaches_the_shared_classes_from_either_end(start):
    images, truths = small_collection()
    assert error(joined(segtool.hdp(images, start=start).labels), joined(truths)) < 0.015


def test_hdp_finds_a_class_present_in_one_image_of_thirty():
    truths = [np.array([0, 1, 3, 2])[blobs((64, 64), 3 if i == 17 else 2, i)] for i in range(30)]
    results = segtool.hdp([noisy(truth, 0.6, i) for i, truth in enumerate(truths)])
    assert len(results[0].classes) == 3
    assert error(results[17].labels, truths[17]) < 0.04


def test_hdp_finds_a_class_present_in_one_photograph_of_thirty():
    crops = [photo()[y : y + 150, x : x + 200].copy() for y in range(0, 50, 10) for x in range(0, 96, 16)]
    crops[17][40:90, 60:110] = crops[17][40:90, 60:110] // 5 + np.array([0, 150, 200], np.uint8)
    results = segtool.hdp(crops)
    inside = results.labels[17][40:90, 60:110]
    assert results[0].report["sites"] == "superpixels"
    assert np.mean(inside == inside[25, 25]) > 0.9
    assert results.classes[inside[25, 25] - 1]["pixels"] < 1.2 * inside.size


def test_a_photographs_probabilities_fall_toward_its_faint_boundaries():
    result = segtool.dp_mrf(photo())
    np.testing.assert_array_equal(result.probabilities.argmax(axis=0) + 1, result.labels)
    sure, near = result.probabilities.max(axis=0), ndimage.maximum_filter(result.labels, 7) != result.labels
    assert sure[near].mean() < sure[~near].mean() < 0.95


def test_hdp_is_the_same_for_any_order_and_jobs():
    images = small_collection()[0]
    forward, backward = segtool.hdp(images, jobs=1), segtool.hdp(images[::-1], jobs=3)[::-1]
    np.testing.assert_array_equal(joined(r.probabilities for r in forward), joined(r.probabilities for r in backward))


def test_hdp_by_folder_writes_shares_and_a_model_that_applies(cli):
    cli("hdp", SAMPLES / "collection", "--groups folder -o out --save-model shared.segmodel")
    collection = load("out/collection.json")
    assert (len(collection["classes"]), sorted(collection["groups"])) == (3, ["park", "town"])
    assert sorted(share > 0.01 for share in collection["groups"]["park"]["shares"].values()) == [False, True, True]
    assert sum(collection["groups"]["town"]["shares"].values()) == pytest.approx(1)
    for command in ("hdp", "wavelet-em"):
        cli(command, SAMPLES / "collection/town", "--model shared.segmodel -o", command)
        assert error(load(f"{command}/town1.labels.png"), load("out/town/town1.labels.png")) < 0.04
    cli("hdp", SAMPLES / "collection", "--groups", SAMPLES / "groups.csv", "-o by-table")
    assert load("by-table/collection.json")["groups"] == collection["groups"]


def test_hdp_leaves_out_an_unreadable_image_and_refuses_other_bands(cli):
    images, truths = small_collection(4, 0.4)
    for i, image in enumerate(images):
        save(f"in/{i}.tif", image)
    whole = save("in/bad.png", photo()).read_bytes()
    assert "bad.png has 3 band(s)" in cli("hdp in -o out", status=2)
    save("in/bad.png", photo()[..., 0]).write_bytes(whole[:20])
    assert "bad.png" in cli("hdp in -o out", status=1)
    assert matched_error(joined(load(f"out/{i}.labels.png") for i in range(4)), joined(truths)) < 0.01
    assert [name for name in listing("out") if "bad" in name] == ["bad.failed.json"]
    assert "4 skipped" in cli("hdp in -o out --resume", status=1)
    save("in/0.tif", images[0] + 0.01)
    assert "4 segmented" in cli("hdp in -o out --resume", status=1)
