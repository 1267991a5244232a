"""Notes what should be the same on every rank, for a verdict to compare."""

import os
import platform
import sys

from . import probe

# These choose how ranks talk. None names a host's own devices, or can hold a secret.
_VARIABLES = (
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_NET",
    "NCCL_IB_DISABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_NVLS_ENABLE",
    "NCCL_BUFFSIZE",
    "TORCH_NCCL_BLOCKING_WAIT",
    "TORCH_DISTRIBUTED_DEBUG",
)


def note() -> None:
    torch = sys.modules["torch"]
    settings = {"Python": platform.python_version(), "torch": str(torch.__version__)}
    settings |= {name: os.environ.get(name, "unset")[:64] for name in _VARIABLES}
    if hasattr(torch._C, "_nccl_version"):
        settings["NCCL"] = ".".join(map(str, torch.cuda.nccl.version()))
    probe.note(settings=settings)
