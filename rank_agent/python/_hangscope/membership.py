"""Which rank this process is, and of which world: a world is known by where it meets."""

import os
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

_place = {"store": "", "host": ""}


def entering(c10d: ModuleType, arguments: dict[str, Any]) -> dict[str, object]:
    """By the arguments of init_process_group, which may never return. Empty if they do not tell."""
    # A fake group makes up its rank and size, to trace a model without its peers.
    if "fake" in str(arguments.get("backend")) or c10d.is_initialized():
        return {}
    url = urlsplit(str(arguments.get("init_method") or "env://"))
    settings = dict(parse_qsl(url.query))
    if arguments.get("store") is not None:
        _place.update(_place_of(c10d, arguments["store"]))
    elif url.scheme == "env":
        port, host = os.environ.get("MASTER_PORT", ""), os.environ.get("MASTER_ADDR", "")
        _place.update(store=port.strip(), host=host)
        settings = {name: os.environ.get(name.upper(), "") for name in ("rank", "world_size")}
    else:
        port = url.netloc.rpartition(":")[2]
        _place.update(store=url.path if url.scheme == "file" else port, host=url.hostname or "")
    numbers = {}
    for name in ("rank", "world_size"):
        given = str(arguments.get(name, -1))
        text = (settings.get(name, "") if given == "-1" else given).strip()
        if not text.isdecimal():
            return {}
        numbers[name] = int(text)
    return {**numbers, **_place}


def joined(c10d: ModuleType) -> dict[str, object]:
    if not _place["store"]:  # We came late, as with hangscope.start().
        _place.update(_place_of(c10d, c10d._get_default_store()))
    return {"rank": c10d.get_rank(), "world_size": c10d.get_world_size(), **_place}


def _place_of(c10d: ModuleType, store: Any) -> dict[str, str]:
    while isinstance(store, c10d.PrefixStore):
        store = store.underlying_store
    where = getattr(store, "port", None) or getattr(store, "path", "")
    return {"store": str(where), "host": str(getattr(store, "host", ""))}
