"""Native frames, threads, helpers and process state, of real processes."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PARKED, ROOT, functions, python_of

NATIVE_RANK = ROOT / "build/tests/native_rank"

# Python calls C, which calls Python, which calls C and blocks there with the GIL.
THROUGH_C = """
import ctypes, threading

class Loader(threading.Thread):
    def __init__(self, name):
        self.first = self.second = 0
        super().__init__(name=name, daemon=True)
    def run(self):
        threading.Event().wait()

def block():
    print("READY", flush=True)
    ctypes.PyDLL(None).pause()

def compare(*_):
    block()

def sort():
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, ctypes.CFUNCTYPE(None)(compare))

Loader("chargeur-données-训练").start()
with_dict = Loader("with a dict")
with_dict.start()
vars(with_dict)
sort()
"""


def start(site, *command, script=None):
    if script:
        (site.folder / "train.py").write_text(script)
    job = site.launch(*command, env={"RANK": 0}).wait_for_output("READY")
    job.rank = site.wait_for_ranks(1)[0]["pid"]
    return job


def parked_in(site, function, *flags):
    def there(answer):
        return any(function in name for group in answer["groups"] for name in functions(group))

    return site.ask_until(there, "request", "stacks", *flags)["groups"][0]


def in_order(group, *patterns):
    listing = "\n".join(functions(group))
    assert re.search(r"$(\n.*)*?\n".join(patterns), listing, re.MULTILINE), listing


def whole(group):
    return not any("not read" in name for name in functions(group))


def test_python_and_native_frames_interleave_and_threads_have_names(site, python):
    start(site, python, "train.py", script=THROUGH_C)
    group = parked_in(site, "pause", "--native", "--all-threads")
    in_order(
        group,
        "^pause",
        "ffi_call",
        "block",
        "compare",
        "qsort(_r)?",
        "ffi_call",
        "sort",
        "<module>",
    )
    assert whole(group)
    assert "_PyEval_EvalFrameDefault" not in functions(group)
    threads = {thread["thread"]: thread for thread in group["threads"]}
    assert sorted(threads) == ["chargeur-données-训练", "with a dict"]
    for thread in threads.values():
        in_order(thread, "run", "_bootstrap")
        assert "libc.so" in thread["frames"][0]["module"]
        assert (thread["states"][0]["state"], thread["holding_gil"]) == ("sleeping", [])
    free_threaded = subprocess.check_output([python, "-VV"], text=True).count("free-threading")
    assert group["holding_gil"] == ([] if free_threaded else [0])


AWKWARD = {
    "deep": """
def down(n):
    return list(map(down, [n - 1])) if n % 50 == 1 else down(n - 1) if n else parked()
sys.setrecursionlimit(10000)
down(4999)
""",
    "collecting": """
class Cycle:
    def __del__(self):
        parked()
cycle = Cycle()
cycle.itself = cycle
del cycle
gc.collect()
""",
    "finalizing": """
class Last:
    def __del__(self, parked=parked, finalizing=sys.is_finalizing):
        assert finalizing()
        parked()
last = Last()
""",
}
AWKWARD_START = """
import gc, os, sys
def parked(write=os.write, read=os.read):
    write(1, b"READY")
    read(0, 1)
