"""Exceptions that never reach sys.excepthook: those that multiprocessing or the job catches before
it exits with a status, and those that end a thread."""

import functools
import itertools
import opcode
import os
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeGuard

from . import endings, exceptions, patches, probe

# An exception that was printed longer before the exit is not worth showing.
_RECENT_SECONDS = 2
_MOST_THREADS = 8
_ASKING_TO_END = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)

_Fields = dict[str, object]
# Each begins with a pid, since a forked child inherits them.
_printed: tuple[int, float, _Fields] | None = None
_exiting: tuple[int, _Fields] | None = None
_latest_exit: "weakref.ref[_PendingExit] | None" = None
_threads_noted = 0


class _LikeBuiltin:
    """Unlike a function, it does not become a method when a class holds it."""

    def __init__(self, module: str, name: str, call: Callable[..., object]) -> None:
        self.__module__, self.__name__, self.__qualname__, self._call = module, name, name, call

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


class _PendingExit:
    """Learns whether a sys.exit ends the process, since the job may catch it and go on.

    It is a local of the frame that raises, so it goes with the exception: in whoever has caught
    that, or with no frame left. By then the job may have raised another exit in its place, which
    only the callers' last instructions show. The traceback cannot tell, and before Python 3.12 is
    incomplete.
    """

    # The module's globals may be gone before an exception that the job has kept.
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, reason: _Fields) -> None:
        self._pid, self._reason = os.getpid(), reason
        self.replaced = False
        self._calls = [
            (frame, frame.f_lasti) for frame, _ in traceback.walk_stack(sys._getframe(2))
        ]

    def __del__(self) -> None:
        if self._is_finalizing():
            return
        catcher = sys._getframe().f_back
        if catcher is None or catcher.f_code.co_name == "_bootstrap":
            self.settle(catcher)

    def settle(self, catcher: FrameType | None) -> None:
        global _exiting
        left = itertools.takewhile(lambda call: call[0] is not catcher, self._calls)
        if self.replaced or self._pid != os.getpid():
            return
        if not all(_has_let_through(*call) for call in left):
            return
        _exiting = self._pid, self._reason
        # Its peers fail in their turn, and are not to be judged before it has told why.
        if "exceptions" in self._reason:
            _tell_reason()


def _has_let_through(frame: FrameType, call: int) -> bool:
    """Whether it has ended in that call, or by raising again what came out of it."""
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    name = opcode.opname[operation]
    return frame.f_lasti == call or name == "RERAISE" or (name, argument) == ("RAISE_VARARGS", 0)


def watch() -> None:
    for name in ("print_exception", "format_exception"):
        patches.replace(traceback, name, _remembering(getattr(traceback, name)))
    _watch_exits()
    _watch_threads()


def at_exit() -> None:
    """asyncio, for one, keeps the exception that has ended the program."""
    with probe.contained("noting the exit"):
        if pending := _latest_exit and _latest_exit():
            pending.settle(None)
    _tell_reason()


def _tell_reason() -> None:
    with probe.contained("noting the exit"):
        _tell(_reason_for_exiting())


def _reason_for_exiting() -> _Fields:
    return _exiting[1] if _exiting and _exiting[0] == os.getpid() else {}


def _catcher(error: BaseException | None) -> str:
    code = (
        error.__traceback__.tb_frame.f_code if error is not None and error.__traceback__ else None
    )
    return f"{code.co_filename} {code.co_name}" if code else ""


def _is_a_rank(error: BaseException | None) -> bool:
    spawned = _catcher(error).endswith("torch/multiprocessing/spawn.py _wrap")
    return (probe.is_heard() or spawned) and threading.current_thread() is threading.main_thread()


def _is_failure(error: BaseException | None) -> TypeGuard[BaseException]:
    return not isinstance(error, KeyboardInterrupt | SystemExit | None) and _is_a_rank(error)


def _remembering(call: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(call)
    def wrapper(*args: object, **kwargs: object) -> object:
        global _printed
        with probe.contained("noting an exception"):
            if _is_failure(error := sys.exc_info()[1]):
                # Any other catcher may go on, and then the exception is only worth showing.
                last = _catcher(error).endswith("multiprocessing/process.py _bootstrap")
                fields: _Fields = (
                    exceptions.fields(error) if last else {"printed": exceptions.printed(error)}
                )
                _printed = os.getpid(), time.monotonic(), fields
        return call(*args, **kwargs)

    return wrapper


def _in_signal_handler(frame: FrameType) -> bool:
    """Such an exit has nothing to do with the exception that the job was handling."""
    handlers = [signal.getsignal(number) for number in _ASKING_TO_END]
    codes = [getattr(getattr(one, "func", one), "__code__", None) for one in handlers]
    return any(one.f_code in codes for one, _ in traceback.walk_stack(frame))


def _reason(status: object) -> _Fields:
    """The fields of the note for an exit with this status. Empty if it is no rank's."""
    # Not its own frame, which would refer to itself, and keep a _PendingExit from going.
    error, frame = sys.exc_info()[1], sys._getframe(1)
    failed = status not in (0, None, *(128 + number for number in _ASKING_TO_END))
    if failed and _is_failure(error) and not _in_signal_handler(frame):
        return exceptions.fields(error)
    if not _is_a_rank(None):
        return {}
    fields: _Fields = {"traceback": exceptions.callers(frame)}
    if (
        failed
        and _printed
        and _printed[0] == os.getpid()
        and time.monotonic() - _printed[1] < _RECENT_SECONDS
    ):
        fields |= _printed[2]
    return fields


def _tell(reason: _Fields) -> None:
    if "exceptions" in reason:
        endings.announce(**reason)
    elif reason:
        probe.note(ending_ns=time.time_ns(), **reason)


def _watch_exits() -> None:
    leave, leave_at_once = sys.exit, os._exit

    def exit(status: Any = None, /) -> None:
        global _latest_exit
        with probe.contained("noting the exit"):
            earlier = _latest_exit and _latest_exit()
            if earlier and isinstance(sys.exc_info()[1], SystemExit):
                earlier.replaced = True
            del earlier  # This frame would keep it from going.
            # multiprocessing exits again, with the status that it has caught.
            if not _reason_for_exiting() and (reason := _reason(status)):
                pending = _PendingExit(reason)
                _latest_exit = weakref.ref(pending)
        leave(status)

    def _exit(status: int) -> None:
        try:
            _tell_reason()
            with probe.contained("noting the exit"):
                _tell(_reason(status))
                endings.await_release()
        finally:
            leave_at_once(status)

    patches.replace(sys, "exit", _LikeBuiltin("sys", "exit", exit))
    patches.replace(os, "_exit", _LikeBuiltin("os", "_exit", _exit))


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
