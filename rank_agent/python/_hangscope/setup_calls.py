"""Notes whom a call that makes or destroys a group waits for, since no recorder has such calls."""

import collections
import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from . import patches, probe

# By the parent's name, how many groups this rank has begun to make.
begun: collections.Counter[str] = collections.Counter()
_making: dict[str, object] = {}


def watch(c10d: ModuleType) -> None:
    if find_source := getattr(c10d, "_get_split_source", None):
        patches.replace(c10d, "_get_split_source", _noting_split(find_source, c10d))


class Noted:
    """Around one call. A generator would add a frame to the job's tracebacks."""

    def __init__(self, c10d: ModuleType, call: str, arguments: dict[str, Any] | None) -> None:
        with probe.contained("noting a process group"):
            if arguments is not None and call in _DESCRIBERS and c10d.is_initialized():
                _making.clear()
                _making.update(_DESCRIBERS[call](c10d, arguments))
                probe.note(**_making)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        with probe.contained("noting a process group"):
            if _making:
                _making.clear()
                probe.note(setup="")


def runs(ranks: Iterable[int]) -> list[list[int]]:
    """[0, 1, 2, 8] becomes [[0, 2], [8, 8]]."""
    found: list[list[int]] = []
    for rank in map(int, ranks):
        if found and found[-1][1] + 1 == rank:
            found[-1][1] = rank
        else:
            found.append([rank, rank])
    return found


def _child_of(name: str) -> dict[str, object]:
    """Every member of the parent makes these calls, and in one order."""
    begun[name] += 1
    return {"of": name, "begun": begun[name]}


def _new_group(c10d: ModuleType, arguments: dict[str, Any]) -> dict[str, object]:
    ranks = arguments.get("ranks")
    if ranks is None:
        ranks = range(c10d.get_world_size())
    # Anything else might be used up by a look at it.
    members = runs(sorted(ranks)) if isinstance(ranks, list | tuple | range) else None
    alone = arguments.get("use_local_synchronization")
    parent = {} if alone else _child_of(c10d._get_default_group().group_name)
    if members is None:
        return {"setup": "", **parent}
    wait = {"setup": "new_group", "needs": members} if c10d.get_rank() in ranks else {"setup": ""}
    return {**wait, **parent, "makes": members, "named": str(arguments.get("group_desc") or "")}


def _split_group(c10d: ModuleType, arguments: dict[str, Any]) -> dict[str, object]:
    parent = arguments.get("parent_pg") or c10d._get_default_group()
    needs = runs(sorted(c10d._world.pg_group_ranks.get(parent, ())))
    return {"setup": "split_group", "needs": needs} | _child_of(parent.group_name)


def _destroy(c10d: ModuleType, arguments: dict[str, Any]) -> dict[str, object]:
    group = arguments.get("group") or c10d._get_default_group()
    if group not in c10d._world.pg_group_ranks:
        return {"setup": ""}
    needs = runs(sorted(c10d._world.pg_group_ranks[group]))
    return {"setup": "destroy_process_group", "of": group.group_name, "needs": needs}


_DESCRIBERS = {
    "_new_group_with_tag": _new_group,
    "split_group": _split_group,
    "destroy_process_group": _destroy,
}


def _noting_split(find_source: Callable[..., object], c10d: ModuleType) -> Callable[..., object]:
    """Where new_group splits the world's communicator, every rank takes part, member or not."""

    @functools.wraps(find_source)
    def wrapper(*args: object, **kwargs: object) -> object:
        source = find_source(*args, **kwargs)
        with probe.contained("noting a process group"):
            if source and "begun" in _making and _making["setup"] != "split_group":
                world = [[0, c10d.get_world_size() - 1]]
                probe.note(**_making | {"setup": "new_group", "needs": world})
        return source

    return wrapper
