"""`collector merge`, on made-up traces of GPU jobs and on real ones of gloo."""

import gzip
import json
import lzma
import os
import re
import resource
import shutil

import pytest
from harness import full_only, one_line
from torch_traces import ALL_REDUCE, Job, events, text
from traces import Trace, notes


def save(site, job=None, clocks=None, name="rank{}.json"):
    job = job or Job()
    (folder := site.folder / "in").mkdir(exist_ok=True)
    paths = [folder / name.format(rank) for rank in range(job.ranks)]
    for rank, path in enumerate(paths):
        path.write_text("".join(text(job, rank, (clocks or {}).get(rank, 0))))
    return paths


def merge(site, *arguments, status=0):
    summary = site.ask("merge", *arguments, "-o", "out.json", status=status)
    return summary, Trace(site.folder / "out.json")


def culprits(summary):
    return [(f["culprits"], f["where"]["function"]) for f in summary["findings"]]


def test_every_event_is_kept_and_the_straggler_named(site, perfetto):
    summary, trace = merge(site, *save(site))
    assert culprits(summary) == [([2], "augment")]
    assert [alike["ranks"] for alike in summary["classes"]] == [[2], [0, 1, 3]]
    gpu = summary["classes"][1]["gpu"]
    assert gpu["compute_seconds"] == pytest.approx(30 * 0.005, rel=0.01)
    assert gpu["communication_seconds"] == pytest.approx(30 * 0.041, rel=0.01)
    for rank in range(4):
        given = [(e["name"], e["dur"], e["args"]) for e in events(Job(), rank) if e["ph"] == "X"]
        assert [(e["name"], e["dur"], e["args"]) for e in trace.slices(rank)] == given
    assert {"GPU 0 stream 7", "GPU 0 stream 20", "thread 4000"} == set(trace.tracks.values())
    assert trace.arrows("ac2g") == {(rank, rank): 150 for rank in range(4)}
    assert trace.arrows("last to arrive") == {(2, rank): 30 for rank in (0, 1, 3)}
    flows = perfetto(site.folder / "out.json").flows()
    assert len(flows) == 4 * 150 + 3 * 30
    assert {flow for flow in flows if flow[0] != flow[2]} == {
        (2, ALL_REDUCE, rank, ALL_REDUCE) for rank in (0, 1, 3)
    }


@pytest.mark.parametrize("culprit", [None, 2])
@pytest.mark.parametrize("clocks", [{1: 5e6}, {1: -8 * 3600e6}, {0: -5e6, 3: 15_000}])
def test_a_clock_that_is_off_is_corrected_and_blames_nobody(site, culprit, clocks):
    summary, trace = merge(site, *save(site, Job(culprit=culprit), clocks))
    assert culprits(summary) == ([([2], "augment")] if culprit else [])
    ends = [[e["ts"] + e["dur"] for e in trace.slices(rank, name=ALL_REDUCE)] for rank in range(4)]
    assert max(max(one) - min(one) for one in zip(*ends, strict=True)) < 100
    assert "s off" in notes(summary)[1]


def test_many_long_traces_are_whole_and_merge_the_same_each_time(site):
    job = Job(ranks=9, steps=30, operators=50, culprit=8)  # Over a piece each, and two batches.
    paths = save(site, job)
    _, trace = merge(site, *paths)
    first = (site.folder / "out.json").read_bytes()
    assert paths[0].stat().st_size > 1 << 20
    assert trace.arrows("ac2g") == {(rank, rank): 1500 for rank in range(9)}
    assert trace.arrows("last to arrive") == {(8, rank): 30 for rank in range(8)}
    site.ask("merge", *paths, "-o", "again.json")
    assert (site.folder / "again.json").read_bytes() == first


def test_traces_of_different_steps_are_not_paired(site):
    paths = save(site)
    paths[2].write_text(paths[2].read_text().replace("ProfilerStep#", "ProfilerStep#10"))
    summary, trace = merge(site, *paths)
    assert summary["findings"] == []
    assert all(2 not in ranks for ranks in trace.arrows("last to arrive"))
    assert "pair with no" in notes(summary)[2]


def test_some_ranks_alone_give_no_culprit(site):
    save(site)
    summary, trace = merge(site, "in", "--ranks", "1-2")
    assert (summary["findings"], trace.ranks) == ([], [1, 2])
    assert "Only some ranks" in site.collector("merge", "in", "--ranks", "1-2").stdout


