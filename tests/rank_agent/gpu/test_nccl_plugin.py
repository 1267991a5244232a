"""Real processes load the real plugin, and a stand-in for NCCL drives it."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from harness import FOUR_RANKS, ROOT, TEST_PROGRAMS, wait_for
from traces import take_profile

PROBE = ROOT / "build/lib/libhangscope.so"
SOURCE = (ROOT / "tests/rank_agent/gpu/nccl_program.cc").read_text().splitlines()


def start(site, fault, version=5, sanitized=False, watch=("--no-watchdog",), **env):
    program = [TEST_PROGRAMS / "nccl_program"]
    if sanitized:
        plugin = f"NCCL_PROFILER_PLUGIN={TEST_PROGRAMS / 'libprobe_tsan.so'}"
        program = ["env", plugin, "setarch", "-R", TEST_PROGRAMS / "nccl_program_tsan"]
    command = ["sh", "-c", FOUR_RANKS, "sh", *program, fault, version]
    env = {"MEETING": site.folder / "meeting", "HANGSCOPE_NCCL_KERNELS": 1} | env
    job = site.launch(*command, broker="127.0.0.1:0", watch=["--nccl", *watch], env=env)
    job.wait_for_output("STEP 5", 4)
    site.ask_until(lambda status: status["world_size"] == 4, "status")
    return job


def verdict(site, state):
    return site.ask_until(lambda answer: answer["state"] == state, "diagnose")["findings"]


def groups(answer):
    return {tuple(g["members"]): g for g in answer["groups"] if g["collectives"]}


@pytest.mark.parametrize("version", [5, 6])
def test_the_trace_has_members_calls_and_bandwidth(site, version):
    start(site, "none", version)
    found = groups(site.ask("request", "nccl-trace"))
    assert set(found) == {(0, 1), (2, 3), (0, 1, 2, 3)}
    assert found[2, 3]["description"] == "tp"
    reduce, broadcast = found[0, 1, 2, 3]["collectives"][:2]
    (call,) = reduce["calls"]
    assert (call["operation"], call["input_sizes"], call["input_dtypes"], call["algorithm"]) == (
        "all_reduce",
        [[1 << 20]],
        ["Float"],
        "RING/SIMPLE",
    )
    assert reduce["finished"] == [0, 1, 2, 3]
    # The stand-in moves 4 MiB in 100 microseconds.
    assert reduce["algorithm_bytes_per_second"] == pytest.approx((4 << 20) / 1e-4)
    assert reduce["bus_bytes_per_second"] == pytest.approx(1.5 * (4 << 20) / 1e-4)
    assert (broadcast["sequence"], broadcast["calls"][0]["root"]) == (2, 0)
    assert found[0, 1]["collectives"][0]["calls"][0]["output_sizes"] == [[8 << 20]]
    assert "41.9 / 62.9" in site.collector("request", "nccl-trace").stdout


@pytest.mark.parametrize(
    ("fault", "held_up"),
    [
        ("absent", "all_gather #6 of group tp [2-3]"),
        ("connect", "all_gather #6 of group tp [2-3]"),
        ("no_send", ""),
    ],
)
def test_an_absent_rank_is_named_with_its_line(site, fault, held_up):
    start(site, fault)
    (finding,) = verdict(site, "hung")
    assert (finding["kind"], finding["culprits"]) == ("absent", [2])
    assert finding["waiting"] == [0, 1, 3]
    assert "LoadBatch" in finding["where"]["function"]
    assert "pause()" in SOURCE[finding["where"]["line"] - 1]
    if held_up:
        text = site.collector("request", "nccl-trace").stdout
        assert re.search(r"6 +all_gather .* 3 +- +2\n", text), text


@pytest.mark.parametrize(("fault", "said"), [("size", "float32[7]"), ("root", "with root 1")])
def test_a_mismatch_is_found(site, fault, said):
    start(site, fault)
    (finding,) = site.ask_until(lambda answer: answer["findings"], "diagnose")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("mismatch", [2])
    assert said in finding["summary"]


@pytest.mark.parametrize(
    ("version", "env"),
    [
        (4, {}),
        (5, {"HANGSCOPE_NCCL_KERNELS": 0}),
        (6, {"NCCL_ALLGATHERV_ENABLE": 1}),
        (5, {"SENDS_TO_ITSELF": 1}),
    ],
)
def test_without_true_ends_an_absent_rank_is_still_named(site, version, env):
    start(site, "absent", version, **env)
    (finding,) = verdict(site, "hung")
    assert (finding["kind"], finding["culprits"]) == ("absent", [2])
    site.wait_for_ranks(4)
    world = groups(site.ask("request", "nccl-trace"))[0, 1, 2, 3]
    assert not world["ends_confirmed"]
    assert "finished may mean only launched" in site.collector("request", "nccl-trace").stdout


@pytest.mark.parametrize(("fault", "env"), [("stall", {"SENDS_TO_ITSELF": 1}), ("abort", {})])
def test_the_one_rank_whose_wait_is_reported_is_not_blamed(site, fault, env):
    start(site, fault, **env).wait_for_output("STALLED", 4)
    (finding,) = verdict(site, "hung")
    assert (finding["kind"], finding["culprits"], finding["suspects"]) == ("stalled", [], [])


@pytest.mark.parametrize("version", [4, 5])
def test_replays_that_only_some_ranks_are_told_of_blame_nobody(site, version):
    start(site, "all_pause", version, REPLAYS_A_GRAPH=1, HANGSCOPE_NCCL_KERNELS=0)
    for _ in range(2):
        assert site.ask("diagnose", status=(0, 3))["findings"] == []


def test_ends_are_doubted_after_a_transfer_with_an_empty_part(site):
    start(site, "none", EMPTY_PART=1)
    found = groups(site.ask("request", "nccl-trace"))
    assert (found[0, 1]["ends_confirmed"], found[0, 1, 2, 3]["ends_confirmed"]) == (False, True)


def test_nobody_waits_in_a_collective_that_was_aborted(site):
    start(site, "all_pause", ABORTS_ONCE=1)
    for _ in range(2):  # Together they outlast the least time of a hang.
        assert site.ask("diagnose", status=(0, 3))["findings"] == []


def test_with_little_shared_memory_no_kernel_is_asked_for(site):
    small = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        'mount -t tmpfs -o size=64m x /dev/shm; exec "$@"',
        "sh",
    ]
    if subprocess.run([*small, "true"], capture_output=True).returncode != 0:
        pytest.skip("a mount namespace cannot be made here")
    ranks = ["sh", "-c", FOUR_RANKS, "sh", TEST_PROGRAMS / "nccl_program", "none", 5]
    env = {"MEETING": site.folder / "meeting"}
    job = site.launch(*small, *ranks, broker="127.0.0.1:0", watch=["--nccl"], env=env)
    job.wait_for_output("STEP 5", 4)
    site.wait_for_ranks(4)
    world = groups(site.ask("request", "nccl-trace"))[0, 1, 2, 3]
    assert not world["ends_confirmed"]
    assert "bus_bytes_per_second" not in world["collectives"][0]


def test_a_changed_order_is_found(site):
    start(site, "order")
    (finding,) = verdict(site, "hung")
    # Calls of two groups that all have queued could yet run side by side, so it is only a suspect.
    assert (finding["kind"], finding["culprits"], finding["suspects"]) == ("cycle", [], [2])
    assert "changed the order" in finding["summary"]


def test_a_rank_that_works_is_busy_and_those_that_spin_only_wait(site):
    start(site, "busy")
    (finding,) = verdict(site, "slow")
    assert (finding["kind"], finding["culprits"], finding["suspects"]) == ("busy", [], [2])
    (finding,) = site.ask("diagnose", "--native", status=1)["findings"]
    assert (finding["kind"], finding["culprits"], finding["waiting"]) == ("busy", [2], [0, 1, 3])


def test_an_endless_kernel_shows_as_a_collective_that_is_queued_and_not_begun(site):
    start(site, "endless_kernel")
    (finding,) = verdict(site, "slow")
    assert (finding["kind"], finding["culprits"], finding["suspects"]) == ("stalled", [], [2])
    assert "an earlier kernel is long, or endless" in finding["summary"]


def test_the_ring_of_a_stopped_or_dead_rank_is_read(site):
    start(site, "absent")
    pid = site.wait_for_ranks(4)[3]["pid"]
    site.ask_until(lambda a: groups(a)[2, 3]["collectives"][-1]["missing"], "request", "nccl-trace")
    for signal_number, state in [(signal.SIGSTOP, "stopped"), (signal.SIGKILL, "exited")]:
        os.kill(pid, signal_number)
        site.ask_until(lambda status, state=state: status["ranks"][3]["state"] == state, "status")
        last = groups(site.ask("request", "nccl-trace"))[2, 3]["collectives"][-1]
        assert (last["sequence"], last["entered"], last["finished"]) == (6, [3], [])


def test_a_flood_of_transfers_does_not_hide_how_far_a_rank_has_come(site):
    start(site, "flood").wait_for_output("FLOODED", 4)
    last = groups(site.ask("request", "nccl-trace"))[0, 1, 2, 3]["collectives"][-1]
    assert (last["sequence"], last["finished"], last["unknown"]) == (12, [0, 1, 2, 3], [])


def test_a_profile_has_the_device_times_and_the_straggler(site):
    start(site, "straggler")
    summary, trace = take_profile(site, duration=2)
    assert [finding["culprits"] for finding in summary["findings"]] == [[2]]
    assert trace.arrows("last to arrive")[2, 3] > 5
    assert {e["args"]["peer"] for e in trace.slices(2, name="send")} == {3}
    assert any("bus_GB/s" in e["args"] for e in trace.slices(0, name="all_reduce"))


def test_the_watchdog_reports_a_hang_and_threads_do_not_race(site):
    job = start(site, "absent", sanitized=True, watch=["--hang-after", "3"])
    job.wait_for_output("the evidence is in")
    (folder,) = (site.folder / "hangscope-out").iterdir()
    for answer in (
        json.loads((folder / "verdict.json").read_text()),
        site.ask("analyze", folder, status=1),
    ):
        assert [finding["culprits"] for finding in answer["findings"]] == [[2]]
    assert "ThreadSanitizer" not in job.output


def test_a_healthy_job_is_healthy_and_survives_its_agent(site):
    job = start(site, "none", sanitized=True)
    assert verdict(site, "healthy") == []
    agent = job.child("hangscope-agent")
    os.kill(agent, signal.SIGKILL)
    wait_for(lambda: job.child("hangscope-agent") != agent, "a new agent")
    site.ask_until(lambda answer: len(groups(answer)) == 3, "request", "nccl-trace")
    assert "ThreadSanitizer" not in job.output


def test_without_an_agent_the_plugin_asks_for_nothing(site):
    env = {"NCCL_PROFILER_PLUGIN": PROBE, "MEETING": site.folder / "meeting"}
    command = ["-c", FOUR_RANKS, "sh", TEST_PROGRAMS / "nccl_program", "none", 6]
    assert site.start("/bin/sh", *command, env=env).wait_for_output("STEP 5", 4).warnings == []


@pytest.mark.parametrize("where", ["variable", "file", "default name", "nowhere"])
def test_the_users_plugin_is_left_alone(site, where):
    env = {"LD_LIBRARY_PATH": site.folder}
    if where == "variable":
        env["NCCL_PROFILER_PLUGIN"] = "mine"
    if where == "file":
        (site.folder / ".nccl.conf").write_text("NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=mine\n")
    if where == "default name":
        (site.folder / "libnccl-profiler.so").touch()
    show = [sys.executable, "-c", "import os; print(os.environ.get('NCCL_PROFILER_PLUGIN'))"]
    result = site.run("hangscope", "--nccl", "--", *show, env=env)
    expected = {"variable": "mine", "nowhere": str(PROBE)}.get(where, "None")
    assert os.path.normpath(result.stdout.strip()) == expected
    assert ("--nccl does nothing" in result.stderr) == (where != "nowhere")


def test_the_probe_links_only_the_c_library():
    dynamic = subprocess.run(["readelf", "-d", PROBE], capture_output=True, text=True).stdout
    needed = {name.split(".")[0] for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic)}
    assert "libc" in needed
    assert all(re.fullmatch(r"lib(c|m|dl|pthread|gcc_s)|ld-linux.*", name) for name in needed)
