"""When a real job dies: who failed first, and why."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from broker.protocol_peer import Peer
from harness import JOBS, ROOT, descendants, free_port, full_only, slow, torch_python, wait_for
from serving import Server
from support.processes import send_signal
from watching import incidents, only_incident, verdict_in, watch


@pytest.mark.parametrize(
    ("how", "kind", "words", "function"),
    [
        ("raise", "exited", r"raised ValueError: bad shard $(touch pwned) \x1b[2J", "load_shard"),
        slow("kill", "exited", "died of SIGKILL", None),
        slow("3", "exited", "exited with status 3", None),
        ("0", "exited", "while others still needed it", None),
        ("timeout", "absent", "never entered all_reduce", "next_batch"),
    ],
)
def test_the_first_failure_is_told_from_those_that_follow(site, how, kind, words, function):
    hook = 'printf %s "$HANGSCOPE_VERDICT" >line'
    job = watch(site, "failing", "--on-incident", hook, ranks=3, culprit=1, HOW=how)
    assert job.finish() == 1
    state, finding = only_incident(site, job)
    assert (state, finding["kind"], finding["culprits"]) == ("failed", kind, [1])
    assert words in finding["summary"]
    assert function is None or finding["where"]["function"] == function
    assert words in (site.folder / "line").read_text()
    assert not (site.folder / "pwned").exists()
    assert how != "raise" or "[rank1]: ValueError: bad shard" in job.output


@full_only
def test_a_rank_that_cleans_up_after_losing_its_peer_has_not_left_by_itself(site):
    job = watch(site, "failing", ranks=3, culprit=1, HOW="raise", CLEANING="0.05 30 30")
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["suspects"]) == ([1], []), job.output
    assert "raised ValueError: bad shard" in finding["summary"]
    assert finding["where"]["function"] == "load_shard"


@full_only
@pytest.mark.parametrize("how", ["finished", "finished and slow", "orderly", "timeout"])
def test_a_rank_that_has_left_is_not_blamed_for_anothers_error(site, how):
    job = watch(site, "leaving", ranks=4, HOW=how)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert finding["culprits"] in ([], [2]), job.output


@pytest.mark.parametrize(
    ("how", "named"),
    [
        slow("bounded", [([1], [])]),
        ("wrapped", [([1], [])]),
        slow("grouped", [([1], [])]),
        slow("guarded", [([], [0, 1])]),
        # Which of them raises first is a race.
        slow("told", [([], [0, 1]), ([1], [])]),
    ],
)
def test_a_rank_that_fails_for_another_is_not_blamed(site, how, named):
    job = watch(site, "impatient", ranks=2, culprit=1, HOW=how)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["suspects"]) in named, job.output
    (site.folder / "job.log").write_text(job.output.replace("hangscope: ", ""))
    assert site.ask("analyze", "job.log", status=1)["findings"][0]["culprits"] in ([], [1])


@pytest.mark.parametrize(
    ("how", "ranks", "saving"),
    [
        ("raise", 4, 30),
        slow("raise", 4, 0.8),
        slow("late", 4, 30),
        slow("quoted", 4, 30),
        slow("exit", 4, 30),
        slow("two lines", 3, 30),
        slow("teller leaves", 3, 30),
        slow("hearsay", 2, 30),
        slow("named", 2, 30),
    ],
)
def test_ranks_that_are_told_to_stop_are_not_blamed(site, how, ranks, saving):
    job = watch(site, "shared_flag", ranks=ranks, culprit=1, HOW=how, SAVING=saving)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["suspects"]) == ([], [*range(ranks)]), job.output
    assert re.search(r"perhaps because ranks? (0.)?1 \(.*\) told", finding["summary"]), job.output
    assert how == "exit" or ", in stop\n" in finding["traceback"]
    if how == "hearsay":
        (site.folder / "job.log").write_text(job.output.replace("hangscope: ", ""))
        assert site.ask("analyze", "job.log", status=1)["findings"][0]["culprits"] == []


@pytest.mark.parametrize("name", ["teller_seen_once", "teller_ended_unseen"])
def test_the_rank_that_told_is_a_suspect_however_little_was_seen(site, name):
    verdict = site.ask("analyze", ROOT / f"tests/recorded/{name}.hangscope", status=1)
    finding = verdict["findings"][0]
    assert (finding["culprits"], finding["suspects"]) == ([], [0, 1, 2, 3])


@full_only
@pytest.mark.parametrize(("how", "ranks"), [("own bug", 4), ("check", 4), ("unlike", 2)])
def test_their_own_error_convicts_ranks_though_another_is_busy(site, how, ranks):
    job = watch(site, "shared_flag", ranks=ranks, culprit=1, HOW=how)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert finding["culprits"], job.output
    assert 1 not in finding["culprits"] + finding["suspects"], job.output


@pytest.mark.parametrize("limited", ["the rank", "the launcher and all"])
def test_a_rank_that_runs_out_of_memory_is_told_so(site, limited):
    limits = {"memory/": "memory.limit_in_bytes", "": "memory.max"}
    mine = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    kind = "memory/" if "memory" in mine else ""
    group = Path(f"/sys/fs/cgroup/{kind}{mine[kind.rstrip('/')]}/hangscope-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("this user may not make a memory cgroup")
    try:
        if not (group / limits[kind]).exists():
            pytest.skip("this cgroup has no memory controller")
        (group / limits[kind]).write_text(str((200 if limited == "the rank" else 1500) << 20))
        if limited != "the rank":
            site.options["preexec_fn"] = lambda: (group / "cgroup.procs").write_text("0")
        # An agent that is itself short of memory can lose the race with torchrun for the status.
        slow_reaper = ["--monitor-interval=3"]
        job = watch(
            site, "failing", ranks=2, culprit=1, torchrun=slow_reaper, HOW="hog", GROUP=group
        )
        assert job.finish() == 1
        _, finding = only_incident(site, job)
        assert (finding["culprits"], "ran out of memory" in finding["summary"]) == ([1], True)
    finally:
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to be empty")
        group.rmdir()


@full_only
def test_each_attempt_keeps_its_own_incident(site):
    job = watch(site, "failing", ranks=2, culprit=1, torchrun=["--max-restarts=2"], HOW="raise")
    assert job.finish() == 1
    findings = [verdict_in(folder)["findings"][0] for folder in incidents(site)]
    assert [finding["culprits"] for finding in findings] == [[1]] * 3
    assert len({finding["summary"] for finding in findings}) == 3, "each names another pid"


def test_an_exception_that_is_handled_around_a_barrier_is_left_alone(site):
    job = watch(site, "handles_and_waits", ranks=2)
    assert (job.finish(), job.warnings, incidents(site)) == (0, [], [])


def test_a_normal_end_is_no_incident(site):
    job = site.torchrun("finite.py", 2, ranks=2, watch=[])
    assert (job.finish(), job.warnings) == (0, [])
    assert not (site.folder / "hangscope-out").exists()


@pytest.mark.parametrize("how", [slow("Ctrl-C"), "scheduler", slow("torchrun alone")])
def test_being_asked_to_end_is_no_incident(site, how):
    job = watch(site, "healthy", ranks=3).wait_for_output("step 5")
    if how == "Ctrl-C":
        os.killpg(job.pid, signal.SIGINT)
    else:
        ranks = [rank["pid"] for rank in site.wait_for_ranks(3)]
        (torchrun,) = [pid for pid in descendants(job.pid) if ranks[0] in descendants(pid)]
        for pid in [*reversed(descendants(job.pid)), job.pid] if how == "scheduler" else [torchrun]:
            os.kill(pid, signal.SIGTERM)
    job.popen.wait(120)
    assert (job.warnings, incidents(site)) == ([], [])


def test_a_rank_that_is_terminated_alone_has_failed(site):
    job = watch(site, "healthy", ranks=3).wait_for_output("step 5")
    rank = site.wait_for_ranks(3)[1]["pid"]
    (torchrun,) = [pid for pid in descendants(job.pid) if rank in descendants(pid)]
    # Once it has passed the signal on, nothing tells this from a signal to itself.
    os.kill(torchrun, signal.SIGSTOP)
    os.kill(rank, signal.SIGTERM)
    job.wait_for_output("hangscope: FAILED")
    os.kill(torchrun, signal.SIGCONT)
    assert job.finish() == 1
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"], "SIGTERM" in finding["summary"]) == ("failed", [1], True)


def test_a_crash_under_faulthandler_has_its_line_and_pythons_dump(site):
    job = watch(site, "failing", ranks=2, culprit=1, HOW="crash", PYTHONFAULTHANDLER=1)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["where"]["function"]) == ([1], "load_shard")
    assert "Fatal Python error: Segmentation fault" in job.output


@full_only
def test_a_hang_after_a_failure_that_the_job_outlived_is_another_incident(site):
    script = 'for rank in 0 1 2; do RANK=$rank "$@" & done; wait'
    command = ["sh", "-c", script, "sh", torch_python(), JOBS / "outlived_failure.py"]
    env = {"WORLD_SIZE": 3, "CULPRIT": 1}
    job = site.launch(*command, env=env, broker="127.0.0.1:0", watch=["--hang-after=3"])
    job.wait_for_output("the evidence is in").wait_for_output("WENT ON")
    (site.folder / "hang").touch()
    job.wait_for_output("the evidence is in", 2)
    verdicts = [verdict_in(folder) for folder in incidents(site)]
    seen = [(verdict["state"], verdict["findings"][0]["culprits"]) for verdict in verdicts]
    assert seen == [("failed", [2]), ("hung", [1])]


def test_a_command_that_a_script_only_tries_is_no_incident(site):
    tried = f"{sys.executable} -c 'import sys; sys.stdin.read(); import no_such_module'"
    env = {"RANK": 0, "WORLD_SIZE": 2}
    for rest, status in ((" || sleep 1", 0), ("; exit 5", 5)):
        job = site.launch(
            "sh", "-c", tried + rest, env=env, broker="127.0.0.1:0", watch=["--http=0"]
        )
        Server(job).wait_for_ranks(2)  # by the watchdog itself
        assert job.finish() == status
        assert len(incidents(site)) == bool(status)


LEAVES_WHEN_TOLD = """
import os, sys, time, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
while not os.path.exists("leave"):
    time.sleep(0.05)
