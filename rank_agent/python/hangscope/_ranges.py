"""Named ranges, for profiles."""

import contextlib
import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from _hangscope import compiler, probe

_Function = TypeVar("_Function", bound=Callable[..., Any])

_library = probe.library_keeping_gil()
_library.hangscope_probe_range_flag.restype = ctypes.c_void_p
_recording = ctypes.c_int.from_address(_library.hangscope_probe_range_flag())


class Range:
    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        if _recording.value:
            _library.hangscope_range_begin(probe.as_bytes(self._name))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if _recording.value:
            _library.hangscope_range_end(probe.as_bytes(self._name))

    def __call__(self, function: _Function) -> _Function:
        def marked(*args: object, **kwargs: object) -> object:
            if compiler.tracing() or not _recording.value:
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        async def marked_coroutine(*args: object, **kwargs: object) -> object:
            with self:
                return await function(*args, **kwargs)

        wrapper: Any = marked_coroutine if inspect.iscoroutinefunction(function) else marked
        # The compiler caches by code object, and allows each only a few entries.
        wrapper.__code__ = wrapper.__code__.replace()
        return cast(_Function, functools.wraps(function)(wrapper))


def range(name: str) -> Range:
    """Marks a `with` block, or as a decorator a function, in `hangscope request profile`.

    Within code that torch.compile traces it marks nothing, and leaves the graph as it would be.
    """
    if compiler.tracing():
        # The compiler can resume within this after a graph break, and not within a class of ours.
        return contextlib.nullcontext()  # type: ignore[return-value]
    return Range(name)


compiler.keep_out_of(range, Range.__init__, Range.__enter__, Range.__exit__, probe.as_bytes)