"""


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14t"])
@pytest.mark.parametrize("state", AWKWARD)
def test_stacks_are_right_in_awkward_states_running_or_stopped(site, version, state):
    job = start(site, python_of(version), "train.py", script=AWKWARD_START + AWKWARD[state])
    expected = {
        "deep": ["parked", *["down"] * 5000, "<module>"],
        "collecting": ["parked", "__del__", "<module>"],
        "finalizing": ["parked", "__del__"],
    }[state]
    for its_state in ("sleeping", "stopped"):
        group = site.ask_until(
            lambda answer, wanted=its_state: answer["groups"][0]["states"][0]["state"] == wanted,
            *("request", "stacks", "--native"),
        )["groups"][0]
        assert [f["function"] for f in group["frames"] if "module" not in f] == expected
        assert whole(group)
        os.kill(job.rank, signal.SIGSTOP)
    assert len(site.collector("request", "stacks").stdout.splitlines()) < 20


def test_a_process_whose_interpreter_is_gone_has_native_frames(site):
    script = "import ctypes; libc = ctypes.CDLL(None); libc.on_exit(libc.pause, 0); print('READY')"
    start(site, sys.executable, "-c", script)
    group = parked_in(site, "pause")
    in_order(group, "pause", "exit")
    assert "shut down" in group["note"]


def test_an_unknown_python_gets_a_message_and_native_frames(site):
    start(site, python_of("3.9"), "-c", PARKED)
    group = parked_in(site, "_PyEval_EvalFrameDefault")
    assert group["note"] == "it runs Python 3.9 or older, and this hangscope reads 3.10 to 3.15"
    assert all("module" in frame for frame in group["frames"])


@pytest.mark.parametrize("build", ["", "_with_frame_pointers"])
@pytest.mark.parametrize("how", ["epoll_wait", "own_frame", "spin", "handler"])
def test_a_rank_without_python_is_unwound_to_its_start(site, build, how):
    job = start(site, f"{NATIVE_RANK}{build}", how)
    group = parked_in(site, "OnSignal" if how == "handler" else "trainer::Wait", "--native")
    in_order(group, r"trainer::Wait\(.*", r"void trainer::Train<7>\(.*", "main", "_start")
    assert (whole(group), job.popen.poll()) == (True, None)
    assert "trainer::Wait [native_rank" in site.collector("request", "stacks", "--native").stdout


def test_a_running_thread_is_paused_only_on_request(site):
    start(site, NATIVE_RANK, "spin")
    assert parked_in(site, "ask with --native")["states"][0]["state"] == "running"


def test_a_stripped_and_deleted_program_gives_modules_and_offsets(site):
    program = site.folder / "stripped rank"
    subprocess.run(["strip", "-o", program, NATIVE_RANK], check=True)
    start(site, program, "poll")
    program.unlink()
    frames = parked_in(site, "poll")["frames"]
    offsets = [frame["function"] for frame in frames if frame["module"] == str(program)]
    names = subprocess.check_output(["addr2line", "-fCe", NATIVE_RANK, *offsets], text=True)
    assert re.search(r"(?s)trainer::Train<7>.*\nmain\n.*_start", names)


def test_a_rank_in_namespaces_of_its_own_is_read_through_its_own_files(site):
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this host allows no user namespaces")
    (site.folder / "image").mkdir()
    shutil.copy("/bin/true", site.folder / "image/rank")  # What we must not take for it.
    inside = (
        f"mount -t tmpfs none image && cp {NATIVE_RANK} image/rank && RANK=0 exec image/rank mutex"
    )
    site.launch(*unshare, "sh", "-c", inside).wait_for_output("READY")
    group = site.ask_until(
        lambda a: a["groups"] and a["groups"][0]["threads"], "request", "stacks"
    )["groups"][0]
    in_order(group, r"trainer::Wait\(.*", "main")
    assert group["threads"][0]["thread"] == "holder"


def test_a_mutex_leads_to_its_owner_and_an_inlined_call_to_its_line(site):
    start(site, NATIVE_RANK, "mutex")
    group = site.ask_until(lambda a: a["groups"][0]["threads"], "request", "stacks")["groups"][0]
    assert group["states"][0]["target"] == "a mutex that thread holder holds"
    (holder,) = group["threads"]
    assert ("trainer::HoldLock()" in functions(holder), holder["holding_lock"]) == (True, [0])
    frame = next(
        frame for frame in group["frames"] if frame["function"].startswith("trainer::Wait")
    )
    source = Path(__file__).with_name("native_rank.cc").read_text().splitlines()
    assert "The line that tests look for" in source[frame["line"] - 1]


def wait_for_state(site, text):
    site.ask_until(
        lambda _: text in site.collector("request", "stacks").stdout, "request", "stacks"
    )


def test_disk_wait_is_named_and_such_a_thread_is_still_unwound(site):
    start(site, NATIVE_RANK, "disk")
    wait_for_state(site, "= in disk wait in clone")
    in_order(parked_in(site, "syscall", "--native"), r"trainer::Wait\(.*", "main")


def test_the_state_names_the_file_or_the_peer(site):
    os.mkfifo(site.folder / "shard-0042.tar")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"""
import socket
print("READY", flush=True)
open("shard-0042.tar").read()
socket.create_connection(("127.0.0.1", {port}), timeout=600).recv(1)
"""
        start(site, sys.executable, "train.py", script=script)
        wait_for_state(site, "sleeping, opening shard-0042.tar")
        with (site.folder / "shard-0042.tar").open("w"):
            wait_for_state(site, f"sleeping, reading {site.folder}/shard-0042.tar")
        wait_for_state(site, f"sleeping, waiting for 127.0.0.1:{port}")


def test_usage_counts_from_the_previous_look(site):
    script = """
import sys
ballast = b"x" * 200_000_000
print("READY", flush=True)
sys.stdin.readline()
open("/dev/null", "wb").write(ballast)
print("WRITTEN", flush=True)
sys.stdin.read()
"""
    job = start(site, sys.executable, "train.py", script=script)

    def usage():
        return site.ask("request", "stacks")["groups"][0]["usage"]

    assert 200e6 < usage()["memory_bytes"][0] < 300e6
    job.popen.stdin.write(b"\n")
    job.popen.stdin.flush()
    job.wait_for_output("WRITTEN")
    assert 200e6 < usage()["io_bytes"][0] < 201e6
    assert usage()["io_bytes"] == [0, 0]


def test_folded_stacks_have_a_line_each_and_names_stay_text(site):
    script = """
import subprocess, threading
threading.Thread(target=threading.Event().wait, name="a;b\\n\\x1b[2J", daemon=True).start()
subprocess.Popen(["sleep", "600"])
"""
    start(site, sys.executable, "train.py", script=script + PARKED)
    wait_for_state(site, "+ helper sleep")
    lines = site.collector(
        "request", "stacks", "--all-threads", "--format", "folded"
    ).stdout.splitlines()
    assert re.fullmatch(r"<module> \(.*train.py:\d+\);parked \(.*\) 1", lines[0])
    assert [line.split(";")[0] for line in lines[1:]] == [r"thread a,b\x0a\x1b[2J", "helper sleep"]
    assert "\x1b" not in site.collector("request", "stacks", "--all-threads").stdout
