"""Notes when the job captures a CUDA graph, since ProcessGroupNCCL records some of those calls
as if they had been launched."""

import functools
import time
from typing import Any

from . import compiler, import_hook, patches, probe


@functools.cache
def watch() -> None:
    import_hook.after_import("torch.cuda.graphs", _wrap)


def _wrap(graphs: Any) -> None:
    torch_begin, torch_end = graphs.CUDAGraph.capture_begin, graphs.CUDAGraph.capture_end

    @functools.wraps(torch_begin)
    def capture_begin(*args: object, **kwargs: object) -> None:
        torch_begin(*args, **kwargs)
        with probe.contained("noting a graph capture"):
            probe.note(capture_began_ns=time.time_ns())

    @functools.wraps(torch_end)
    def capture_end(*args: object, **kwargs: object) -> None:
        with probe.contained("noting a graph capture"):
            probe.note(capture_ended_ns=time.time_ns())
        torch_end(*args, **kwargs)

    compiler.keep_out_of(capture_begin, capture_end)
    for method in (capture_begin, capture_end):
        patches.replace(graphs.CUDAGraph, method.__name__, method)
