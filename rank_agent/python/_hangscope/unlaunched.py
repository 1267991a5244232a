"""Notes the calls that NCCL's backends count or record and never launch: those that a CUDA graph
captures, and those that raise. The recorder would show them as pending for ever."""

import collections
import functools
import sys
import threading
import time
from types import ModuleType
from typing import Any

from . import compiler, import_hook, patches, probe

_numbers_before: collections.Counter[str] = collections.Counter()


@functools.cache
def watch_captures(c10d: ModuleType) -> None:
    import_hook.after_import("torch.cuda.graphs", functools.partial(_wrap_captures, c10d))


@functools.cache
def watch_exceptions() -> None:
    import_hook.after_import("torch.distributed.c10d_logger", _wrap_logger)


def _sequence_numbers(c10d: ModuleType) -> collections.Counter[str]:
    numbers: collections.Counter[str] = collections.Counter()
    for group, name in list(c10d._world.pg_names.items()):
        for backend in map(group._get_backend, group._device_types):
            if backend.name() == "nccl":
                numbers[name] = backend._get_sequence_number_for_group()
    return numbers


def _wrap_captures(c10d: ModuleType, graphs: Any) -> None:
    torch_begin, torch_end = graphs.CUDAGraph.capture_begin, graphs.CUDAGraph.capture_end

    @functools.wraps(torch_begin)
    def capture_begin(*args: object, **kwargs: object) -> None:
        global _numbers_before
        torch_begin(*args, **kwargs)
        with probe.contained("noting a graph capture"):
            probe.note(capture_began_ns=time.time_ns())
            _numbers_before = _sequence_numbers(c10d)

    @functools.wraps(torch_end)
    def capture_end(*args: object, **kwargs: object) -> None:
        with probe.contained("noting a graph capture"):
            used_up = _sequence_numbers(c10d) - _numbers_before
            _numbers_before.update(used_up)
            probe.note(capture_ended_ns=time.time_ns(), collectives=used_up)
        torch_end(*args, **kwargs)

    compiler.keep_out_of(capture_begin, capture_end, _sequence_numbers)
    for method in (capture_begin, capture_end):
        patches.replace(graphs.CUDAGraph, method.__name__, method)


def _wrap_logger(logger: Any) -> None:
    """PyTorch calls this to log a collective's exception, so one that succeeds costs nothing."""
    describe = getattr(logger, "_get_msg_dict", None)
    if describe is None:
        return

    def describe_call(*args: object, **kwargs: object) -> object:
        with probe.contained("noting an exception"):
            if sys.exc_info()[0] is not None:
                probe.note(raised_ns=time.time_ns(), thread=threading.get_ident())
        return describe(*args, **kwargs)

    patches.replace(logger, "_get_msg_dict", describe_call)
