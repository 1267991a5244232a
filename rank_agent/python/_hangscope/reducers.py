"""Says how far each DistributedDataParallel model has come, once a mismatch has hung the job."""

import gc
import os
import re
import struct
import sys
import traceback
from typing import Any

from . import handlers, probe

_MOST_NAMES = 200
_REDUCER_BYTES = 1024


def serve() -> None:
    handlers.register(":reducers", _handle)


def _handle(request: handlers.Request) -> None:
    module = sys.modules.get("torch.nn.parallel.distributed")
    if module is None or _in_backward():
        return
    kind = module.DistributedDataParallel
    referrers = gc.get_referrers(kind, *kind.__subclasses__())
    models = [one for one in referrers if issubclass(type(one), kind) and "logger" in vars(one)]
    names = [name for one in models for name in _without_gradient(one)]
    forward, backward = max(
        map(_passes, models), key=lambda pair: pair[0] - pair[1], default=(0, 0)
    )
    request.reply(probe.as_bytes("\n".join([str(forward), str(backward), *names[:_MOST_NAMES]])))


def _in_backward() -> bool:
    """The reducer and its logger are then locked."""
    return any(
        "/torch/autograd/" in frame.f_code.co_filename
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )


def _passes(model: Any) -> tuple[int, int]:
    """Forward and backward; both 0 if unknown."""
    # Only this brings the logger's count up to date.
    model.logger.set_error_and_log("the ranks have made different collective calls")
    forward = int(model._get_ddp_logging_data()["iteration"])
    # No call gives the other count. The reducer keeps it next, and then a flag.
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        (address,) = struct.unpack(
            "P", os.pread(memory.fileno(), 8, id(model.reducer) + object.__basicsize__)
        )
        reducer = os.pread(memory.fileno(), _REDUCER_BYTES, address)
    rows = (struct.unpack_from("qqB", reducer, at) for at in range(0, len(reducer) - 24, 8))
    counts = [
        second
        for first, second, flag in rows
        if first == forward and 0 < second <= forward and flag < 2
    ]
    return (forward, counts[0]) if len(counts) == 1 else (0, 0)


def _without_gradient(model: Any) -> list[str]:
    try:
        model.reducer._check_reducer_finalized()
    except RuntimeError as error:
        if found := re.search(
            r"indices which did not receive grad for rank \d+:([ \d]+)", str(error)
        ):
            names = [
                name
                for name, parameter in model.module.named_parameters()
                if parameter.requires_grad and name not in model.parameters_to_ignore
            ]
            return [names[int(index)] for index in found[1].split()]
    return []
