import pytest
import torch

from literal import acc_unet as literal_acc_unet
from literal import ms_umlp as literal_ms_umlp
from msumlp.networks.acc_unet import ACCUNet
from msumlp.networks.ms_umlp import MSUMLP, DwMSMLPBlock
from msumlp.networks.multi_scale_mlp import MultiScaleMLP


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_parameter_counts_are_the_papers():
    with torch.device("meta"):
        assert count(MSUMLP(1, 14, (96, 96, 96))) == pytest.approx(14.51e6, rel=0.05)
        assert count(ACCUNet(3, 1, (1, 224, 224))) == 16_771_245
        block = DwMSMLPBlock(32, (14, 32, 28))
    assert count(block) == pytest.approx(9030, rel=0.02)
    mlps = [module for module in block.modules() if isinstance(module, MultiScaleMLP)]
    assert count(block) + sum(m.length * (m.length + 1) - count(m) for m in mlps) == pytest.approx(11420, rel=0.02)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 23, 24, 27, 256, 259])
def test_a_folded_mlp_equals_its_scales_at_any_length(length):
    mlp, x = MultiScaleMLP(length).double(), torch.randn(2, length, 3).double()
    for parameter in mlp.parameters():
        torch.nn.init.normal_(parameter)
    torch.testing.assert_close(mlp(x, 1), literal_ms_umlp.multi_scale_mlp(mlp, x, 1))


@pytest.mark.parametrize(
    ("make", "literal", "shape"),
    [
        (lambda: MSUMLP(2, 3, (8, 16, 24), 4, [(2, 2, 2)] * 3), literal_ms_umlp, (2, 2, 8, 16, 24)),
        (lambda: MSUMLP(1, 3, (3, 16, 8), 4, [(1, 2, 2)] * 3, 1, kernel=(1, 3, 3)), literal_ms_umlp, (1, 1, 3, 16, 8)),
        (lambda: MSUMLP(1, 2, (4, 8, 8), 128, [(1, 2, 2), (2, 2, 2)], 1, 256), literal_ms_umlp, (1, 1, 4, 8, 8)),
        (lambda: ACCUNet(3, 2, (1, 32, 48), 8, 2, 2, 5), literal_acc_unet, (3, 3, 1, 32, 48)),
    ],
    ids=["isotropic", "thick slices", "wide merge", "acc-unet"],
)
def test_the_fast_form_has_the_literal_outputs_and_gradients(make, literal, shape):
    torch.manual_seed(0)
    network, x = make().double(), torch.randn(shape).double()
    fast, slow = network(x), literal.forward(network, x)
    torch.testing.assert_close(fast, slow)
    gradients = [
        torch.autograd.grad(sum(o.sin().mean() for o in outputs), network.parameters()) for outputs in (fast, slow)
    ]
    torch.testing.assert_close(*gradients)
    network.eval()
    torch.testing.assert_close(network(x), literal.forward(network, x)[:1])


def test_deep_supervision_has_the_three_largest_outputs():
    outputs = MSUMLP(1, 2, (16, 32, 32), 4, [(1, 2, 2), (2, 2, 2), (2, 2, 2)], 1)(torch.randn(1, 1, 16, 32, 32))
    assert [output.shape[2:] for output in outputs] == [(16, 32, 32), (16, 16, 16), (8, 8, 8)]
