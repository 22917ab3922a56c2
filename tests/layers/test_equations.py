"""Each block against its equation as `benchmark.plain` writes it out: values and gradients, on every code path."""

import pytest
import torch
from monai.networks.blocks import ChannelSELayer
from torch.nn import functional as F

from brats_bundles import layers
from brats_bundles.benchmark import plain
from brats_bundles.layers.channel_attention import global_average
from helpers import relative_error, shaken, weights_of

BLOCKS = {
    "EvoNorm": (lambda: layers.EvoNorm(16), plain.evonorm),
    "DoubleConv": (lambda: layers.DoubleConv(16, 24), plain.double_conv),
    "PCSAB": (lambda: layers.PCSAB(16), plain.pcsab),
    "CRRASPP": (lambda: layers.CRRASPP(16), plain.crraspp),
    "ASPP": (lambda: layers.CRRASPP(16, plain=True), plain.crraspp),
    "SLRFB35": (lambda: layers.SLRFB(16), plain.slrfb),
    "SLRFB33": (lambda: layers.SLRFB(16, kernel_sizes=(3, 3)), plain.slrfb),
    "SLRFB57": (lambda: layers.SLRFB(16, kernel_sizes=(5, 7)), plain.slrfb),
    "PlainBlock": (lambda: layers.PlainBlock(16, 8), plain.plain_block),
    "ResidualBlock": (lambda: layers.ResidualBlock(16, 16), plain.residual_block),
    "wider ResidualBlock": (lambda: layers.ResidualBlock(16, 32), plain.residual_block),
    "ResidualAttention1": (lambda: layers.ResidualAttention(16, depth=1), plain.residual_attention),
    "ResidualAttention3": (lambda: layers.ResidualAttention(16, depth=3), plain.residual_attention),
    "SE": (lambda: ChannelSELayer(3, 16, r=2), plain.squeeze_excite),
}
pytestmark = pytest.mark.usefixtures("small_pieces")


@pytest.fixture(params=BLOCKS)
def case(request):
    make, equation = BLOCKS[request.param]
    return shaken(make()).double(), equation, torch.randn(2, 16, 19, 6, 7, dtype=torch.float64) + 0.5


def test_values_and_gradients(case):
    block, equation, x = case
    wrt = [x.requires_grad_(), *block.parameters()]
    found, expected = block(x), equation(weights_of(block), x)
    torch.testing.assert_close(found, expected)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(torch.autograd.grad(found, wrt, upstream), torch.autograd.grad(expected, wrt, upstream))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_values_without_gradients_and_the_input_survives(case, layout):
    block, equation, x = case
    given = x.clone(memory_format=layout)
    with torch.no_grad():
        torch.testing.assert_close(block(given), equation(weights_of(block), x))
    assert torch.equal(given, x)


def test_values_under_torchscript(case):
    block, equation, x = case
    block, x = block.float(), x.float()
    assert relative_error(torch.jit.script(block)(x), equation(weights_of(block), x)) < 1e-4


@pytest.mark.parametrize("gradients", [True, False])
def test_pooling(gradients):
    x = torch.randn(2, 8, 6, 4, 10)
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(layers.MaxAvgPool()(x), torch.cat([F.max_pool3d(x, 2), F.avg_pool3d(x, 2)], 1))


def test_the_global_average_does_not_overflow_float16():
    assert global_average(torch.full((1, 2, 64, 64, 64), 3.0).half()).tolist() == [[3, 3]]


def test_evonorm_on_numbers_worked_by_hand():
    x = torch.tensor([-1.0, 3.0]).view(1, 1, 2, 1, 1)  # Its standard deviation is 2.
    assert layers.EvoNorm(1, groups=1)(x).flatten().tolist() == pytest.approx([-0.13447, 1.42886], abs=1e-4)
