import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from brats_bundles.inference import WholeBrainInferer
from brats_bundles.kernels import slabs
from brats_bundles.kernels.chunks import channels_last
from brats_bundles.kernels.int8 import has_int8, int8_conv
from brats_bundles.layers import DoubleConv
from helpers import relative_error

needs_int8 = pytest.mark.skipif(not has_int8(), reason="this CPU has no AVX2")


@needs_int8
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.tuples(*[st.integers(1, 11)] * 3), st.integers(1, 2), st.integers(1, 9000))
def test_it_follows_float32_whatever_each_channels_range(dtype, size, batch, budget):
    gains = torch.logspace(-3, 3, 24).view(-1, 1, 1, 1)
    joined = (torch.randn(batch, 24, *size) + torch.linspace(-4, 4, 24).view(-1, 1, 1, 1)) * gains
    joined[:, 12] = 0
    weight, bias = torch.randn(16, 24, 3, 3, 3) / gains, torch.randn(16)
    x, skip = (channels_last(part.to(dtype, copy=True)) for part in joined.split([16, 8], dim=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "SLAB_VALUES", budget)
        int8_conv([x, skip], weight, bias, x)
    assert relative_error(x, F.conv3d(joined, weight, bias, padding=1)) < 0.035


@needs_int8
def test_a_nan_is_not_rounded_away():
    x = channels_last(torch.randn(1, 16, 4, 4, 4))
    x[0, 3, 1, 1, 1] = torch.nan
    assert int8_conv([x], torch.randn(16, 16, 3, 3, 3), None, x).isnan().any()


@needs_int8
def test_a_named_precision_turns_it_off():
    block, x = DoubleConv(16, 16), torch.randn(1, 16, 8, 8, 8)
    expected = block(x)
    with torch.no_grad():
        assert 1e-3 < relative_error(WholeBrainInferer()(x, block), expected) < 0.04
        assert relative_error(WholeBrainInferer(precision="float32")(x, block), expected) < 1e-5


@needs_int8
def test_no_sum_saturates_without_vnni():
    code = (
        "import torch; from brats_bundles.kernels.int8 import int8_conv; x = torch.ones(1, 16, 3, 3, 3);"
        "print(float(int8_conv([x], torch.ones(16, 16, 3, 3, 3), None, x.clone())[0, 0, 1, 1, 1]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(printed) == pytest.approx(16 * 27, rel=1e-3)
