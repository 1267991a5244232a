"""Runs torch.profiler for `hangscope request profile --torch`, and never beside the job's own."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import compiler, handlers, patches, probe

# Started from another thread, 2.8 and 2.10 crash now and then. Those between were not tried.
_FIRST_SAFE_VERSION = (2, 14)
_LONGEST_STOP_SECONDS = 60
_PIECE_BYTES = 1 << 20

_running = threading.Lock()
_runner: int | None = None
_job_profiles = False
_wanted_by = ""  # why ours must end now


def watch(profiler: Any) -> None:
    """`profiler` is torch.autograd.profiler, through which every profiler of torch's starts."""
    catch_up(profiler)
    for name, begins in (
        ("_prepare_profiler", True),
        ("_run_on_profiler_start", True),
        ("_run_on_profiler_stop", False),
    ):
        patches.replace(profiler, name, _watching(getattr(profiler, name), begins))
    compiler.keep_out_of(give_way)
    # A child would go on recording for the rest of its life.
    os.register_at_fork(before=lambda: give_way("the job forked"))
    probe.before_close.append(lambda: give_way("the job is exiting"))


def catch_up(profiler: Any) -> None:
    global _job_profiles
    if not _running.locked():
        _job_profiles = profiler._is_profiler_enabled
    if _job_profiles:
        probe.library().hangscope_probe_give_up_cupti()


def torch_version() -> tuple[int, ...]:
    return tuple(int(number) for number in sys.modules["torch"].__version__.split(".")[:2])


def serve() -> None:
    handlers.register(":torch", _handle)


def _watching(function: Callable[..., object], begins: bool) -> Callable[..., object]:
    def watched(*args: object, **kwargs: object) -> object:
        global _job_profiles
        if threading.get_ident() != _runner:
            _job_profiles = begins
            if begins:
                give_way("the job started a profiler of its own")
        if begins:
            with probe.contained("giving up CUPTI"):
                probe.library().hangscope_probe_give_up_cupti()
        return function(*args, **kwargs)

    compiler.keep_out_of(watched)
    return watched


def give_way(reason: str) -> None:
    global _wanted_by
    if _running.locked() and threading.get_ident() != _runner:
        _wanted_by = reason
        if _running.acquire(timeout=_LONGEST_STOP_SECONDS):
            _running.release()


def _handle(request: handlers.Request) -> None:
    """Replies with "+" once it runs, then a line that says why it ended early, then the trace."""
    global _runner, _wanted_by
    version = sys.modules["torch"].__version__
    if torch_version() < _FIRST_SAFE_VERSION and "force" not in request.arguments:
        return request.fail(f"it can crash torch {version}; --force starts it anyway")
    if not _running.acquire(blocking=False):
        return request.fail("another request is using it")
    try:
        _runner, _wanted_by = threading.get_ident(), ""
        if _job_profiles:
            return request.fail("the job's own profiler is running")
        profile = (_record_calls if "with_stack" in request.arguments else _record)(request)
        ended_early = _wanted_by
    finally:
        _runner = None
        _running.release()
    if profile and request.reply(f"{ended_early}\n".encode()):
        _export(profile, request)


def _record_calls(request: handlers.Request) -> Any:
    from . import code_names

    def give_way_to(path: str) -> None:
        give_way(f"the job loaded {path!a}, whose name is not UTF-8")

    with code_names.watching_imports(give_way_to):
        if (name := code_names.first_unreadable()) is not None:
            request.fail(f"{name!a} is not UTF-8, which would crash it: leave out --with-stack")
            return None
        return _record(request)


def _record(request: handlers.Request) -> Any:
    import torch

    def wait_until(key: str) -> bool:
        while (left := (int(request.arguments[key]) - time.time_ns()) / 1e9) > 0:
            if _wanted_by or request.wait_for_stop(min(left + 0.001, 0.05)):
                return False
        return True

    if time.time_ns() > int(request.arguments["end_ns"]) or request.wait_for_stop(0):
        return None
    profile = torch.autograd.profiler.profile(
        use_kineto=True,
        use_device="cuda" if torch.cuda.is_initialized() else None,
        with_stack="with_stack" in request.arguments,
        experimental_config=torch._C._profiler._ExperimentalConfig(profile_all_threads=True),
    )
    # Its exit would wait for the device, for ever in a hang, and on this thread for the wrong one.
    profile.use_device = None
    profile._prepare_trace()
    wait_until("start_ns")
    profile._start_trace()
    try:
        request.reply(b"+")
        wait_until("end_ns")
    finally:
        profile.__exit__(None, None, None)
    return profile


def _export(profile: Any, request: handlers.Request) -> None:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="hangscope-") as folder:
        profile.export_chrome_trace(path := os.path.join(folder, "trace.json"))
        with open(path, "rb") as trace:
            while (piece := trace.read(_PIECE_BYTES)) and request.reply(piece):
                pass