sys.exit(3)
"""


def test_an_exit_code_is_known_though_the_parent_took_it_first(site):
    parent = ["sh", "-c", '"$@"; echo REAPED; exec sleep 600', "sh"]
    job = site.launch(*parent, torch_python(), "-c", LEAVES_WHEN_TOLD, broker="127.0.0.1:0")
    site.wait_for_ranks(1)
    os.kill(agent := job.child("hangscope-agent"), signal.SIGSTOP)
    (site.folder / "leave").touch()
    job.wait_for_output("REAPED")
    os.kill(agent, signal.SIGCONT)
    site.ask_until(lambda answer: "exited with status 3" in answer["summary"], "diagnose")


@pytest.mark.skipif(
    [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [6, 15],
    reason="a kernel before 6.15 forgets the status of a process that is reaped",
)
def test_a_kill_is_known_though_the_parent_took_its_status_first(site):
    parent = ["sh", "-c", '"$@"; echo REAPED; exit 1', "sh"]
    command = [*parent, torch_python(), "-c", LEAVES_WHEN_TOLD]
    job = site.launch(*command, broker="127.0.0.1:0", watch=[])
    (rank,) = site.wait_for_ranks(1)
    wait_for(lambda: "[pidfd]" in subprocess.getoutput(f"ls -l /proc/{job.pid}/fd"), "a pidfd")
    late = [job.pid, job.child("hangscope-agent")]
    send_signal(late, signal.SIGSTOP)
    os.kill(rank["pid"], signal.SIGKILL)
    job.wait_for_output("REAPED")
    send_signal(late, signal.SIGCONT)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], "SIGKILL" in finding["summary"]) == ([0], True)


CRASHES_WHEN_TOLD = """
import ctypes, os, time, hangscope
hangscope.progress(1)
def crash():
    print("CRASHING", flush=True)
    ctypes.string_at(0)
