import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from brats_bundles.hardware import choose_dtype
from brats_bundles.kernels import buffers, depthwise, slabs, winograd
from brats_bundles.kernels.chunks import channels_last, group_statistics
from brats_bundles.layers import ChannelMix, JoinedConv, convolution
from helpers import relative_error

sizes = st.tuples(*[st.integers(1, 11)] * 3)


@given(sizes, st.sampled_from([3, 5, 7]), st.integers(1, 3))
def test_depthwise_equals_pytorchs_at_any_size(size, kernel, dilation):
    shapes = ((2, 3, *size), (3, 1, kernel, kernel, kernel), (3,))
    wrt = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    expected = F.conv3d(*wrt, padding="same", dilation=dilation, groups=3)
    upstream = torch.randn_like(expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(depthwise, "_GRADIENT_TAPS", 40)
        found = depthwise.depthwise_conv(*wrt, dilation)
        gradients = torch.autograd.grad(found, wrt, upstream)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, wrt, upstream))


@given(sizes, st.integers(1, 30), st.booleans())
def test_winograd_equals_pytorchs_at_any_size(size, tiles_at_once, has_bias):
    shapes = ((2, 3, *size), (5, 3, 3, 3, 3), (5,))
    wrt = [torch.randn(shape, requires_grad=True) for shape in shapes[: 2 + has_bias]]
    expected = F.conv3d(*wrt, padding=1)
    upstream = torch.randn_like(expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_TILES_PER_THREAD", tiles_at_once)
        found = winograd.winograd_conv(*wrt[:2], wrt[2] if has_bias else None)
        gradients = torch.autograd.grad(found, wrt, upstream)
    torch.testing.assert_close(
        (found, *gradients), (expected, *torch.autograd.grad(expected, wrt, upstream)), atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize("gradients", [False, True])
def test_a_small_cpu_gets_the_same_convolutions_from_matrix_products(gradients, monkeypatch):
    conv, mix = JoinedConv(16, 8, inplace=True), ChannelMix(8, 3)
    x, skip = (channels_last(torch.randn(1, 8, 23, 10, 13)) for _ in range(2))
    expected = F.conv3d(F.conv3d(torch.cat([x, skip], 1), conv.weight, conv.bias, padding=1), mix.weight, mix.bias)
    monkeypatch.setattr(convolution, "is_small_cpu", lambda _: True)
    monkeypatch.setattr(slabs, "SLAB_VALUES", 16 * 10 * 13 * 7)
    monkeypatch.delattr(F, "conv3d")
    with torch.set_grad_enabled(gradients):
        assert relative_error(mix(conv(x, skip)), expected) < 1e-4


@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 400))
def test_slabs_may_overwrite_their_input(depth, halo, budget):
    x, other = (channels_last(torch.randn(1, 2, depth, 2, 3)) for _ in range(2))
    weight = torch.randn(2, 4, 2 * halo + 1, 1, 1)
    expected = F.conv3d(torch.cat([x, other], 1), weight, padding="same")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "SLAB_VALUES", budget)
        slabs.map_slabs(lambda slab: F.conv3d(slab, weight), [x, other], x, halo=halo)
    torch.testing.assert_close(x, expected)


def test_a_buffer_is_reused_only_once_its_last_view_is_gone(monkeypatch):
    monkeypatch.setattr(buffers, "POOLED_BYTES", 1)
    view = buffers.new_volume((1, 2, 3, 4, 5), torch.float32)[0]
    address = view.data_ptr()
    other = buffers.new_volume((1, 2, 3, 4, 5), torch.float32)
    assert other.data_ptr() != address
    del view
    assert buffers.new_volume((1, 8, 9, 9, 9), torch.bfloat16).data_ptr() == address


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_moments_stay_exact_over_a_whole_brain_with_a_flat_background(dtype):
    x = torch.full((1, 8, 144, 176, 144), 0.7)
    x[:, :, 60:90] += torch.randn(1, 8, 30, 176, 144)
    x = x.to(dtype)
    variance, mean = torch.var_mean(x.double().view(2, -1), dim=1, correction=0)
    for found, expected in zip(group_statistics(channels_last(x), 2, 0), (mean, variance.rsqrt()), strict=True):
        assert relative_error(found, expected.repeat_interleave(4)) < 2e-4


@pytest.mark.skipif(choose_dtype("cpu") != torch.bfloat16, reason="this CPU has no bfloat16")
@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_bfloat16_weight_gradient_of_a_thin_volume(depth):
    conv, x = JoinedConv(128, 128), channels_last(torch.randn(1, 128, depth, 4, 4))
    (expected,) = torch.autograd.grad(conv(x), conv.weight, x)
    with torch.autocast("cpu"):
        y = conv(x)
    assert relative_error(torch.autograd.grad(y, conv.weight, x.to(y.dtype))[0], expected) < 0.01
