import types

import pytest
import torch

from msumlp import devices
from msumlp.errors import DeviceError


@pytest.fixture
def broken_card(monkeypatch):
    """Available, says torch; but this build has no kernel for it."""
    ones = torch.ones

    def no_kernel(*shape, device):
        if device != "cpu":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*shape)

    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(name="GTX 680", total_memory=2**31)
    )
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)


def test_a_card_whose_first_kernel_fails_is_named_with_the_fix(broken_card):
    with pytest.raises(DeviceError, match=r"GTX 680 cannot compute .*no kernel image.*Install a build.*CPU"):
        devices.resolve_device("cuda:0")
    with pytest.raises(DeviceError, match=r"torch 2\.8"):
        devices.resolve_device("mps")


def test_auto_passes_over_devices_that_do_not_work(broken_card):
    assert devices.resolve_device("auto") == "cpu"
    assert [(d.id, bool(d.problem)) for d in devices.list_devices()] == [
        ("cpu", False),
        ("cuda:0", True),
        ("mps", True),
    ]
