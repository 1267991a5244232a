"""Notes this process's rank and each process group's members, as the group is made.

Gloo's recorder does not know the members, and asking Python later would need the GIL, which a hung
rank may never release.
"""

import functools
import os
import time
import weakref
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from . import probe

# new_group is left alone because it only calls _new_group_with_tag.
_MAKERS = ("init_process_group", "_new_group_with_tag", "split_group", "shrink_group")

_noted: weakref.WeakSet[Any] = weakref.WeakSet()


def watch(c10d: ModuleType) -> None:
    for name in _MAKERS:
        if hasattr(c10d, name):
            setattr(c10d, name, _noting_groups(getattr(c10d, name), c10d))


def _noting_groups(make: Callable[..., object], c10d: ModuleType) -> Callable[..., object]:
    @functools.wraps(make)
    def make_group(*args: object, **kwargs: object) -> object:
        began_ns = time.time_ns()
        made = make(*args, **kwargs)
        with probe.contained("noting a process group"):
            _note_new_groups(c10d, began_ns)
        return made

    return make_group


def _note_new_groups(c10d: ModuleType, began_ns: int) -> None:
    world = c10d._world
    for group, name in list(world.pg_names.items()):
        if group in _noted or group not in world.pg_group_ranks:
            continue
        _noted.add(group)
        backends = {group._get_backend(device).name() for device in group._device_types}
        # A fake group makes up its rank and size, to trace a model without its peers.
        if "fake" in backends:
            continue
        positions = world.pg_group_ranks[group]
        probe.note(
            rank=c10d.get_rank(),
            world_size=c10d.get_world_size(),
            recording=_recorder_is_on(),
            group=name,
            backends=sorted(backends),
            members=_runs(sorted(positions, key=positions.get)),
            began_ns=began_ns,
        )


def _recorder_is_on() -> bool:
    size = os.environ.get("TORCH_FR_BUFFER_SIZE", os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE"))
    return size != "0"


def _runs(ranks: Iterable[int]) -> list[list[int]]:
    """[0, 1, 2, 8] becomes [[0, 2], [8, 8]]."""
    runs: list[list[int]] = []
    for rank in map(int, ranks):
        if runs and runs[-1][1] + 1 == rank:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    return runs
