"""Finding ranks and reading their stacks, against real interpreters."""

import json
import re
import sys
from pathlib import Path

from harness import PARKED, functions, reasons, wait_for

# Prints what the interpreter itself takes its stack to be, on the line where it then blocks.
SELF_REPORTING = (
    """
import json, os, sys, threading, traceback

def report():
    stack = traceback.extract_stack(sys._getframe(1))
    frames = [{"function": f.name, "file": f.filename, "line": f.lineno} for f in reversed(stack)]
    print(json.dumps(frames), "READY", flush=True)
    return 1

def größe():
    for _ in range(3):
        pass
    yield 训练()

def 训练():
    total = 0
"""
    + "    total += 1\n\n" * 200
    + """
    return os.read(0, report())

class Model:
    def __init__(self, ready):
        if ready:
            [list(größe()) for _ in "a"]

def 𠀀(depth):
    return 𠀀(depth - 1) if depth else [Model(n == 99) for n in range(100)]

threading.Thread(target=threading.Event().wait, daemon=True).start()
𠀀(30)
"""
)

CHURNING = """
import sys, threading

def leaf(n):
    return sum(x for x in range(n))

def churn():
    while True:
        threads = [threading.Thread(target=leaf, args=(50,)) for _ in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]

def spin():
    while True:
        leaf(5)

threading.Thread(target=churn, daemon=True).start()
print("READY", flush=True)
spin()
"""


def test_the_stack_is_the_one_that_python_reports(site, python):
    script = site.folder / "données.py"
    script.write_text(SELF_REPORTING)
    job = site.launch(python, script, env={"RANK": 0}).wait_for_output("READY")
    expected = json.loads(job.output.removesuffix("READY\n"))

    def past_its_report(answer):
        return answer["groups"] and "report" not in functions(answer["groups"][0])

    assert site.ask_until(past_its_report, "request", "stacks")["groups"][0]["frames"] == expected


def test_a_busy_rank_with_threads_coming_and_going_can_be_profiled(site):
    job = site.parked_rank(code=CHURNING)
    site.wait_for_ranks(1)
    site.ask("request", "profile", "--duration", 1, "--rate", 1000, "-o", "trace.json")
    events = json.loads((site.folder / "trace.json").read_text())["traceEvents"]
    assert {"spin", "churn"} <= {event["name"] for event in events}
    assert job.popen.poll() is None


def test_a_rank_that_exits_during_a_profile_keeps_its_samples(site):
    (site.folder / "train.py").write_text(PARKED)
    script = f"RANK=0 {sys.executable} train.py; sleep 600"
    job = site.launch("sh", "-c", script).wait_for_output("READY")
    site.wait_for_ranks(1)
    collector = site.start("collector", "request", "profile", "--duration", 600, "-o", "t.json")

    def samples_taken():
        counts = Path(f"/proc/{job.child('hangscope-agent')}/task").glob("*/status")
        pattern = r"^voluntary_ctxt_switches:\s+(\d+)"
        return max(int(re.search(pattern, path.read_text(), re.M)[1]) for path in counts)

    wait_for(lambda: samples_taken() > 300, "the sampler to have woken many times")
    job.popen.stdin.close()
    assert collector.finish() == 0
    assert "ended early: the process has exited" in collector.output
    assert '"parked"' in (site.folder / "t.json").read_text()


def test_wrappers_and_children_are_not_ranks(site):
    child = "import subprocess; subprocess.Popen(['sleep', '600']); import os; print(os.getpid())"
    (site.folder / "train.py").write_text(child + PARKED)
    job = site.launch("bash", "-c", f"{sys.executable} train.py | tee log", env={"PMI_RANK": 0})
    pid = int(job.wait_for_output("READY").output.split()[0])
    site.ask_until(lambda status: [rank["pid"] for rank in status["ranks"]] == [pid], "status")


def test_stacks_need_no_probe(site):
    site.launch(sys.executable, "-I", "-c", PARKED, env={"RANK": 0}).wait_for_output("READY")
    site.wait_for_ranks(1)
    assert "parked" in functions(site.ask("request", "stacks")["groups"][0])
    assert "not joined" in reasons(site.ask("request", "nccl-trace", status=3))[0]
