"""Lists the rendezvous store's keys and their sizes, for `hangscope request tcpstore`."""

import json
import os
import socket
import sys
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from . import handlers

_MOST_KEYS = 50_000
_LONGEST_KEY = 256
_KEYS_AT_ONCE = 64
_PATIENCE = timedelta(seconds=3)

_init_method: object = None


def serve(init_method: object = None) -> None:
    global _init_method
    _init_method = init_method or _init_method
    handlers.register(":tcpstore", _handle)


def _address(c10d: Any) -> tuple[str, int]:
    if c10d.is_initialized():
        store = c10d._get_default_store()
        while isinstance(store, c10d.PrefixStore):
            store = store.underlying_store
        if not hasattr(store, "port"):
            raise handlers.Refusal(f"the job meets through a {type(store).__name__}")
        return store.host, store.port
    url = urlsplit(str(_init_method))
    if url.scheme == "tcp" and url.hostname and url.port:
        return url.hostname, url.port
    if url.scheme == "file" or not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise handlers.Refusal("it has no process group, and no MASTER_ADDR and MASTER_PORT")
    return os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])


def _connect(host: str, port: int) -> Any:
    """A client of our own, since the job's holds its lock for as long as it waits for a key."""
    try:
        # PyTorch's client would try again and again, and fill the job's log.
        socket.create_connection((host, port), _PATIENCE.total_seconds()).close()
    except OSError as error:
        raise handlers.Refusal(f"no store answers at {host}:{port} ({error})") from None
    return sys.modules["torch.distributed"].TCPStore(host, port, timeout=_PATIENCE)


def _handle(request: handlers.Request) -> None:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if c10d is None:
        raise handlers.Refusal("it has not imported torch.distributed")
    host, port = _address(c10d)
    store = _connect(host, port)
    if not hasattr(store, "list_keys"):
        version = sys.modules["torch"].__version__
        raise handlers.Refusal(f"torch {version} cannot list the store's {store.num_keys()} keys")
    keys = sorted(store.list_keys())
    listed = []
    for first in range(0, min(len(keys), _MOST_KEYS), _KEYS_AT_ONCE):
        if request.wait_for_stop(0):
            return
        batch = keys[first : min(first + _KEYS_AT_ONCE, _MOST_KEYS)]
        if not store.check(batch):  # A get would wait for a key that has since been deleted.
            batch = [key for key in batch if store.check([key])]
        for key, value in zip(batch, store.multi_get(batch) if batch else [], strict=True):
            listed.append({"key": key[:_LONGEST_KEY], "size": len(value)})
    answer = {"store": f"{host}:{port}", "keys": listed, "omitted": max(len(keys) - _MOST_KEYS, 0)}
    request.reply(json.dumps(answer).encode())
