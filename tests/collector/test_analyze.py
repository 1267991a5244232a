"""`collector analyze` on folders as users have them."""

import gzip
import json
import os
import pickle

import pytest
from harness import one_line, reasons
from recorder_dumps import Call, Group, dump

WORLD = Group("0", (0, 1, 2, 3), "default_pg")


def hung(rank, culprit=2):
    return dump([Call(WORLD)] * 5 + ([] if rank == culprit else [Call(WORLD, finished=False)]))


def pickled(data):
    return pickle.dumps(data, protocol=2)


def as_json(data):
    status = {key: {k: str(v) for k, v in its.items()} for key, its in data["pg_status"].items()}
    return json.dumps(data | {"pg_status": status}).encode()


def torch_2_3(data):
    entries = [
        {k: v for k, v in entry.items() if not k.endswith(("_seq_id", "_group", "_dtypes", "p2p"))}
        | {"seq_id": entry["collective_seq_id"]}
        for entry in data["entries"]
    ]
    return {"version": "1.4", "pg_config": {0: list(WORLD.members)}, "entries": entries}


def save(site, name="dumps/nccl_trace_rank_{rank}", encode=pickled, dump_of=hung):
    paths = [site.folder / name.format(rank=rank, host=rank // 2) for rank in range(4)]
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


@pytest.mark.parametrize(
    "encode",
    [
        pickled,
        lambda data: pickle.dumps(data, protocol=5),
        as_json,
        lambda data: json.dumps(data, indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda data: gzip.compress(pickled(data)),
        lambda data: gzip.compress(as_json(data)),
        lambda data: pickled(torch_2_3(data)),
        lambda data: pickled(torch_2_3(data)["entries"]),
    ],
    ids=["pickle", "protocol5", "json", "pretty", "gzip", "json_gzip", "torch2.3", "torch2.2"],
)
def test_every_format_gives_the_same_verdict(site, encode):
    save(site, encode=encode)
    expect_rank_2(site)


@pytest.mark.parametrize(
    "name",
    [
        "dumps/_dump_{rank}",
        "dumps/{rank}",
        "dumps/job 4411 é/Rank{rank:03}.pkl.gz",
        "dumps/llama3_70b_{rank}_v2.pickle",
        "dumps/node{host}/trace_{rank}",
        "dumps/gpu{host}_rank_{rank}_pid81{host}.json",
        "dumps/trace_{rank}_1735120000{rank}",
        "dumps/rank_{rank}/trace.pkl",
    ],
)
def test_any_naming_gives_the_same_verdict(site, name):
    paths = save(site, name)
    expect_rank_2(site)
    expect_rank_2(site, "dumps", *paths)


def test_other_files_are_passed_over(site):
    folder = save(site)[0].parent
    (folder / "slurm-7.out").write_text("step 5 {entries}\n")
    (folder / "config_1.json").write_text('{"entries": [1], "version": "2"}')
    (folder / "model_0.pkl").write_bytes(pickled({"weights": range(3)}))
    (folder / "._nccl_trace_rank_1").write_bytes(b"\0\5\26\7")
    (folder / "empty").touch()
    (folder / "dangling").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "nccl_trace_rank_0.pipe")
    expect_rank_2(site)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.unlink(), "its dump is missing"),
        (lambda path: path.write_bytes(b""), "nccl_trace_rank_2: it is empty"),
        (lambda path: os.truncate(path, 700), "nccl_trace_rank_2: it is cut off"),
    ],
)
def test_a_lost_dump_is_evidence_and_is_named(site, damage, reason):
    damage(save(site)[2])
    answer = site.ask("analyze", "dumps", status=1)
    assert verdicts(answer) == [("silent", [2], [0, 1, 3])]
    assert reason in reasons(answer)[2]


def test_a_lost_dump_of_a_victim_does_not_make_it_the_culprit(site):
    save(site)[3].unlink()
    answer = site.ask("analyze", "dumps", status=1)
    assert verdicts(answer) == [("absent", [2], [0, 1])]
    assert list(reasons(answer)) == [3]


def test_a_dump_left_by_an_earlier_run_blames_nobody(site):
    def dump_of(rank):
        return dump([Call(WORLD)] * 2) if rank == 1 else hung(rank, culprit=None)

    save(site, dump_of=dump_of)
    answer = site.ask("analyze", "dumps")
    assert [(f["culprits"], f["suspects"]) for f in answer["findings"]] == [([], [1])]
    assert "older than the others" in answer["findings"][0]["evidence"][0]


def test_dumps_with_nothing_pending_are_unknown(site):
    save(site, dump_of=lambda rank: dump([Call(WORLD)]))
    answer = site.ask("analyze", "dumps")
    assert (answer["state"], answer["findings"]) == ("unknown", [])


def test_a_mismatch_has_its_line_and_text_from_a_dump_stays_text(site):
    def dump_of(rank):
        return dump(
            [Call(WORLD, "nccl:\x1b[2Jgather" if rank == 3 else "nccl:all_reduce", 8, False)]
        )

    save(site, dump_of=dump_of)
    (finding,) = site.ask("analyze", "dumps", status=1)["findings"]
    assert (finding["kind"], finding["culprits"], finding["where"]["line"]) == (
        "mismatch",
        [3],
        212,
    )
    assert "\x1b" not in site.collector("analyze", "dumps").stdout


def test_two_dumps_of_one_rank_are_refused(site):
    save(site, "dumps/monday/rank_{rank}")
    save(site, "dumps/tuesday/rank_{rank}")
    line = one_line(site.collector("analyze", "dumps"))
    assert "dumps/monday/rank_0 and dumps/tuesday/rank_0 are both dumps of rank 0" in line


def test_a_pickle_cannot_run_code(site):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(site.folder / "sprung"),)

    save(site, dump_of=lambda rank: hung(rank) | {"extra": Trap()})
    assert "more than plain data" in one_line(site.collector("analyze", "dumps"))
    assert not (site.folder / "sprung").exists()


def test_no_dumps_is_one_clear_line(site):
    assert "cannot read absent" in one_line(site.collector("analyze", "absent"))
    (site.folder / "logs").mkdir()
    assert "no flight recorder dump in logs" in one_line(site.collector("analyze", "logs"))
