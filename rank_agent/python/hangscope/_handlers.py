"""The job's own handlers, for `hangscope request NAME key=value`."""

import json
from collections.abc import Callable

from _hangscope import handlers, probe


def register_handler(name: str, function: Callable[..., object] | None) -> None:
    """Has `hangscope request NAME key=value` call `function(key="value")` on every rank.

    It runs on a thread of its own, beside the job. A string or bytes that it returns is the answer
    as it is, and anything else becomes JSON. A second call replaces the handler; None removes it.
    """
    if not isinstance(name, str):
        raise TypeError(f"a handler's name is a str, not {name!r}")
    if function is None:
        return handlers.register_for_job(name, None)
    if not callable(function):
        raise TypeError(f"the handler {name!r} must be callable, or None")

    def handle(request: handlers.Request) -> None:
        request.reply(_as_answer(function(**request.arguments)))

    handlers.register_for_job(name, handle)


def _as_answer(result: object) -> bytes:
    if isinstance(result, bytes):
        return result
    if result is None:
        return b""
    if not isinstance(result, str):
        result = json.dumps(result, default=str, ensure_ascii=False)
    return probe.as_bytes(result)
