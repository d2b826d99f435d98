"""A real network, downloaded by name. `make test-pretrained` runs these."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SAMPLES, error, load, photo, save, shell

from segtool.errors import UsageError
from segtool.features import network

pytestmark = pytest.mark.skipif(not os.environ.get("SEGTOOL_TEST_NETWORK"), reason="needs torch and a download")
NAME = "resnet18.a1_in1k"


def offline():
    return {"env": os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(Path("empty").absolute())}}


@pytest.fixture
def folder():
    import timm
    from safetensors.torch import save_file

    Path("net").mkdir()
    shutil.copy(network._from_hub(NAME, f"timm/{NAME}", download=True), "net/model.safetensors")
    Path("net/config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {"tag": "a1_in1k"}}))
    shutil.copytree("net", "other")
    save_file(timm.create_model("resnet18").state_dict(), "other/model.safetensors")
    return Path("net")


def test_the_cells_are_timms_own_features():
    import timm
    import torch

    colours, opened = photo()[:224, :320].transpose(2, 0, 1).astype(np.float32) / 255, network.open_network(NAME)
    reference = timm.create_model(NAME, pretrained=True, features_only=True, out_indices=[3]).eval()
    mean, std = (torch.tensor(reference.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    with torch.no_grad():
        expected = torch.nn.functional.normalize(reference(((torch.tensor(colours) - mean) / std)[None])[0][0], dim=0)
    np.testing.assert_allclose(opened.cells(colours), expected, atol=1e-3)
    assert opened.cells(colours) is opened.cells(colours.copy())


def test_the_manuals_commands_run(cli):
    shutil.copytree(SAMPLES, "samples")
    lines = re.findall(r"^\$ segtool (.*)", (ROOT / "docs/pretrained.md").read_text(), re.MULTILINE)
    assert lines
    for line in lines:
        cli(line, "--network", NAME)
    assert len(load("shared/collection.json")["classes"]) == 3


def test_a_model_needs_its_own_weights_and_downloads_nothing_by_itself(cli, folder):
    save("a.png", photo()[:128, :160])
    cli("train a.png -k 3 --features pretrained -o a.segmodel --network", NAME)
    cli("wavelet-em a.png --model a.segmodel -o by-name")
    shell("wavelet-em", "a.png", "--model", "a.segmodel", "--network", folder, "-o", "by-folder", **offline())
    assert error(load("by-name/a.labels.png"), load("by-folder/a.labels.png")) == 0
    assert "these weights differ" in cli("wavelet-em a.png --model a.segmodel --network other", status=2)
    assert (
        f"give --network {NAME}" in shell("wavelet-em", "a.png", "--model", "a.segmodel", status=2, **offline()).stderr
    )


def test_a_failed_download_is_one_line_before_any_work():
    done = shell("dp-mrf", save("a.png", photo()), "--features", "pretrained", "-o", "out", status=2, **offline())
    assert "could not download" in done.stderr and len(done.stderr.splitlines()) == 1
    assert not Path("out").exists()


def test_only_timms_own_architectures_and_safetensors_are_loaded(folder):
    for name in ("hf-hub:someone/model", "resnet18.no_such_tag", "no/such/folder"):
        with pytest.raises(UsageError, match="neither a folder nor a timm model"):
            network.open_network(name)
    Path("other/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UsageError, match="cannot take features"):
        network.open_network("./other")
    Path("net/model.safetensors").rename("net/pytorch_model.bin")
    with pytest.raises(UsageError, match=r"has no model\.safetensors"):
        network.open_network("net")
