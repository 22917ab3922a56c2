import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from brats_bundles.benchmark import plain
from brats_bundles.networks import MEASegNet, ResidualSEUNet
from helpers import relative_error, shaken, weights_of

ORACLES = {MEASegNet: plain.measegnet, ResidualSEUNet: plain.residual_se}
SWITCHES = [dict(zip(("pcsab", "crraspp", "slrfb"), on, strict=True)) for on in itertools.product((0, 1), repeat=3)]
VARIANTS = [
    *((MEASegNet, options) for options in SWITCHES),
    *((MEASegNet, {"slrfb_kernels": sizes}) for sizes in ((3, 3), (5, 5), (5, 7))),
    (MEASegNet, {"pyramid": "aspp"}),
    (MEASegNet, {"deep_supervision": False}),
    (ResidualSEUNet, {"attention": False, "se": False}),
    (ResidualSEUNet, {"se": False}),
    (ResidualSEUNet, {}),
]


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(("on", "millions", "giga"), [(False, 14.537, 1056.983), (True, 17.856, 1090.586)])
def test_table_11(on, millions, giga):
    """The paper counts convolutions and linear layers, without the deep-supervision heads."""
    with torch.device("meta"):
        network = MEASegNet(pcsab=on, crraspp=on, slrfb=on, deep_supervision=False)
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 4, 128, 128, 128))
    counted = sum(count(m) for m in network.modules() if isinstance(m, nn.Conv3d | nn.Conv1d | nn.Linear))
    assert counted / 1e6 == pytest.approx(millions, rel=5e-4)
    assert counter.get_total_flops() / 2e9 == pytest.approx(giga, rel=5e-4)


def test_each_option_changes_the_network():
    with torch.device("meta"):
        assert len({count(kind(**options)) for kind, options in VARIANTS}) == len(VARIANTS)
        assert count(ResidualSEUNet()) == 12_738_880


@pytest.mark.parametrize(("kind", "options"), VARIANTS)
def test_variant_equals_its_transcription(kind, options, small_pieces):
    network, x = shaken(kind(width=8, **options)).eval(), torch.randn(1, 4, 33, 18, 12)
    with torch.no_grad():
        assert relative_error(network(x), ORACLES[kind](weights_of(network), x)) < 1e-4


@pytest.mark.parametrize(
    ("kind", "options"), [(MEASegNet, {"width": 8}), (ResidualSEUNet, {"width": 16, "dropout": 0})]
)
def test_every_parameter_gets_its_gradient(kind, options):
    network, x = shaken(kind(**options)).double(), torch.randn(1, 4, 35, 33, 20, dtype=torch.float64)
    gradients = []
    for outputs in (network(x), ORACLES[kind](weights_of(network), x, training=kind is MEASegNet)):
        levels = outputs if isinstance(outputs, list) else [outputs]
        gradients.append(torch.autograd.grad(sum(y.sin().sum() for y in levels), list(network.parameters())))
    for (name, _), found, expected in zip(network.named_parameters(), *gradients, strict=True):
        assert found.abs().max() > 1e-9, name
        assert relative_error(found, expected) < 1e-6, name


@pytest.mark.parametrize(("kind", "channels"), [(MEASegNet, 3), (ResidualSEUNet, 4)])
@settings(max_examples=10)
@given(st.tuples(*[st.integers(1, 40)] * 3), st.integers(1, 2))
def test_any_size(kind, channels, size, batch):
    with torch.no_grad():
        logits = kind(width=8).eval()(torch.randn(batch, 4, *size))
    assert logits.shape == (batch, channels, *size)
    assert logits.isfinite().all()


def test_deep_supervision_in_training_only():
    network, x = MEASegNet(width=8), torch.randn(1, 4, 17, 16, 10)
    assert [y.shape[2:] for y in network(x)] == [tuple(math.ceil(n / f) for n in x.shape[2:]) for f in (1, 2, 4)]
    assert network.eval()(x).shape == (1, 3, 17, 16, 10)


@pytest.mark.parametrize("kind", ORACLES)
def test_tracing_and_export_see_the_plain_equations(kind):
    network, x, other = kind(width=8).eval(), *torch.randn(2, 1, 4, 32, 32, 32)
    with torch.no_grad():
        assert relative_error(torch.export.export(network, (x,)).module()(other), network(other)) < 1e-4
        assert relative_error(torch.jit.trace(network, x, check_trace=False)(other), network(other)) < 1e-4


def test_misspellings_are_refused():
    with pytest.raises(ValueError, match="'crraspp' or 'aspp'"):
        MEASegNet(pyramid="asp")
    with pytest.raises(ValueError, match="multiple of 8"):
        MEASegNet(width=12)
