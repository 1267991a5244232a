"""start and stop, progress and expect_pause."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    JOBS,
    PARKED,
    TEST_PROGRAMS,
    children,
    free_port,
    full_only,
    functions,
    is_running,
    one_line,
    process_stat,
    wait_for,
)
from watching import incidents, only_incident

# Runs each line of its input.
OBEDIENT = """
import os, sys, hangscope
def state():
    status = dict(line.split(":", 1) for line in open("/proc/self/status").readlines())
    caught = int(status["SigCgt"], 16) & 0x7fffffff  # The rest are glibc's, from the first thread.
    return (status["SigBlk"], status["SigIgn"], status["Threads"], caught,
            sorted(os.listdir("/proc/self/fd")), dict(os.environ), sys.excepthook)
for line in sys.stdin:
    exec(line)
    print("DONE", flush=True)
"""


def tell(job, line):
    job.popen.stdin.write(f"{line}\n".encode())
    job.popen.stdin.flush()


def obey(job, line):
    done = job.output.count("DONE")
    tell(job, line)
    job.wait_for_output("DONE", done + 1)


def obedient(site, **env):
    return site.start(sys.executable, "-c", OBEDIENT, env=env)


def ours(site):
    """The processes of hangscope's that run for this test, by name."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        try:
            program, environment = (path / "exe").readlink(), (path / "environ").read_bytes()
        except OSError:
            continue
        stat = process_stat(path.name)
        if program.parent == site.programs and os.fsencode(site.folder) in environment and stat:
            found[int(path.name)] = stat[0]
    return found


@pytest.fixture(autouse=True)
def nothing_outlives_the_job(site):
    yield
    for process in site.processes:
        process.kill()
    wait_for(lambda: not ours(site), "our processes to leave")


def verdict_once(site, state):
    return site.ask_until(lambda verdict: verdict["state"] == state, "diagnose")


def test_start_and_stop_may_be_repeated_and_leave_nothing_behind(site):
    job = obedient(site)
    obey(job, "hangscope.stop(); hangscope.register_handler('pid', os.getpid); before = state()")
    for _ in range(3):
        obey(job, "assert hangscope.start() and hangscope.start()")
        assert site.ask("request", "pid")["groups"][0]["value"] == job.pid
        assert "<module>" in functions(site.ask("request", "stacks")["groups"][0])
        assert children(job.pid) == {}
        obey(job, "hangscope.stop(); hangscope.stop(); assert state() == before, (state(), before)")
        assert ours(site) == {}
        assert list((site.folder / "jobs").iterdir()) == []
    assert (job.finish(), job.warnings, incidents(site)) == (0, [], [])


def test_without_hangscope_the_calls_do_nothing(site):
    job = obedient(site, HANGSCOPE_DISABLE=1)
    obey(job, "before = state(); hangscope.progress(1); hangscope.expect_pause(5)")
    obey(job, "assert not hangscope.start(); assert state() == before")
    assert (job.finish(), job.output) == (0, 2 * "DONE\n")


def test_under_the_launcher_start_and_stop_change_nothing(site):
    code = "import hangscope; assert hangscope.start(); hangscope.stop()" + PARKED
    job = site.parked_rank(code=code)
    assert len(site.wait_for_ranks(1)) == 1
    assert list(ours(site).values()).count("hangscope-agent") == 1
    assert (job.finish(), job.output) == (0, "READY\n")


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("start(hang_after=0)", "ValueError: hangscope: --hang-after: '0' is not a time"),
        ("start(broker='nowhere')", "ValueError: hangscope: 'nowhere' is not an address"),
        ("start(rank=2, world_size=2)", "ValueError: hangscope: rank 2 lies outside a world of 2"),
        ("start(output='')", "ValueError"),
        ("expect_pause(-1)", "ValueError: a pause lasts 0 seconds or more"),
        ("expect_pause(float('nan'))", "ValueError"),
        ("progress('one')", "TypeError"),
    ],
)
def test_a_bad_argument_is_named(site, call, complaint):
    result = site.run(sys.executable, "-c", f"import hangscope; hangscope.{call}")
    assert complaint in result.stderr.splitlines()[-1]


def test_a_start_that_fails_is_one_line_and_the_job_goes_on(site):
    job = obedient(site, MASTER_ADDR="127.0.0.1", MASTER_PORT="many")
    obey(job, "before = state(); assert not hangscope.start(); assert state() == before")
    (warning,) = job.warnings
    assert "is not an address" in warning


def test_a_bad_variable_is_no_bad_argument(site):
    job = obedient(site, HANGSCOPE_HTTP="nowhere")
    obey(job, "assert not hangscope.start(hang_after=5)")
    assert "'nowhere' is not a port" in job.output


def test_a_killed_sidecar_costs_the_job_nothing_and_can_be_started_again(site):
    job = obedient(site)
    obey(job, "hangscope.register_handler('pid', os.getpid); hangscope.start()")
    sidecar = process_stat(next(p for p, name in ours(site).items() if name == "broker"))[2]
    os.kill(sidecar, signal.SIGKILL)
    wait_for(lambda: not ours(site), "its helpers to leave")
    obey(job, "hangscope.progress(1); assert hangscope.start()")
    assert site.ask("request", "pid")["groups"][0]["value"] == job.pid


