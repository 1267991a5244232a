"""The checks that tools/vm-check runs, as root, in its guest. Jobs run as an ordinary user."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

USER = 1000
SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
ENVIRONMENT = {"PATH": "/opt/bin:/usr/bin:/bin", "HOME": "/tmp", "RANK": "0"}
RANK = """
import ctypes, sys, threading, time
threading.Thread(target=time.sleep, args=[1e6], name="données", daemon=True).start()
def blocked():
    ctypes.PyDLL(None).pause()
def running():
    while True: pass
print("READY", flush=True)
globals()[sys.argv[1]]()
"""

Group = dict[str, Any]


@contextlib.contextmanager
def job(*command: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        command, env=ENVIRONMENT, user=USER, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def launched(rank: str) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    # Through a shell that stays, since the launcher's own child is given the right to be read.
    return job("hangscope", "--broker", "127.0.0.1:0", "--", "sh", "-c", rank + "; true")


def ask(*command: str, user: int = USER) -> dict[str, Any]:
    result = subprocess.run([*command, "--json"], env=ENVIRONMENT, user=user, capture_output=True)
    answer: dict[str, Any] = json.loads(result.stdout or '{"groups": [], "unanswered": []}')
    return answer


def stacks_until(condition: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
    deadline = time.monotonic() + 90
    while not condition(
        answer := ask("collector", "request", "stacks", "--native", "--all-threads")
    ):
        assert time.monotonic() < deadline, answer
    return answer


def expect_stack(*functions: str) -> Group:
    """Waits for a stack that is unwound to its start, and has these functions in this order."""

    def matches(answer: dict[str, Any]) -> bool:
        names = [frame["function"] for group in answer["groups"] for frame in group["frames"]]
        rest = iter(names)
        in_order = all(
            any(wanted in name for name in rest) for wanted in (*functions, "__libc_start_main")
        )
        return in_order and not any("not read" in name for name in names)

    group: Group = stacks_until(matches)["groups"][0]
    return group


def a_sibling_is_refused() -> None:
    with job("python3", "/tmp/rank.py", "blocked") as rank:
        reason = ask("hangscope", "attach", str(rank.pid))["unanswered"][0]["reason"]
        assert "ptrace_scope is 1: run `sudo /opt/bin/hangscope attach`" in reason, reason
        (group,) = ask("hangscope", "attach", user=0)["groups"]
        assert group["frames"][0]["function"] == "blocked", group


def a_rank_with_our_hooks_is_read_without_the_launcher() -> None:
    for how, *frames in (("blocked", "pause"), ("running",)):
        with launched(f"python3 /tmp/rank.py {how}") as launcher:
            launcher.send_signal(signal.SIGSTOP)
            group = expect_stack(*frames, how, "<module>")
            assert (group["holding_gil"], group["threads"][0]["thread"]) == ([0], "données"), group


def a_rank_without_them_is_read_through_the_launcher() -> None:
    for how, *frames in (("blocked", "pause"), ("running",)):
        with launched(f"python3 -I /tmp/rank.py {how}") as launcher:
            expect_stack(*frames, how, "<module>")
            launcher.send_signal(signal.SIGSTOP)
            stacks_until(lambda answer: "may not be read" in str(answer["unanswered"]))


def so_is_a_rank_without_python() -> None:
    for how in ("epoll_wait", "poll", "sleep", "recv", "spin"):
        with launched(f"/opt/native_rank {how}") as launcher:
            for _ in range(5):
                expect_stack("trainer::Wait", "trainer::Train<7>", "main")
            assert launcher.poll() is None, f"{how} was interrupted"


def where_nobody_may_read_the_answer_is_the_state_and_the_reason() -> None:
    SCOPE.write_text("2")
    with launched("python3 /tmp/rank.py blocked"):
        reason = "'sleeping', and its memory may not be read, since kernel.yama.ptrace_scope is 2"
        stacks_until(lambda answer: reason in str(answer["unanswered"]))


def main() -> None:
    Path("/tmp/rank.py").write_text(RANK)
    SCOPE.write_text("1")
    for check in (
        a_sibling_is_refused,
        a_rank_with_our_hooks_is_read_without_the_launcher,
        a_rank_without_them_is_read_through_the_launcher,
        so_is_a_rank_without_python,
        where_nobody_may_read_the_answer_is_the_state_and_the_reason,
    ):
        check()
        print("ok:", check.__name__.replace("_", " "))
    print("All checks passed")


if __name__ == "__main__":
    main()
