"""Notes the first key of each form that this rank sets, since the store does not know who did."""

from types import ModuleType
from typing import Any

from . import patches, probe

_MOST_FORMS = 64
_LONGEST_KEY = 256
_NO_DIGITS = dict.fromkeys(b"0123456789")

_forms: set[str] = set()


def watch(c10d: ModuleType) -> None:
    # Not on Store itself, where pybind would take ours for a Python subclass's own.
    write = c10d.Store.set

    def set(self: object, /, *args: Any, **kwargs: Any) -> object:
        if len(_forms) < _MOST_FORMS and args and type(args[0]) is str:
            key = args[0][:_LONGEST_KEY]
            if (form := key.translate(_NO_DIGITS)) not in _forms and probe.is_heard():
                _forms.add(form)
                with probe.contained("noting a store's key"):
                    probe.note(key_set=key)
        return write(self, *args, **kwargs)

    for kind in (c10d.TCPStore, c10d.PrefixStore, c10d.FileStore):
        if "set" not in vars(kind):
            kind.set = vars(c10d.Store)["set"]
            patches.replace(kind, "set", set)