def test_files_as_users_have_them_give_the_same_trace(site):
    paths = save(site)
    _, clean = merge(site, "in")
    paths[0].write_bytes(b"\xef\xbb\xbf" + paths[0].read_bytes().replace(b"\n", b"\r\n"))
    paths[1].write_text(json.dumps(json.loads(paths[1].read_text()), indent=4, sort_keys=True))
    (site.folder / "in/node-7_4121.1798236270.pt.trace.json.gz").write_bytes(
        gzip.compress(paths[2].read_bytes())
    )
    paths[2].unlink()
    paths[3].rename(site.folder / "in/copy of träce (1).json")
    (site.folder / "in/notes.txt").write_text("not a trace")
    (site.folder / "in/._rank0.json").write_bytes(b"\0\5\26\7")
    assert merge(site, "in")[1].events == clean.events


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_file_that_is_cut_off_is_named_and_the_others_merged(site, compress):
    paths = save(site)
    paths[1].write_bytes((whole := compress(paths[1].read_bytes()))[: len(whole) // 2])
    summary, trace = merge(site, "in", status=3)
    assert summary["skipped"] == [{"path": "in/rank1.json", "reason": "it is cut off"}]
    assert trace.ranks == [0, 2, 3]
    assert "Skipped in/rank1.json: it is cut off" in site.collector("merge", "in").stdout


def test_a_malformed_event_costs_only_itself(site):
    (path,) = save(site, Job(ranks=1))
    path.write_bytes(
        path.read_bytes().replace(b'"augment"', b'"\xff"', 1).replace(b'"ts": ', b'"ts": x', 1)
    )
    summary, trace = merge(site, path)
    assert [note["reason"] for note in summary["notes"]] == [
        "1 event left out as malformed",
        "1 event left out for text that is not UTF-8",
    ]
    assert len(trace.slices(name="augment")) == 29


def test_a_broken_first_step_does_not_cost_the_verdict(site):
    path = save(site)[1]
    path.write_text(path.read_text().replace('"args": {}', '"args": {"a": ""b""}', 1))
    summary, _ = merge(site, "in")
    assert culprits(summary) == [([2], "augment")]
    assert notes(summary) == {1: "1 event left out as malformed"}


BROKEN = ['"say "a" once"', '"5" disk"', r'"C:\data\"', r'"\q"', '"a"}]b"', '"a\nb"', "", "nan"]
BROKEN += ["1.2.3", "007", "tru", "[1,]", "[1, 2", '[{"a": 1}, {"a": x}]', "{", "1 2"]


@pytest.mark.parametrize("value", BROKEN)
def test_a_broken_argument_costs_only_its_event(site, value):
    given = [e for e in events(Job(steps=2), 0) if e["ph"] == "X"]
    for broken in ([1], [1, 2, 9], [len(given) - 1]):
        lines = [json.dumps(event) for event in given]
        for index in broken:
            lines[index] = lines[index].replace('"args": {', f'"args": {{"a": {value}, "b": 1, ')
            lines[index] = lines[index].replace(", }", "}")
        (site.folder / "t.json").write_text(f'{{"traceEvents": [{",".join(lines)}], "z": 1}}')
        summary, trace = merge(site, "t.json")
        assert "malformed" in notes(summary)[0]
        kept = [event["name"] for index, event in enumerate(given) if index not in broken]
        assert [event["name"] for event in trace.slices(0)] == kept


@pytest.mark.parametrize("ending", ["", ",\n"])
def test_an_array_may_be_left_open(site, ending):
    (path := site.folder / "t.json").write_text(whole := json.dumps(list(events(Job(), 0))))
    _, clean = merge(site, path)
    path.write_text(whole[:-1] + ending)
    assert merge(site, path)[1].events == clean.events


def test_traces_that_say_nothing_of_their_job_name_a_rank_only_if_it_hardly_waits(site):
    paths = save(site, Job(culprit=3))
    for rank, path in enumerate(paths):
        path.write_text(json.dumps(list(events(Job(culprit=3), rank))))
    assert culprits(merge(site, *paths)[0]) == [([3], "augment")]
    assert culprits(merge(site, *paths[:3])[0]) == []


@pytest.mark.parametrize("spelling", [r'"\1"', r"\1.0"])
def test_numbers_may_be_text_or_floats(site, spelling):
    paths = save(site, name="{}.json")
    clean, clean_trace = merge(site, "in")
    whole = r"(?<=[ \[])(\d{1,9})(?=[,}\]])"
    paths[2].write_text(re.sub(whole, spelling, paths[2].read_text()))
    paths[2].rename(paths[2].with_name("slow.json"))
    summary, trace = merge(site, "in")
    assert (summary, trace.tracks) == (clean, clean_trace.tracks)


def test_packed_traces_give_the_same_trace(site):
    paths = save(site)
    _, clean = merge(site, "in")
    paths[0].write_text(paths[0].read_text(), "utf-16")
    paths[1].with_suffix(".json.xz").write_bytes(lzma.compress(paths[1].read_bytes(), preset=0))
    os.mkfifo(site.folder / "in/pipe.json")
    assert merge(site, *(site.folder / "in").iterdir())[1].events == clean.events
    paths[1].unlink()
    archive = shutil.make_archive(site.folder / "all", "gztar", site.folder / "in")
    assert merge(site, archive)[1].events == clean.events


def test_our_own_earlier_output_is_passed_over(site):
    save(site)
    _, clean = merge(site, "in")
    for _ in range(2):
        site.ask("merge", "in", "-o", "in/all_1.json.gz")
    site.ask("merge", "in", "--per-rank", "in/each", "-o", os.devnull)
    assert merge(site, "in")[1].events == clean.events
    assert merge(site, "in/each")[1].ranks == [0, 1, 2, 3]


def test_the_default_name_replaces_no_earlier_trace(site):
    save(site, Job(steps=1))
    assert len({site.ask("merge", "in")["trace"] for _ in range(3)}) == 3


HOUR_US = 3600e6


@pytest.mark.parametrize(
    ("job", "hours"), [(Job(culprit=1), 72), (Job(culprit=None), 1), (Job(steps=20, culprit=1), 1)]
)
def test_a_trace_of_an_earlier_run_is_set_aside(site, job, hours):
    save(site)[1].write_text("".join(text(job, 1, -hours * HOUR_US)))
    summary, trace = merge(site, "in", status=3)
    assert (summary["findings"], trace.ranks) == ([], [0, 2, 3])
    assert "earlier run" in summary["skipped"][0]["reason"]


def test_of_two_cycles_the_later_is_judged(site):
    save(site)
    save(site, Job(culprit=1), dict.fromkeys(range(4), -3e6), name="before_{}.json")
    summary, _ = merge(site, "in")
    assert (culprits(summary), len(summary["skipped"])) == ([([2], "augment")], 4)


def test_what_is_not_clear_is_refused_and_nothing_is_lost(site):
    paths = save(site)
    before = paths[0].read_bytes()
    for given in (paths, ["in"]):
        assert "both read and written" in one_line(site.collector("merge", *given, "-o", paths[0]))
    assert paths[0].read_bytes() == before
    (site.folder / "again.json").write_text("".join(text(Job(steps=29), 0)))
    assert "both traces of rank 0" in one_line(site.collector("merge", "in", "again.json"))
    for name in ("a.json", "b.json"):
        (site.folder / name).write_text(json.dumps(list(events(Job(), 0))))
    assert "cannot tell whose trace" in one_line(site.collector("merge", "a.json", "b.json"))
    assert merge(site, "a.json")[1].ranks == [0]
    for content, reason in [("", "empty"), ('{"a": 1}', "not a Chrome trace"), ("[]", "no events")]:
        (site.folder / "a.json").write_text(content)
        assert reason in one_line(site.collector("merge", "a.json"))
    assert "check the path" in one_line(site.collector("merge", "absent.json"))


def test_an_endless_value_is_refused_within_little_memory(site):
    (site.folder / "bomb.json.gz").write_bytes(
        gzip.compress(b'{"traceEvents":[{"name":"') + 400 * gzip.compress(b"x" * (10 << 20))
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    assert "over 16 MiB" in one_line(site.collector("merge", "bomb.json.gz", preexec_fn=cap))


def test_a_large_job_keeps_its_outlier_and_one_of_the_rest(site):
    save(site, Job(ranks=64, culprit=41))
    result = site.collector("merge", "in", "-o", "out.json", "--max-size", 1)
    assert "It holds only ranks 0,41" in result.stdout
    assert Trace(site.folder / "out.json").arrows("last to arrive") == {(41, 0): 30}


@full_only
def test_real_traces_of_a_gloo_job(site, perfetto):
    job = site.torchrun("profiled.py", ranks=3, alone=True)
    assert job.finish() == 0, job.output
    summary, trace = merge(site, "log")
    assert culprits(summary) == [([2], "augment")]
    assert trace.arrows("last to arrive").most_common(1)[0][0][0] == 2
    assert (2, "gloo:all_reduce", 0, "gloo:all_reduce") in perfetto(
        site.folder / "out.json"
    ).flows()
