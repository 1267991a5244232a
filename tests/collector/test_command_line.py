import gzip
import json
import os
import pty
import re

import pytest
from harness import TEST_PROGRAMS, one_line


@pytest.fixture
def job(site):
    job = site.parked_rank()
    site.wait_for_ranks(1)
    return job


@pytest.mark.parametrize("program", ["hangscope", "broker", "collector"])
def test_help_version_and_a_wrong_flag(site, program):
    assert "Usage" in site.run(program, "--help").stdout
    built = (TEST_PROGRAMS.parent / "CMakeCache.txt").read_text()
    lacking = program == "hangscope" and "HANGSCOPE_HAS_CUPTI:INTERNAL=0" in built
    ending = r" \(built without the CUDA headers: no --gpu\)" if lacking else ""
    version = site.run(program, "--version").stdout
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+{ending}\n", version)
    assert "--no-such-flag" in one_line(site.run(program, "--no-such-flag"))
    one_line(site.run(program))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("request stacks --ranks 0,7", "no rank 7: choose --ranks within 0"),
        ("status --ranks 7", "no rank 7"),
        ("request stacks --ranks x", "like 0-3,8"),
        ("request stacks --timeout nan", "not a time from"),
        ("request profile --duration 9999", "not a time from 0.01 to 600"),
        ("request stacks --broker nowhere", "HOST:PORT"),
        ("request stacks -o missing/out.txt", "cannot write missing/out.txt"),
        ("request profile --duration 500 -o .", "cannot write ."),
        ("request stacks -o /dev/full", "No space left"),
        ("request", "hangscope request stacks"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_the_job_alone(site, job, arguments, complaint):
    assert complaint in one_line(site.collector(*arguments.split()))
    assert job.finish() == 0
    assert job.output == "READY\n"


def test_a_failed_command_keeps_the_old_output(site, job):
    output = site.folder / "out.json"
    output.write_text("precious")
    one_line(site.collector("request", "stacks", "--ranks", 9, "-o", output))
    assert output.read_text() == "precious"
    assert site.collector("request", "stacks", "--json", "-o", output).stdout == ""
    assert json.loads(output.read_text())["groups"][0]["ranks"] == [0]


def test_a_bare_collector_lists_several_jobs_and_forgets_a_killed_one(site, job):
    other = site.parked_rank()
    assert one_line(site.collector("status")).count("--broker 127.0.0.1:") == 2
    other.kill()
    assert len(site.ask("status")["ranks"]) == 1


def test_ping(site, job):
    (agent,) = site.ask("request", "ping")["agents"]
    assert agent["ranks"] == [0]
    assert agent["round_trip_seconds"] > 0


def test_profile_draws_a_bar_only_on_a_terminal(site, job):
    arguments = ("request", "profile", "--duration", 0.3)
    assert site.collector(*arguments).stderr == ""
    (trace,) = site.folder.glob("trace-*.json.gz")
    assert b'"parked"' in gzip.decompress(trace.read_bytes())

    screen, terminal = pty.openpty()
    site.collector(*arguments, "-o", "plain.json", capture_output=False, stderr=terminal)
    assert re.search(rb"\[#+\.*\] +\d+% sampling", os.read(screen, 65536))
    assert json.loads((site.folder / "plain.json").read_text())["traceEvents"]
