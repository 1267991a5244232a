"""Folders of dumps of a job of four ranks, in which rank 2 never enters a collective."""

import pickle

from recorder_dumps import Call, Group, dump

WORLD = Group("0", (0, 1, 2, 3), "default_pg")


def hung(rank, culprit=2):
    return dump([Call(WORLD)] * 5 + ([] if rank == culprit else [Call(WORLD, finished=False)]))


def pickled(data):
    return pickle.dumps(data, protocol=2)


def save(site, name="dumps/nccl_trace_rank_{rank}", encode=pickled, dump_of=hung):
    paths = [
        site.folder
        / name.format(rank=rank, host=rank // 2, local=rank % 2, from_one=rank + 1, back=3 - rank)
        for rank in range(4)
    ]
    for rank, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(dump_of(rank)))
    return paths


def verdicts(answer):
    return [(f["kind"], f["culprits"], f["waiting"]) for f in answer["findings"]]


def expect_rank_2(site, *paths):
    answer = site.ask("analyze", *(paths or ["dumps"]), status=1)
    assert (answer["state"], verdicts(answer)) == ("hung", [("absent", [2], [0, 1, 3])])
    assert answer["unanswered"] == []