print("READY", flush=True)
while not os.path.exists("crash"):
    time.sleep(0.01)
crash()
"""


@full_only
def test_a_crash_during_a_look_has_its_own_line(site):
    broker = f"127.0.0.1:{free_port()}"
    env = {"RANK": 0, "WORLD_SIZE": 2}
    job = site.launch(sys.executable, "-c", CRASHES_WHEN_TOLD, broker=broker, env=env, watch=[])
    job.wait_for_output("READY")
    # Another host, which keeps the watchdog's look open.
    with Peer(broker, site.key) as other:
        other.join([1], 2, job="unnamed")
        wait_for(lambda: other.is_asked("look"), "a look")
        site.collector("request", "stacks", "--timeout=0.3")  # By now the look has the rank's.
        (site.folder / "crash").touch()
        job.wait_for_output("CRASHING")
        site.collector("request", "ping", "--timeout=0.1")
    job.wait_for_output("hangscope: the evidence is in")
    findings = verdict_in(incidents(site)[0])["findings"]
    assert [one["where"]["function"] for one in findings if one["kind"] == "exited"] == ["crash"]


def test_an_exit_code_after_a_peer_has_left_convicts_nobody(site):
    job = watch(site, "failing", ranks=2, culprit=1, HOW="0", CATCH=1)
    assert job.finish() == 1
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["suspects"]) == ([], [0, 1])


def test_an_exception_before_the_first_group_is_found_but_not_one_that_was_caught(site):
    env = {"RANK": 0, "WORLD_SIZE": 2}
    caught = "import sys\ntry: 1/0\nexcept Exception as e: sys.last_value = e"
    for script, status in ((f"def f():\n exec({caught!r})\nf()", 0), ("import no_such_module", 1)):
        (site.folder / "train.py").write_text("import sys; sys.stdin.read()\n" + script)
        job = site.launch(
            sys.executable, "train.py", env=env, broker="127.0.0.1:0", watch=["--http=0"]
        )
        Server(job).wait_for_ranks(2)  # by the watchdog itself
        assert job.finish() == status
    _, finding = only_incident(site, job)
    assert "raised ModuleNotFoundError" in finding["summary"]
    assert (finding["culprits"], finding["where"]["line"]) == ([0], 2)


@pytest.mark.parametrize(
    ("fault", "signal_number"), [("ctypes.string_at(0)", 11), ("os.abort()", 6)]
)
def test_a_rank_dies_of_its_own_signal_even_if_nobody_releases_it(site, fault, signal_number):
    script = f"""
import ctypes, os, sys, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print("READY", flush=True)
sys.stdin.read()
{fault}
"""
    job = site.launch(torch_python(), "-c", script).wait_for_output("READY")
    agent = job.child("hangscope-agent")
    os.kill(agent, signal.SIGSTOP)
    assert job.finish() == -signal_number
    with contextlib.suppress(ProcessLookupError):
        os.kill(agent, signal.SIGCONT)
