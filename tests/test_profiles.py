"""`collector request profile` on real jobs."""

import json
import os
import re
import signal
import statistics
import sys
from collections import Counter

import pytest
from harness import JOBS, TEST_PROGRAMS, Site, free_port, full_only, one_line, torch_python
from traces import Trace, notes, take_profile


@pytest.fixture(scope="module")
def straggler(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("straggler")) as site:
        site.torchrun("straggler.py").wait_for_output("FAULT-ARMED")
        yield site


def test_the_summary_names_the_straggler_and_the_arrows_show_it(straggler, perfetto):
    summary = straggler.ask_until(
        lambda summary: summary["findings"], "request", "profile", "--duration", "2", "-o", "t.json"
    )
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["culprits"]) == ("straggler", [2])
    assert finding["where"]["function"] == "augment"
    slow, *others = summary["classes"]
    assert (slow["ranks"], slow["differs_in"][0]["function"]) == ([2], "augment")
    for alike in others:
        assert alike["waited_for"][0]["ranks"] == [2]
        assert alike["waiting_seconds"] > 2 * slow["waiting_seconds"]
        assert alike["waiting_seconds"] + alike["working_seconds"] == pytest.approx(2)

    trace = Trace(straggler.folder / "t.json")
    assert trace.whole["otherData"]["clock_error_ns"] > 0
    arguments = trace.slices(0, cat="collective")[1]["args"]
    assert (arguments["group"], arguments["size"], arguments["bytes"]) == ("0", "float32[68]", 272)
    assert {e["name"] for e in trace.events if e["ph"] == "C"} == {"CPU (cores)", "memory (MB)"}
    flows = perfetto(straggler.folder / "t.json").flows()
    assert len(flows) == trace.arrows("last to arrive").total()
    assert {flow for flow, _ in Counter(flows).most_common(3)} == {
        (2, "all_reduce", rank, "all_reduce") for rank in (0, 1, 3)
    }


def test_some_ranks_alone_give_no_culprit(straggler):
    summary, trace = take_profile(straggler, "--ranks", "1-2")
    assert (summary["findings"], trace.ranks) == ([], [1, 2])


def test_past_the_size_limit_one_of_each_class_is_kept(straggler):
    summary, trace = take_profile(straggler, "--max-size", 0.15, "--per-rank", "each", duration=1.5)
    assert trace.ranks == summary["ranks_in_trace"] != summary["ranks"] == [0, 1, 2, 3]
    assert 2 in trace.ranks
    assert trace.whole["otherData"]["ranks_left_out"]
    for rank in range(4):
        assert Trace(straggler.folder / f"each/rank_{rank}.json.gz").ranks == [rank]
    again = straggler.collector("request", "profile", "--per-rank", "each")
    assert "each is not empty" in one_line(again)


def test_native_frames_lie_among_pythons(straggler):
    _, trace = take_profile(straggler, "--native", "--ranks", 2)
    assert any("sleep" in name for name in trace.names(cat="native"))
    assert "augment" in trace.names(cat="python")


def test_collectives_line_up_when_a_hosts_clock_is_off(site):
    broker = site.broker().address
    env = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    shifted = {"LD_PRELOAD": TEST_PROGRAMS / "libshifted_clock.so"}
    ranks = [
        site.launch(torch_python(), JOBS / "timed.py", broker=broker, env=env | more)
        for more in ({"RANK": 0}, {"RANK": 1} | shifted)
    ]
    ranks[1].wait_for_output("ENTER 5 ")
    offset = site.wait_for_ranks(2)[1]["clock_offset_seconds"]
    assert offset == pytest.approx(5, abs=0.1), "the test's own set-up"
    site.ask_until(lambda s: max(r["clock_error_seconds"] for r in s["ranks"]) < 0.0004, "status")

    _, trace = take_profile(site, duration=2)
    true = [dict(re.findall(r"ENTER (\d+) (\d+)\n", rank.output)) for rank in ranks]
    drawn = [
        {str(e["args"]["sequence"]): e["ts"] for e in trace.slices(n, cat="collective") if e["ts"]}
        for n in (0, 1)
    ]
    errors_us = [
        drawn[1][n] - drawn[0][n] - (int(true[1][n]) - int(true[0][n])) / 1000
        for n in drawn[0].keys() & drawn[1].keys()
    ]
    assert len(errors_us) > 10
    assert abs(statistics.median(errors_us)) < 1000


def test_a_rank_without_python_gives_its_ranges_and_native_frames(site):
    job = site.launch(TEST_PROGRAMS / "library_user", broker="127.0.0.1:0", env={"RANK": 0})
    job.wait_for_output("READY")
    site.wait_for_ranks(1)
    _, trace = take_profile(site)
    assert trace.names(cat="range") == {"step", "load"}
    assert "main" in trace.names(cat="native")
    assert (job.finish(), job.warnings) == (0, [])


FLAG_WATCHER = """
import asyncio, hangscope
from hangscope._ranges import _recording

@hangscope.range('fetch "\\x1b')
async def fetch(seconds):
    await asyncio.sleep(seconds)

async def main():
    recording = None
    while True:
        await asyncio.gather(fetch(0.01), fetch(0.02))
        if recording != (recording := _recording.value):
            print("RECORDING" if recording else "READY", flush=True)

asyncio.run(main())
"""


