"""Exceptions that never reach sys.excepthook: those that multiprocessing or the job catches before
it exits with a status, and those that end a thread."""

import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from . import endings, exceptions, patches, probe

# An exception that was printed longer before the exit may have nothing to do with it.
_RECENT_SECONDS = 2
_MOST_THREADS = 8

_last: tuple[int, float, dict[str, object]] | None = None  # with its pid and time
_exiting: tuple[SystemExit, dict[str, object], int] | None = None
_threads_noted = 0


def watch() -> None:
    for name in ("print_exception", "format_exception"):
        patches.replace(traceback, name, _remembering(getattr(traceback, name)))
    _watch_exits()
    _watch_threads()


def at_exit() -> None:
    with probe.contained("noting the exit"):
        if (
            _exiting is None
            or _exiting[2] != os.getpid()
            or (last := _exiting[0].__traceback__) is None
        ):
            return
        # Otherwise the job has caught that too, and gone on.
        if last.tb_frame.f_back is None or last.tb_frame.f_code.co_name == "_bootstrap":
            _tell(_exiting[1])


def _is_a_rank(error: BaseException | None) -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False
    first = error and error.__traceback__ and error.__traceback__.tb_frame.f_code
    return probe.is_heard() or bool(
        first and first.co_filename.endswith("torch/multiprocessing/spawn.py")
    )


def _remember(error: object) -> None:
    global _last
    if (
        isinstance(error, BaseException)
        and _is_a_rank(error)
        and not isinstance(error, KeyboardInterrupt | SystemExit)
    ):
        _last = os.getpid(), time.monotonic(), exceptions.fields(error)


def _remembering(call: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(call)
    def wrapper(*args: object, **kwargs: object) -> object:
        with probe.contained("noting an exception"):
            if (error := sys.exc_info()[1]) is not None:
                _remember(error)
        return call(*args, **kwargs)

    return wrapper


def _reason(status: object, frame: Any) -> dict[str, object]:
    """The fields of the note for an exit with this status. Empty if it is no rank's."""
    if status not in (0, None):
        _remember(sys.exc_info()[1])
        if _last and _last[0] == os.getpid() and time.monotonic() - _last[1] < _RECENT_SECONDS:
            return _last[2]
    return {"traceback": exceptions.callers(frame)} if _is_a_rank(None) else {}


def _tell(reason: dict[str, object]) -> None:
    if "exceptions" in reason:
        endings.announce(**reason)
    elif reason:
        probe.note(ending_ns=time.time_ns(), **reason)


def _watch_exits() -> None:
    leave, leave_at_once = sys.exit, os._exit

    @functools.wraps(leave)
    def exit(status: Any = None, /) -> NoReturn:
        global _exiting
        reason = {}
        with probe.contained("noting the exit"):
            reason = _reason(status, sys._getframe())
        try:
            leave(status)
        except SystemExit as leaving:
            # multiprocessing exits again, with the status that it has caught.
            again = (
                _exiting
                and status not in (0, None)
                and "exceptions" not in reason
                and sys._getframe(1).f_code.co_name == "spawn_main"
            )
            if reason and not again:
                _exiting = leaving, reason, os.getpid()
            raise

    @functools.wraps(leave_at_once)
    def _exit(status: int) -> NoReturn:
        try:
            if status != 0:
                at_exit()
            with probe.contained("noting the exit"):
                _tell(_reason(status, sys._getframe()))
        finally:
            leave_at_once(status)

    _exit.__module__ = "os"  # Where pickle is to find it.
    patches.replace(sys, "exit", exit)
    patches.replace(os, "_exit", _exit)


def _watch_threads() -> None:
    theirs = threading.excepthook

    def excepthook(died: threading.ExceptHookArgs) -> None:
        global _threads_noted
        with probe.contained("noting an exception"):
            if (
                isinstance(died.exc_value, Exception)
                and probe.is_heard()
                and _threads_noted < _MOST_THREADS
            ):
                _threads_noted += 1
                name = died.thread.name if died.thread else "unnamed"
                probe.note(dead_thread=name, printed=exceptions.printed(died.exc_value))
        theirs(died)

    patches.replace(threading, "excepthook", excepthook)
