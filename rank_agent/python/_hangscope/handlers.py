"""Lets the agent call Python functions, each call on a thread of the probe's."""

import ctypes
import errno
import itertools
import os
from collections.abc import Callable

from . import probe

_library = probe.library()
_library.hangscope_argument.restype = _library.hangscope_argument_key.restype = ctypes.c_char_p


class Refusal(Exception):
    """Its text alone is the reason for giving no answer."""


class Request:
    def __init__(self, address: int) -> None:
        self._pointer = ctypes.c_void_p(address)
        self.arguments: dict[str, str] = {}
        for index in itertools.count():
            key = _library.hangscope_argument_key(self._pointer, ctypes.c_size_t(index))
            if key is None:
                break
            value = _library.hangscope_argument(self._pointer, key)
            self.arguments[os.fsdecode(key)] = os.fsdecode(value)

    def reply(self, piece: bytes) -> bool:
        """Returns whether anybody still waits for the answer."""
        return not _library.hangscope_reply(self._pointer, piece, ctypes.c_size_t(len(piece)))

    def fail(self, reason: str) -> None:
        _library.hangscope_fail(self._pointer, probe.as_bytes(reason))

    def wait_for_stop(self, seconds: float) -> bool:
        return bool(_library.hangscope_probe_wait_for_stop(self._pointer, int(1000 * seconds)))


Handler = Callable[[Request], None]

# The library knows a handler by its name's number, which outlasts a call that is under way.
_numbers: dict[str, int] = {}
_handlers: dict[int, Handler] = {}
_unused_numbers = itertools.count(1)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)  # type: ignore[untyped-decorator]
def _call(address: int, number: int) -> None:
    request = Request(address)
    try:
        _handlers[number](request)
    except BaseException as error:
        request.fail(_describe(error))


def _describe(error: BaseException) -> str:
    try:
        return str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


def register(name: str, handler: Handler) -> None:
    """For our own, whose names the job cannot have."""
    _register(_library.hangscope_probe_register, name, handler)


def register_for_job(name: str, handler: Handler | None) -> None:
    _register(_library.hangscope_register_handler, name, handler)


def _register(function: Callable[..., int], name: str, handler: Handler | None) -> None:
    raw_name = probe.as_bytes(name).replace(b"\0", b" ")
    number = _numbers.setdefault(name, next(_unused_numbers))
    earlier = _handlers.get(number)
    if handler is not None:
        _handlers[number] = handler
    failure = function(raw_name, None if handler is None else _call, ctypes.c_size_t(number))
    if failure == errno.EBUSY:  # It is removed, and a call under way keeps what it needs alive.
        failure = 0
    if failure and earlier is not None:
        _handlers[number] = earlier
    elif failure or handler is None:
        _handlers.pop(number, None)
    if failure == errno.EINVAL:
        raise ValueError(f"{name!r} is not a name of 1 to 63 letters, digits, '_', '-' and '.'")
    if failure == errno.EEXIST:
        raise ValueError(f"`hangscope request` keeps the name {name!r} for itself")
    if failure:
        raise OSError(failure, os.strerror(failure))
