"""Our processes are killed, stopped and starved. The job's losses stay the same, to the bit."""

import contextlib
import itertools
import os
import random
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import children, full_only, wait_for
from serving import ON_ANY_PORT, Server
from training import ROUNDS, expect_answers, expect_no_harm, expect_progress, train

REQUESTS = [
    ["request", "stacks", "--native", "--all-threads"],
    ["request", "nccl-trace"],
    ["request", "profile", "--duration", "0.5", "--native", "-o", "trace.json"],
    ["request", "profile", "--duration", "0.5", "--torch", "-o", "trace.json"],
    ["diagnose"],
]
HELPERS = ["broker", "hangscope-agent", "watch"]


def helper(job, name):
    def found():
        for pid in children(job.pid):
            with contextlib.suppress(OSError):
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                if name in map(os.path.basename, words[:2]):
                    return pid

    return wait_for(found, name)


def test_each_process_is_killed_and_stopped_during_requests(site):
    job = train(site, *ON_ANY_PORT)
    chance = random.Random(1)
    blows = itertools.product([*HELPERS, "collector"], [signal.SIGKILL, signal.SIGSTOP])
    for name, blow in ROUNDS * list(blows):
        victim = None if name == "collector" else helper(job, name)
        collector = site.start("collector", *chance.choice(REQUESTS))
        victim = victim or collector.pid
        time.sleep(chance.uniform(0, 1.5) ** 3 / 2)  # Not a wait: it chooses the moment.
        os.kill(victim, blow)
        if blow == signal.SIGSTOP:
            expect_progress(job)
            os.kill(victim, signal.SIGCONT)
        assert collector.finish() in (0, 2, 3, -signal.SIGKILL), collector.output
        expect_answers(site)
    Server(job).wait_for_state("healthy")
    helper(job, "watch")
    expect_no_harm(site, job)


@full_only
def test_a_new_agent_is_asked_about_a_rank_that_cannot_connect_to_it(site):
    job = train(site, *ON_ANY_PORT)
    rank, first = site.ask("status")["ranks"][1]["pid"], helper(job, "hangscope-agent")
    os.kill(rank, signal.SIGSTOP)
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: helper(job, "hangscope-agent") != first, "another agent")
    second = helper(job, "hangscope-agent")
    site.ask_until(
        lambda a: [its["ranks"] for its in a["unanswered"]] == [[1]], "request", "nccl-trace"
    )
    site.collector("request", "fr_trace_json")
    assert helper(job, "hangscope-agent") == second
    os.kill(rank, signal.SIGCONT)
    expect_answers(site)
    expect_no_harm(site, job)


@full_only
def test_our_processes_run_out_of_descriptors(site):
    job = train(site, *ON_ANY_PORT)
    for name in ROUNDS * HELPERS:
        pid = helper(job, name)
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
        with socket.create_connection(("127.0.0.1", Server(job).port)):
            for request in REQUESTS[:3]:
                assert site.collector(*request, "--timeout", 1).returncode in (0, 2, 3)
            expect_progress(job)
        with contextlib.suppress(ProcessLookupError):  # libzmq may abort, and is then restarted.
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        expect_answers(site)
    Server(job).wait_for_state("healthy")
    expect_no_harm(site, job)


@full_only
def test_the_output_disk_fills_up_and_is_cleared(site):
    (disk := site.folder / "disk").mkdir()
    # Too large for the snapshots to fill, however long a busy machine takes over the rest.
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("a small file system cannot be mounted here")
    try:
        job = train(site, "--output", disk, "--every", 1)
        for number in range(1, ROUNDS + 1):
            while job.output.count("free some space") < number:
                with contextlib.suppress(OSError), (disk / "filler").open("ab") as filler:
                    filler.write(bytes(64 << 20))
                expect_progress(job)
            result = site.collector(*REQUESTS[2][:-1], disk / "trace.json")
            assert result.returncode == 2
            assert "No space left" in result.stderr
            before = set(disk.glob("snapshots/2*"))
            (disk / "filler").unlink()
            wait_for(lambda before=before: set(disk.glob("snapshots/2*")) - before, "a snapshot")
        expect_no_harm(site, job)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
