"""A death has its cause, its story and its owner, and its plain log never names another rank."""

import os
import re
import signal
import subprocess
import sys

import pytest
from harness import JOBS, full_only, slow, torch_python
from serving import Server
from watching import incidents, only_incident, verdict_in, watch


def died(site, job):
    assert job.finish() != 0
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"]) == ("failed", [1])
    (site.folder / "job.log").write_text(job.output.replace("hangscope: ", ""))
    for logged in site.ask("analyze", "job.log", status=1)["findings"]:
        assert logged["culprits"] in ([], [1])
        assert logged["suspects"] == [] or 1 in logged["suspects"]
    return finding


@pytest.mark.parametrize("method", ["fork", slow("spawn")])
def test_an_exception_under_mp_spawn_is_told_whole(site, method):
    env = {"HOW": "raise", "METHOD": method}
    finding = died(site, site.launch(torch_python(), JOBS / "deaths.py", env=env, watch=[]))
    assert (finding["where"]["function"], finding["domain"], finding["action"]) == (
        "read_label",
        "code",
        "fix",
    )
    chain = r"KeyError: 'label'.*direct cause.*ValueError: a bad record\nfrom https://me:\*\*\*@"
    assert re.search(chain, finding["traceback"], re.DOTALL)
    assert "direct cause" in (incidents(site)[0] / "report.txt").read_text()


@pytest.mark.parametrize(
    ("how", "function", "words", "domain"),
    [
        ("caught", "read_label", "raised ValueError", "code"),
        slow("checkpoint", "save", "No space left on device", "resources"),
        ("leave", "stop_early", "still needed it", "code"),
    ],
)
def test_a_death_has_its_line_and_its_owner(site, how, function, words, domain):
    hook = 'echo "owner: $HANGSCOPE_DOMAIN $HANGSCOPE_ACTION"'
    job = watch(site, "deaths", "--on-incident", hook, ranks=3, HOW=how)
    finding = died(site, job)
    assert (finding["where"]["function"], words in finding["summary"]) == (function, True)
    assert f"owner: {domain} fix" in job.output


@full_only
def test_a_rank_that_is_killed_outright_has_its_story(site):
    finding = died(site, watch(site, "deaths", ranks=3, HOW="grow"))
    assert re.search(r"its memory grew from .* to .*; the limit is", " ".join(finding["evidence"]))
    assert (finding["domain"], finding["action"]) == ("resources", "fix")


@full_only
def test_a_hang_shows_the_thread_that_has_died(site):
    _, finding = only_incident(
        site, watch(site, "deaths", "--hang-after", 3, ranks=3, HOW="thread")
    )
    assert "its thread feeder raised ValueError" in " ".join(finding["evidence"])
    assert "KeyError: 'label'" in finding["traceback"]


@full_only
def test_an_exit_that_is_called_off_is_no_failure(site):
    job = watch(site, "deaths", ranks=3, HOW="retried")
    assert (job.finish(), job.warnings) == (0, [])


# A rank without torch.
GIVES_UP = """
import atexit, sys
from _hangscope import caught, probe
caught.watch()
probe.note(rank=0, world_size=2, store="1", host="")
def give_up():
    try:
        raise ValueError("a bad record")
    except ValueError:
        sys.exit(2)
"""


ENDINGS = {
    "directly": "give_up()",
    "after a clean-up": "try:\n give_up()\nfinally:\n len('')",
    "raised again": "try:\n give_up()\nexcept BaseException as error:\n len('')\n raise",
    "through a with": "with open('/dev/null'):\n give_up()",
}


@pytest.mark.parametrize("how", ENDINGS)
def test_an_exit_is_told_before_the_jobs_exit_handlers_run(site, old_or_new_python, how):
    script = GIVES_UP + "atexit.register(sys.stdin.read)\n" + ENDINGS[how]
    job = site.launch(old_or_new_python, "-c", script, broker="127.0.0.1:0")
    site.ask_until(lambda verdict: "raised ValueError" in verdict["summary"], "diagnose")
    assert (job.finish(), job.output) == (2, "")


def test_an_exception_whose_traceback_was_rebuilt_is_told(site, python):
    script = f"""{GIVES_UP}
import types
atexit.register(sys.stdin.read)
try:
    raise ValueError("a bad record")
except ValueError as error:
    error.__traceback__ = types.TracebackType(None, sys._getframe(), 10**6, 1)
    sys.exit(2)
"""
    job = site.launch(python, "-c", script, broker="127.0.0.1:0")
    site.ask_until(lambda verdict: "raised ValueError" in verdict["summary"], "diagnose")
    assert (job.finish(), job.output) == (2, "")


def test_an_exit_that_asyncio_keeps_is_told(site, old_or_new_python):
    script = f"""{GIVES_UP}
import asyncio
async def main():
    global task
    task = asyncio.current_task()
    give_up()
sys.stdin.read()
asyncio.run(main())
"""
    job = site.launch(old_or_new_python, "-c", script, broker="127.0.0.1:0", watch=["--http=0"])
    Server(job).wait_for_ranks(2)
    assert job.finish() == 2
    assert "failed first: it raised ValueError" in job.output


@pytest.mark.parametrize(
    "handler",
    [
        *("pass", "kept = leaving", "sys.exit(0)", "raise SystemExit(0)", "exit()"),
        "sys.exit(0)\nfinally:\n    print(end='')",
    ],
)
def test_an_exit_that_the_script_itself_calls_off_is_no_failure(site, python, handler):
    script = f"""{GIVES_UP}
try:
    give_up()
except SystemExit as leaving:
    sys.stdin.read()
    {handler}
"""
    job = site.launch(python, "-c", script, broker="127.0.0.1:0", watch=[])
    site.ask_until(lambda status: status["ranks"], "status")
    assert (job.finish(), job.output) == (0, "")


@full_only
def test_an_exit_on_a_signal_is_not_laid_to_the_exception_at_hand(site):
    job = watch(site, "deaths", ranks=3, HOW="preempted").wait_for_output("BACKING-OFF")
    os.kill(job.child("pt_elastic"), signal.SIGTERM)
    job.finish()
    assert "raised ValueError" not in job.output


@full_only
def test_the_same_crash_after_a_restart_is_to_be_fixed(site):
    job = watch(site, "failing", ranks=2, culprit=1, torchrun=["--max-restarts=1"], HOW="crash")
    job.finish()
    actions = [verdict_in(folder)["findings"][0]["action"] for folder in incidents(site)]
    assert actions == ["restart", "fix"]


def test_a_source_line_is_that_of_the_ranks_own_container(site):
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this host allows no user namespaces")
    script = GIVES_UP + "atexit.register(sys.stdin.read)\ngive_up()"
    (site.folder / "inside.py").write_text(script)
    (site.folder / "train.py").write_text(script.replace("a bad record", "the host's copy"))
    inside = f"mount --bind inside.py train.py && exec {sys.executable} train.py"
    site.launch("/usr/bin/env", *unshare, "sh", "-c", inside, broker="127.0.0.1:0")
    verdict = site.ask_until(lambda verdict: "ValueError" in verdict["summary"], "diagnose")
    (line,) = verdict["findings"][0]["source"]
    assert line["text"] == 'raise ValueError("a bad record")'
