"""Finds code that torch's Python tracer cannot name: it aborts on a path that is not UTF-8."""

import contextlib
import gc
import itertools
import operator
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, FunctionType


def _is_utf8(name: str) -> bool:
    return name.isascii() or name.encode(errors="ignore").decode() == name


def _functions() -> list[FunctionType]:
    """In one call, with no bytecode at which another thread could take the GIL.

    One that is building a tuple would fail on finding that the list of all objects refers to it.
    """
    items, again = itertools.tee(itertools.chain.from_iterable(map(gc.get_objects, [None])))
    wanted = map(operator.is_, map(type, again), itertools.repeat(FunctionType))
    return list(itertools.compress(items, wanted))


def _loaded_code() -> Iterator[CodeType]:
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            yield frame.f_code
            frame = frame.f_back
    yield from (function.__code__ for function in _functions())


def first_unreadable() -> str | None:
    names = {name for code in _loaded_code() for name in (code.co_filename, code.co_name)}
    # gc.freeze() hides functions, but not the modules that they came from.
    for module in list(sys.modules.values()):
        if issubclass(type(module), type(sys)):
            # An ordinary look would make a lazy module load.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            names.add(file if isinstance(file, str) else "")
    # These only cost it the trace, when it shortens the paths by them.
    names |= {os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)}
    return next((name for name in names if not _is_utf8(name)), None)


@contextlib.contextmanager
def watching_imports(before_it_runs: Callable[[str], None]) -> Iterator[None]:
    """Tells of each such file that the job loads meanwhile, on the thread that loads it."""
    own = vars(SourceFileLoader).get("get_code")
    theirs = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        code = theirs(loader, name)
        if code is not None and not _is_utf8(code.co_filename):
            before_it_runs(code.co_filename)
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        if SourceFileLoader.get_code is get_code:
            del SourceFileLoader.get_code
            if own is not None:
                SourceFileLoader.get_code = own  # type: ignore[method-assign]