@pytest.mark.parametrize("victim", ["collector", "hangscope-agent", "broker"])
def test_no_rank_is_left_recording(site, victim):
    job = site.parked_rank(code=FLAG_WATCHER)
    site.wait_for_ranks(1)
    collector = site.start("collector", "request", "profile", "--duration", 600)
    job.wait_for_output("RECORDING")
    _, trace = take_profile(site, duration=0.3)
    assert trace.names(cat="range") == {'fetch "\x1b'}, "a second request gets its own"
    assert job.output.count("READY") == 1, "and leaves the first one recording"
    os.kill(collector.pid if victim == "collector" else job.child(victim), signal.SIGKILL)
    job.wait_for_output("READY", 2)


def test_ranges_do_nothing_without_the_launcher(site):
    job = site.start(sys.executable, "-c", FLAG_WATCHER).wait_for_output("READY")
    assert job.output == "READY\n"


class TestMarkedJob:
    """These share one job, and the last one hangs it."""

    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, tmp_path_factory):
        with Site(tmp_path_factory.mktemp("marked")) as site:
            site.job = site.torchrun("marked.py", ranks=2).wait_for_output("GRAPHS", 2)
            yield site

    @pytest.fixture
    def flags(self, site):
        summary, _ = take_profile(site, "--torch", duration=0.2)
        if "can crash" in notes(summary).get(0, ""):
            pytest.skip(notes(summary)[0])
        return ["--torch"]

    def test_ranges_and_names_show_and_cost_no_graph(self, site):
        summary, trace = take_profile(site)
        assert summary["notes"] == []
        assert trace.names(cat="range") == {"prologue", "scale"}
        named = {(e["name"], e["args"]["size"]) for e in trace.slices(1, cat="collective")}
        assert ("all_reduce", "float32[5]") in named
        assert {"FSDP::all_gather", "FSDP::post_backward_reduce"} <= {name for name, _ in named}
        assert {name for name, size in named if size == "float32[3]"} == {"the loss"}
        assert set(re.findall(r"GRAPHS (\d+)", site.job.output)) == {"3"}

    def test_torch_adds_operators_and_compiled_regions(self, site, flags, perfetto):
        summary, trace = take_profile(site, *flags, "--with-stack")
        assert summary["notes"] == []
        for rank in (0, 1):
            names = trace.names(rank)
            assert {"aten::addmm", "forward and backward", "prologue"} <= names
            assert "AOTDispatcher Runtime Wrapper Prologue" in names
            assert any(name.startswith("Torch-Compiled Region") for name in names)
            assert any("): step" in name for name in trace.names(rank, cat="python_function"))
        ours = trace.slices(0, name="the loss")[1]
        theirs = trace.slices(0, name="c10d::allreduce_")
        assert any(op["ts"] <= ours["ts"] <= op["ts"] + op["dur"] for op in theirs), "one clock"
        assert (0, "AddmmBackward0") in {
            flow[2:] for flow in perfetto(site.folder / "t.json").flows()
        }
        assert set(re.findall(r"GRAPHS (\d+)", site.job.output)) == {"3"}

    def test_torch_gives_way_to_a_fork_and_to_the_jobs_own_profiler(self, site, flags):
        (site.folder / "fork").touch()
        assert notes(take_profile(site, *flags)[0]) == {
            0: "torch.profiler ended early, because the job forked"
        }
        site.job.wait_for_output("CHILD 0")

        (site.folder / "interrupt").touch()
        assert "a profiler of its own" in notes(take_profile(site, *flags)[0])[0]
        site.job.wait_for_output("EXPORTED")
        assert "aten::addmm" in json.dumps(json.loads((site.folder / "own.json").read_text()))

        (site.folder / "profile").touch()
        site.job.wait_for_output("PROFILING", 2)
        summary, trace = take_profile(site, *flags, "--ranks", 0, duration=0.5)
        (site.folder / "profile").unlink()
        assert notes(summary) == {0: "torch.profiler failed: the job's own profiler is running"}
        assert "main" in trace.names(0)
        site.job.wait_for_output("EXPORTED", 2)

    def test_what_still_runs_at_the_end_is_marked_unfinished(self, site):
        (site.folder / "hang").touch()
        _, trace = take_profile(site, duration=2)
        unfinished = [
            e for e in trace.slices() if e["args"].get("unfinished") and e["cat"] != "python"
        ]
        assert [(trace.rank_of[e["pid"]], e["name"]) for e in unfinished] == [
            (0, "stuck"),
            (1, "the loss"),
        ]
        assert unfinished[1]["args"]["waited_for"] == "rank 0"

        summary, trace = take_profile(site)
        assert [(f["kind"], f["culprits"]) for f in summary["findings"]] == [("absent", [0])]
        assert trace.names(1, cat="collective") == {"the loss"}
        assert site.job.warnings == []


@full_only
def test_a_rank_that_holds_the_gil_gives_its_samples_without_torchs(site):
    site.torchrun("gil_deadlock.py", ranks=2, env={"CULPRIT": 0}).wait_for_output("FAULT-ARMED")
    summary, trace = take_profile(site, "--torch", "--force")
    assert "may be holding the GIL" in notes(summary)[0]
    assert "tokenize" in trace.names(0)