def test_a_forked_child_neither_stops_its_parents_hangscope_nor_keeps_it(site):
    job = obedient(site)
    obey(job, "hangscope.start()")
    obey(job, "os.wait() if os.fork() else (hangscope.stop(), sys.exit())")
    assert site.ask("status")["ranks"][0]["state"] == "alive"
    obey(job, "os.fork() or __import__('signal').pause()")
    (child,) = children(job.pid)
    try:
        job.popen.kill()
        wait_for(lambda: not ours(site), "our processes to leave")
        assert is_running(child)
    finally:
        os.kill(child, signal.SIGKILL)
    assert job.warnings == []


def test_a_rank_that_stops_hangscope_is_not_taken_for_dead(site):
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2}
    jobs = [obedient(site) for _ in range(2)]
    for rank, job in enumerate(jobs):
        variables = {name: str(value) for name, value in (meeting | {"RANK": rank}).items()}
        obey(job, f"os.environ.update({variables}); hangscope.start()")
    site.wait_for_ranks(2)
    obey(jobs[1], "hangscope.stop()")
    assert [rank["rank"] for rank in site.ask("status", status=3)["ranks"]] == [0]
    obey(jobs[1], "hangscope.start()")
    obey(jobs[0], "hangscope.stop(); hangscope.start()")
    assert [rank["incarnation"] for rank in site.wait_for_ranks(2)] == [0, 0]
    assert ([job.finish() for job in jobs], incidents(site)) == ([0, 0], [])


@pytest.mark.parametrize(
    ("when", "fault", "state"), [("before", "crash", "failed"), ("after", "hang", "hung")]
)
def test_a_started_job_gets_the_verdict_that_a_launched_one_would(site, when, fault, state):
    env = {"CULPRIT": 1} | ({"TORCH_FR_BUFFER_SIZE": 100} if when == "after" else {})
    job = site.torchrun("started.py", when, ranks=2, alone=True, env=env)
    job.wait_for_output("READY", 2)
    verdict_once(site, "healthy")
    groups = site.ask("request", "nccl-trace")["groups"]
    assert ("pair", [0, 1]) in [(group["description"], group["members"]) for group in groups]
    (site.folder / fault).touch()
    its_state, finding = only_incident(site, job)
    assert (its_state, finding["culprits"]) == (state, [1])
    assert finding["where"]["function"] == "next_batch"


def own_collectives(site, *flags):
    job = site.start(sys.executable, JOBS / "own_collectives.py", *flags)
    job.wait_for_output("READY", 3)
    assert "3 of 3 ranks reported progress" in verdict_once(site, "healthy")["summary"]
    return job


@full_only
def test_progress_shows_a_hang_but_only_after_an_announced_pause(site):
    job = own_collectives(site)
    tell(job, "pause")
    job.wait_for_output("PAUSING")
    for _ in range(5):  # Each takes a second, so together they outlast hang_after.
        assert "Rank 1 is within a pause" in site.ask("diagnose")["summary"]
    assert [rank["pausing"] for rank in site.ask("status")["ranks"]] == [False, True, False]
    assert incidents(site) == []
    tell(job, "go on")
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"], finding["waiting"]) == ("hung", [1], [0, 2])
    assert finding["where"]["function"] == "next_batch"


@pytest.mark.parametrize(("order", "state"), [("late", "hung"), ("work", "slow")])
def test_a_rank_that_is_not_behind_or_that_works_is_only_a_suspect(site, order, state):
    tell(own_collectives(site), order)
    (finding,) = verdict_once(site, state)["findings"]
    assert (finding["culprits"], finding["suspects"]) == ([], [1])
    assert finding["where"]["function"] == "next_batch"


def test_a_rank_that_halts_while_the_others_go_on_is_a_suspect(site):
    job = own_collectives(site, "--independent")
    tell(job, "hang")
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"], finding["suspects"]) == ("hung", [], [1])


def test_a_pause_excuses_a_wait_in_a_collective_until_its_time_is_up(site):
    job = site.torchrun("announced_pause.py", ranks=2, watch=["--hang-after=2"], env={"CULPRIT": 1})
    job.wait_for_output("PAUSING")
    summary = "Rank 1 is within a pause announced by expect_pause, and rank 0 waits."
    for _ in range(5):
        site.ask_until(lambda verdict: verdict["summary"] == summary, "diagnose")
    assert incidents(site) == []
    site.ask("request", "shorten", "--ranks=1")
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"]) == ("hung", [1])


def test_a_program_without_python_starts_hangscope_and_is_ended_when_it_hangs(site):
    program = TEST_PROGRAMS / "library_user"
    flags = ["--hang-after=2", "--slow-limit=5", "--on-hang=terminate"]
    job = site.start(program, *flags).wait_for_output("READY")
    verdict_once(site, "healthy")
    site.ask("request", "stick", "pause=1")
    site.ask_until(lambda verdict: "within a pause" in verdict["summary"], "diagnose")
    site.ask("request", "stick")
    assert job.popen.wait(120) == -signal.SIGTERM
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"], finding["where"]["function"]) == ("hung", [0], "main")


def test_the_sidecar_is_not_for_use_by_hand(site):
    assert "hangscope_start" in one_line(site.run("hangscope", f"--beside={obedient(site).pid}"))
