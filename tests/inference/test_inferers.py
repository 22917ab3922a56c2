import os
import subprocess
import sys

import pytest
import torch

from brats_bundles import hardware
from brats_bundles.benchmark import plain
from brats_bundles.bundles import MODELS, read_config
from brats_bundles.cases.phantom import make_phantom
from brats_bundles.inference import MixedPrecisionInferer, WholeBrainInferer, inferers
from brats_bundles.transforms import NormalizeBraind
from helpers import relative_error, weights_of

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", MODELS)
def test_default_precision_follows_plain_float32_with_the_shipped_weights(model, device):
    network = read_config(model, "inference").get_parsed_content("network").to(device).eval()
    image = NormalizeBraind()({"image": make_phantom(scale=0.25)[0].astype("float32")})["image"]
    x = torch.tensor(image[None, :, 6:54, 6:54], device=device)
    expected = plain.NETWORKS[model](weights_of(network), x)
    with torch.no_grad():
        assert relative_error(WholeBrainInferer()(x, network), expected) < 0.02
    wrt = [parameter for name, parameter in network.named_parameters() if "deep_head" not in name]
    found, wanted = (
        torch.cat([g.flatten() for g in torch.autograd.grad(logits.sigmoid().square().sum(), wrt)])
        for logits in (MixedPrecisionInferer()(x, network), expected)
    )
    assert torch.cosine_similarity(found.double(), wanted.double(), dim=0) > 0.99


@pytest.mark.parametrize("device", DEVICES)
def test_short_of_memory_the_windows_cover_everything(device, monkeypatch):
    monkeypatch.setattr(inferers, "free_memory", lambda device: 400_000_000)
    seen = []

    def network(window):
        seen.append(window[0, 0].numel())
        return window[:, :3] * 2

    x = torch.randn(1, 4, 130, 90, 101, device=device)
    torch.testing.assert_close(WholeBrainInferer(precision="float32")(x, network).to(device), x[:, :3] * 2)
    assert len(seen) > 1
    assert max(seen) <= 500_000


def test_a_cpu_without_bfloat16_gets_float32():
    code = "from brats_bundles.hardware import choose_dtype; print(choose_dtype('cpu'))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert printed.strip() == b"torch.float32"


def test_a_batch_jobs_memory_limit_is_found(tmp_path):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "memory.max").write_text("8000\n")
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "membership").write_text("0::/job/step\n")
    assert hardware._cgroup_limits(tmp_path, tmp_path / "membership") == [8000]
