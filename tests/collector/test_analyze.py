"""`collector analyze` on folders as users have them."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import re

import pytest
from broker.protocol_peer import zstd_frame
from collector.dump_folders import WORLD, expect_rank_2, hung, pickled, save, verdicts
from harness import one_line, reasons
from recorder_dumps import Call, dump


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


def numbers_as(spelling, data):
    return re.sub(rb'(?<=[ \[])(\d+)(?=[,}]|\](?!"))(?![\d, ]*\]")', spelling, as_json(data))


FORMATS = {
    "pickle": pickled,
    "protocol5": lambda data: pickle.dumps(data, protocol=5),
    "json": as_json,
    "pretty": lambda data: (
        json.dumps(data, indent=2, sort_keys=True).replace("\n", "\r\n").encode()
    ),
    "bom": lambda data: as_json(data).decode().encode("utf-8-sig"),
    "utf16": lambda data: (
        as_json(data | {"note": "😀" * 70_000})
        .decode("unicode_escape")
        .encode("utf-16", "surrogatepass")
    ),
    "numbers_as_text": lambda data: numbers_as(rb'"\1"', data),
    "numbers_as_floats": lambda data: numbers_as(rb"\1.0", data),
    "gzip": lambda data: gzip.compress(pickled(data)),
    "json_gzip": lambda data: gzip.compress(as_json(data)),
    "xz": lambda data: lzma.compress(pickled(data)),
    "bzip2": lambda data: bz2.compress(pickled(data)),
    "zstd": lambda data: zstd_frame(pickled(data)),
    "torch2.3": lambda data: pickled(torch_2_3(data)),
    "torch2.2": lambda data: pickled(torch_2_3(data)["entries"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_verdict(site, name):
    save(site, encode=FORMATS[name])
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
        "dumps/rank_{rank}/trace_step500.pkl",
        "dumps/rank_{rank}/nccl/trace_rank_0",
        "dumps/lora_rank64/worker{rank}/trace_v2.pkl.bz2",
        "dumps/lora_rank64_{rank}",
        "dumps/trace_{rank}_412{rank}",
        "dumps/412{host}{rank}_{rank}_7{rank}",
        "dumps/trace_{rank} (1)",
        "dumps/worker_{from_one}",
        "dumps/rank{from_one}/trace",
    ],
)
def test_any_naming_gives_the_same_verdict(site, name):
    paths = save(site, name)
    expect_rank_2(site)
    expect_rank_2(site, "dumps", *paths)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("dumps/trace_412{rank}", "cannot tell whose dump dumps/trace_4120 is"),
        ("dumps/trace_{rank}_{back}", "two numbers in dumps/trace_0_3 could be its rank"),
        ("dumps/node{host}/rank_{local}", "are both dumps of rank 0"),
        ("dumps/node{host}_gpu{local}", "could be its rank"),
        ("dumps/node{rank}/rank_0", "are both dumps of rank 0"),
    ],
)
def test_names_that_do_not_give_the_rank_are_refused(site, name, complaint):
    save(site, name)
    assert complaint in one_line(site.collector("analyze", "dumps"))


def test_second_copies_change_nothing(site):
    save(site)
    save(site, "dumps/backup/nccl_trace_rank_{rank}.json", as_json)
    expect_rank_2(site)


def test_links_are_followed_but_not_back(site):
    paths = save(site, "store/{back}f{rank}.blob")
    save(site, "other_job/rank_{rank}", dump_of=lambda rank: hung(rank, culprit=0))
    (folder := site.folder / "dumps").mkdir()
    for rank, path in enumerate(paths):
        (folder / f"rank_{rank}").symlink_to(path)
    for name, target in {"up": "..", "here": ".", "again": ".", "self": "self"}.items():
        (folder / name).symlink_to(target)
    expect_rank_2(site)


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
    expect_rank_2(site, *folder.iterdir())
    assert "it is a pipe" in one_line(site.collector("analyze", folder / "nccl_trace_rank_0.pipe"))


def test_a_missing_dump_is_evidence_and_is_named(site):
    save(site)[2].unlink()
    answer = site.ask("analyze", "dumps", status=1)
    assert verdicts(answer) == [("silent", [2], [0, 1, 3])]
    assert reasons(answer) == {2: "its dump is missing"}


def wrong_sum(path):
    packed = gzip.compress(path.read_bytes())
    path.write_bytes(packed[:-8] + bytes(4) + packed[-4:])


def cut_and_renamed(path):
    os.truncate(path, 700)
    path.rename(f"{path}.partial")


DAMAGES = {
    "it is empty": lambda path: path.write_bytes(b""),
    "it is cut off": lambda path: os.truncate(path, 700),
    "it is damaged": wrong_sum,
    "cut off or damaged": lambda path: path.write_bytes(lzma.compress(path.read_bytes())[:-99]),
    "not UTF-8": lambda path: path.write_bytes(as_json(hung(1)).replace(b"work", b"w\xf6rk")),
    "save it as that": lambda path: path.write_text(json.dumps(hung(1)), "utf-16-le"),
    "leads nowhere": lambda path: (path.unlink(), path.symlink_to("nowhere")),
    "it is a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "unless dumps/nccl_trace_rank_1.partial holds it": cut_and_renamed,
    "unless dumps/rank_1.zip holds it": lambda path: path.rename(path.with_name("rank_1.zip")),
}


@pytest.mark.parametrize("reason", DAMAGES)
def test_a_dump_that_cannot_be_read_blames_nobody(site, reason):
    DAMAGES[reason](save(site, dump_of=lambda rank: hung(rank, culprit=None))[1])
    answer = site.ask("analyze", "dumps", status=1)
    assert [(f["culprits"], f["suspects"]) for f in answer["findings"]] == [([], [1])]
    assert reason in reasons(answer)[1]


def test_a_lost_dump_of_a_victim_does_not_make_it_the_culprit(site):
    save(site)[3].unlink()
    answer = site.ask("analyze", "dumps", status=1)
    assert verdicts(answer) == [("absent", [2], [0, 1])]
    assert list(reasons(answer)) == [3]


def test_a_dump_taken_a_moment_earlier_blames_nobody(site):
    def dump_of(rank):
        return dump([Call(WORLD)] * 2) if rank == 1 else hung(rank, culprit=None)

    save(site, dump_of=dump_of)
    answer = site.ask("analyze", "dumps", status=3)
    assert [(f["culprits"], f["suspects"]) for f in answer["findings"]] == [([], [1])]
    assert "older than the others" in answer["findings"][0]["evidence"][0]


def test_dumps_with_nothing_pending_are_healthy_only_if_all_are_there(site):
    save(site, dump_of=lambda rank: dump([Call(WORLD)]))
    assert site.ask("analyze", "dumps")["state"] == "healthy"
    min((site.folder / "dumps").iterdir()).unlink()
    answer = site.ask("analyze", "dumps", status=3)
    assert (answer["state"], answer["findings"]) == ("unknown", [])


def test_explain_says_which_check_convicted_or_spared(site):
    save(site, dump_of=lambda rank: hung(rank, culprit=2))
    assert "explanation" not in site.ask("analyze", "dumps", status=1)
    (claim,) = site.ask("analyze", "--explain", "dumps", status=1)["explanation"]["claims"]
    assert (claim["kind"], claim["accused"], claim["outcome"]) == ("absent", [2], "convicted")
    assert (claim["checks"]["needed"], claim["checks"]["idle"]) == ("yes", "waived")

    sorted((site.folder / "dumps").iterdir())[2].write_text("")
    text = site.collector("analyze", "--explain", "dumps").stdout
    assert "against rank 2: suspected for want of waits_for_nobody" in text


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


def test_the_output_never_replaces_an_input(site):
    paths = save(site)
    before = paths[1].read_bytes()
    (site.folder / "link").symlink_to(paths[1])
    for output in (paths[1], "link"):
        assert "both read and written" in one_line(site.collector("analyze", "dumps", "-o", output))
    assert paths[1].read_bytes() == before
    for _ in range(2):
        assert site.collector("analyze", "dumps", "-o", "dumps/report.txt").returncode == 1
    assert len(list(paths[1].parent.iterdir())) == 5


def test_output_through_a_descriptor_adds_to_its_file(site):
    save(site)
    (log := site.folder / "log").write_text("kept\n")
    with log.open("a") as file:
        fd = file.fileno()
        site.collector("analyze", "dumps", "-o", f"/dev/fd/{fd}", pass_fds=[fd])
    assert log.read_text().startswith("kept\nHUNG")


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
