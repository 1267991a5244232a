"""Notes this process's rank and each process group's members, as the group is made.

Gloo's recorder does not know the members, and asking Python later would need the GIL, which a hung
rank may never release.
"""

import ctypes
import functools
import inspect
import os
import sys
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import (
    caught,
    compiler,
    endings,
    labels,
    membership,
    patches,
    probe,
    reducers,
    settings,
    setup_calls,
    store,
    store_keys,
    torch_profiler,
    transfers,
    unlaunched,
)

# new_group is left alone because it only calls _new_group_with_tag.
_CALLS = (
    "init_process_group",
    "_new_group_with_tag",
    "split_group",
    "shrink_group",
    "destroy_process_group",
    "_abort_process_group",
)

_noted: weakref.WeakSet[Any] = weakref.WeakSet()
_living: set[int] = set()
_count = 0
_too_late_to_record = False


def watch(c10d: ModuleType) -> None:
    for name in _CALLS:
        if hasattr(c10d, name):
            patches.replace(c10d, name, _noting(getattr(c10d, name), name, c10d), with_imports=True)
    for name in ("barrier", "destroy_process_group"):
        if hasattr(c10d, name):
            patches.replace(c10d, name, _noting_exception(getattr(c10d, name)), with_imports=True)
    setup_calls.watch(c10d)
    caught.watch()
    os.register_at_fork(after_in_child=_start_counting_afresh)


def catch_up(c10d: ModuleType, recording: bool) -> None:
    """Notes the groups that were made without us. The first of all fixed the recorder's size."""
    global _too_late_to_record
    if not _count:
        _too_late_to_record = not recording
    _note_new_groups(c10d, time.time_ns())


def _start_counting_afresh() -> None:
    global _count
    _count = 0
    _living.clear()


def _noting(call: Callable[..., object], name: str, c10d: ModuleType) -> Callable[..., object]:
    parameters = inspect.signature(call).parameters

    @functools.wraps(call)
    def wrapper(*args: object, **kwargs: object) -> object:
        began_ns = time.time_ns()
        arguments = dict(zip(parameters, args, strict=False)) | kwargs
        with probe.contained("noting a process group"):
            _yield_to_jobs_recorder_size()
            if name == "init_process_group":
                store.serve(arguments.get("init_method"))
                if claim := membership.entering(c10d, arguments):
                    probe.note(**claim)
            if name == "destroy_process_group" and arguments.get("group") is None:
                endings.note_leaving()
        with setup_calls.Noted(c10d, name, arguments if _count else None):
            result = call(*args, **kwargs)
        with probe.contained("noting a process group"):
            _note_destroyed_groups(c10d)
            _note_new_groups(c10d, began_ns)
        return result

    return wrapper


def _noting_exception(call: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(call)
    def wrapper(*args: object, **kwargs: object) -> object:
        if compiler.tracing() or sys.exc_info()[1] is None:
            return call(*args, **kwargs)
        with endings.Raising():
            return call(*args, **kwargs)

    compiler.keep_out_of(wrapper)
    return wrapper


def _note_destroyed_groups(c10d: ModuleType) -> None:
    if gone := _living - set(map(id, c10d._world.pg_names)):
        _living.difference_update(gone)
        probe.note(destroyed=sorted(gone))


def _note_new_groups(c10d: ModuleType, began_ns: int) -> None:
    global _count
    world = c10d._world
    for group, name in list(world.pg_names.items()):
        if group in _noted or group not in world.pg_group_ranks:
            continue
        _noted.add(group)
        backends = {group._get_backend(device).name() for device in group._device_types}
        # A fake group makes up its rank and size, to trace a model without its peers.
        if "fake" in backends:
            continue
        positions = world.pg_group_ranks[group]
        old_nccl = "nccl" in backends
        blocking = old_nccl and _is_on("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT")
        no_cache = old_nccl and not _is_on("TORCH_NCCL_CUDA_EVENT_CACHE", default="1")
        _living.add(id(group))
        probe.note(
            **membership.joined(c10d),
            recording=_recorder_is_on(),
            group=name,
            description=group.group_desc,
            object=id(group),
            recorders={backend: _recorder_address(backend) for backend in backends},
            blocking_wait=blocking,
            loose_events=blocking or no_cache,
            members=setup_calls.runs(sorted(positions, key=positions.get)),
            began_ns=began_ns,
        )
        _on_first_group()
        if "gloo" in backends:
            transfers.watch(c10d, group, _count)
        if old_nccl:
            unlaunched.watch_captures(c10d)
        if any(backend.startswith("nccl") for backend in backends):
            unlaunched.watch_exceptions()
        setup_calls.begun.pop(name, None)
        _count += 1


@functools.cache
def _on_first_group() -> None:
    endings.watch_exceptions()
    with probe.contained("preparing for profiles"):
        labels.watch(sys.modules["torch._C._distributed_c10d"])
        torch_profiler.serve()
    with probe.contained("preparing for verdicts"):
        store_keys.watch(sys.modules["torch._C._distributed_c10d"])
        reducers.serve()
        settings.note()


def _yield_to_jobs_recorder_size() -> None:
    """The launcher's default would outrank a size that the job has since set by its older name."""
    ours = os.environ.get("HANGSCOPE_FR_BUFFER_SIZE", "none")
    if (
        "TORCH_NCCL_TRACE_BUFFER_SIZE" in os.environ
        and os.environ.get("TORCH_FR_BUFFER_SIZE") == ours
    ):
        del os.environ["TORCH_FR_BUFFER_SIZE"]


def _recorder_is_on() -> bool:
    size = os.environ.get("TORCH_FR_BUFFER_SIZE", os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE"))
    return size != "0" and not _too_late_to_record


def _recorder_address(backend: str) -> int:
    find = probe.library().hangscope_probe_find_recorder
    find.restype = ctypes.c_size_t
    # ProcessGroupNCCL's own is not among those that PyTorch would give.
    return 0 if backend == "nccl" else int(find(backend.encode()))


def _is_on(*names: str, default: str = "0") -> bool:
    """As PyTorch's getCvarBool reads it."""
    value = next((os.environ[name] for name in names if name in os.environ), default)
    return value.lower() in ("1", "y", "yes", "t", "true")
