"""The way to libhangscope.so, and the guard that keeps our failures out of the job."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing typing would cost every Python process 10 ms.
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Callable

_LIBRARY_PATH = os.path.join(os.path.dirname(__file__), "..", "..", "libhangscope.so")
_library: ctypes.CDLL | None = None
_library_keeping_gil: ctypes.CDLL | None = None
_warned = False

has_noted = False
_noted_in = 0
before_close: list[Callable[[], None]] = []


class _SurrogatesAsText:
    """For str.translate, within JSON. One that stands for a byte is shown as that byte."""

    def __getitem__(self, code: int) -> int | str:
        if 0xDC80 <= code <= 0xDCFF:
            return rf"\\x{code & 0xFF:02x}"
        return rf"\\u{code:04x}" if 0xD800 <= code <= 0xDFFF else code


class contained:
    """Turns any failure of ours into one warning line a process."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        global _warned
        if not isinstance(error, Exception):
            return False
        if not _warned:
            _warned = True
            line = f"hangscope: {self._doing} failed ({error!a}); stacks still work\n"
            try:
                os.write(2, line.encode())
            except OSError:
                pass
        return True


def library() -> ctypes.CDLL:
    global _library
    if _library is None:
        import ctypes

        _library = ctypes.CDLL(_LIBRARY_PATH)
    return _library


def library_keeping_gil() -> ctypes.CDLL:
    """For calls that are quicker than giving up the GIL would be."""
    global _library_keeping_gil
    if _library_keeping_gil is None:
        import ctypes

        _library_keeping_gil = ctypes.PyDLL(library()._name)
    return _library_keeping_gil


def as_bytes(text: object) -> bytes:
    return str(text).encode(errors="backslashreplace")


def is_heard() -> bool:
    """Whether this very process has made a note. A first would start a thread in a worker."""
    return _noted_in == os.getpid()


def note(**fields: object) -> None:
    global has_noted, _noted_in
    import errno
    import json

    has_noted, _noted_in = True, os.getpid()

    # A path or a message can hold lone surrogates, for which the agent would refuse the whole note.
    line = json.dumps(fields, ensure_ascii=False).translate(_SurrogatesAsText())
    failure = library().hangscope_probe_note(line.encode())
    # The child of a process that called start() has the hooks, and no agent.
    if failure and failure != errno.ENOTCONN:
        raise OSError(failure, os.strerror(failure))


def close() -> None:
    for act in before_close:
        act()
    if _library is not None:
        _library.hangscope_probe_close()
