"""Notes the first keys of each form that this rank sets, since the store does not know who did."""

from types import ModuleType
from typing import Any

from . import patches, probe

_MOST_FORMS = 64
_LONGEST_KEY = 256
_NO_DIGITS = dict.fromkeys(b"0123456789")

_times_noted: dict[str, int] = {}


def _note(key: str) -> None:
    form = key.translate(_NO_DIGITS)
    # A second key tells a habit from a key that was set once.
    if (times := _times_noted.get(form, 0)) < 2 and probe.is_heard():
        _times_noted[form] = times + 1
        with probe.contained("noting a store's key"):
            probe.note(key_set=key)


def watch(c10d: ModuleType) -> None:
    def set(self: object, /, *args: Any, **kwargs: Any) -> object:
        if len(_times_noted) < _MOST_FORMS and args and type(args[0]) is str:
            _note(args[0][:_LONGEST_KEY])
        return c10d.Store.set(self, *args, **kwargs)

    set.__doc__ = c10d.Store.set.__doc__
    # Not on Store itself, where pybind would take ours for a Python subclass's own.
    for kind in (c10d.TCPStore, c10d.PrefixStore, c10d.FileStore):
        if "set" not in vars(kind):
            kind.set = vars(c10d.Store)["set"]
            patches.replace(kind, "set", set)
