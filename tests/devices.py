"""Watching what PyTorch is asked to do."""

import weakref
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from invariantc.compiler.cost import machine
from tests.helpers import miniature_machine

_PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.bmm)


class Watch(TorchDispatchMode):
    """The peak of the bytes that operations allocate, their devices, and values read back."""

    def __init__(self):
        super().__init__()
        self.held = self.peak = self.reads = self.products = self.flops = 0
        self.devices = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.reads += operation is torch.ops.aten._local_scalar_dense.default
        if operation.overloadpacket in _PRODUCTS:
            self.products += 1
            self.flops += 2 * result.numel() * arguments[0].shape[-1]
        given = [*arguments, *(options or {}).values()]
        known = [each.untyped_storage() for each in given if torch.is_tensor(each)]
        for each in filter(torch.is_tensor, result if isinstance(result, tuple) else [result]):
            self.devices.add(each.device.type)
            storage = each.untyped_storage()
            if not any(storage is other for other in known):
                self._note(storage.nbytes())
                weakref.finalize(storage, self._note, -storage.nbytes())
        return result

    def _note(self, change):
        self.held += change
        self.peak = max(self.peak, self.held)


@contextmanager
def miniature_device():
    """Tiny tensors get the plans of large ones."""
    with miniature_machine(), patch.object(machine, "PROCESSOR", machine.Device(30, 1)):
        yield
