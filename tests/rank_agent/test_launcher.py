"""The job must not be able to tell that it runs under the launcher."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, ROOT, children, is_running, one_line, process_stat, wait_for

# Reports each delivery. Signals are queued in the kernel, not in Python, which would merge them.
SIGNAL_LOGGER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("READY", os.getpid(), flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGRTMAX:
    print("GOT", int(got), flush=True)
"""


def deliveries(text):
    return [int(number) for number in re.findall(r"GOT (\d+)", text)]


def test_input_output_and_arguments_pass_through(site):
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'
    result = site.run("hangscope", "--", "sh", "-c", script, "sh", "--", "a b", "", input="in")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in[--][a b][]", "oops\n")


@pytest.mark.parametrize("death", [signal.SIGSEGV, signal.SIGTERM, signal.SIGKILL])
def test_it_dies_as_the_job_died(site, death):
    result = site.run("hangscope", "--", "sh", "-c", f"ulimit -c 0; kill -{int(death)} $$")
    assert result.returncode == -death


def test_a_missing_command_exits_as_in_a_shell(site):
    result = site.run("hangscope", "--", "no-such-program")
    assert result.returncode == 127
    assert "cannot run 'no-such-program'" in result.stderr
    assert "after --" in one_line(site.run("hangscope", "torchrun", "train.py"))


def test_the_job_inherits_what_it_would_have(site):
    report = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; umask; "
    report += "cat /proc/self/oom_score_adj; cut -d' ' -f5,6 /proc/self/stat"

    def odd_parent():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.close(0)

    with open(os.devnull) as extra:
        options = {"preexec_fn": odd_parent, "pass_fds": [extra.fileno()]}
        plain = site.run("/bin/bash", "-c", report, **options)
        launched = site.run("hangscope", "--", "bash", "-c", report, **options)
    assert launched.stdout == plain.stdout
    assert "SigIgn" in plain.stdout


def test_the_exit_status_survives_an_ignored_sigchld(site):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert site.run("hangscope", "--", "sh", "-c", "exit 5", preexec_fn=ignore).returncode == 5


def test_a_reader_sees_the_job_close_its_output(site):
    job = site.launch("sh", "-c", "echo bye; exec >&-; cat >/dev/null", stdout=subprocess.PIPE)
    assert job.popen.stdout.read() == b"bye\n"
    assert job.finish() == 0


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN])
@pytest.mark.parametrize("to", ["launcher", "group", "every process"])
def test_a_signal_arrives_exactly_once(site, to, sent):
    job = site.launch(sys.executable, "-c", SIGNAL_LOGGER).wait_for_output("READY")
    helpers = [job.child(name) for name in ("decoy", "broker", "hangscope-agent")]
    if to == "group":
        os.killpg(job.pid, sent)
    else:
        for pid in [job.pid] if to == "launcher" else [*children(job.pid), job.pid]:
            os.kill(pid, sent)
    job.wait_for_output("GOT")
    assert all(map(is_running, helpers))
    os.kill(job.pid, signal.SIGRTMAX)  # It follows any double through the launcher.
    assert job.finish() == 0
    assert deliveries(job.output) == [sent]


class Terminal:
    def __init__(self, site, *command):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.execve(command[0], command, site.env)
        self.screen = ""

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def wait_for(self, pattern):
        def shown():
            if select.select([self.fd], [], [], 0)[0]:
                self.screen += os.read(self.fd, 4096).decode()
            return re.search(pattern, self.screen)

        return wait_for(shown, pattern)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
        os.waitpid(self.pid, 0)


def test_a_shell_can_interrupt_suspend_and_resume_the_job(site):
    (site.folder / "logger.py").write_text(SIGNAL_LOGGER)
    with Terminal(site, "/bin/bash", "--norc", "-i") as terminal:
        terminal.type(f"{BIN}/hangscope -- {sys.executable} {site.folder}/logger.py\n")
        job = int(terminal.wait_for(r"READY (\d+)\s")[1])
        launcher = process_stat(job)[2]
        terminal.type("\x03")
        terminal.wait_for("GOT 2")
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        assert process_stat(job)[1] == "T"
        terminal.type("fg; echo status=$?\n")
        wait_for(lambda: process_stat(job)[1] != "T", "the job to resume")
        os.kill(launcher, signal.SIGRTMAX)
        terminal.wait_for("status=0")
        assert deliveries(terminal.screen) == [signal.SIGINT]


def test_the_job_owns_the_terminal(site):
    script = "test -t 0 && test -t 1 && read line </dev/tty && echo read:$line; cat"
    with Terminal(site, BIN / "hangscope", "--", "sh", "-c", script) as terminal:
        terminal.type("hello\n")
        assert terminal.wait_for("read:hello")


def test_a_command_that_makes_its_own_group_keeps_the_terminal(site):
    with Terminal(site, "/bin/bash", "--norc", "-i") as terminal:
        script = "echo READY$$; read line; echo read:$line; read line"
        terminal.type(f"{BIN}/hangscope -- timeout 600 sh -c '{script}'\n")
        reader = terminal.wait_for(r"READY(\d+)\s")[1]
        terminal.type("hello\n")
        terminal.wait_for("read:hello")
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        # Until it has stopped too, it would take what is typed.
        wait_for(lambda: process_stat(reader)[1] == "T", "the reader to stop")
        terminal.type("fg; echo status=$?\n")
        terminal.wait_for(r"(?s)Stopped.*fg;.*timeout 600")
        terminal.type("bye\n")
        assert terminal.wait_for("status=0")


def test_another_import_hook_that_searches_again_does_not_loop(site):
    (site.folder / "torch/distributed").mkdir(parents=True)
    (site.folder / "torch/distributed/distributed_c10d.py").write_text("print('imported')")
    code = """
import sys
class Finder:
    def find_spec(self, *args):
        specs = (other.find_spec(*args) for other in sys.meta_path if other is not self)
        return next(filter(None, specs), None)
sys.meta_path.insert(0, Finder())
import torch.distributed.distributed_c10d
"""
    result = site.run("hangscope", "--", sys.executable, "-c", code)
    assert (result.stdout, result.stderr) == ("imported\n", "")


def test_a_job_stopped_and_continued_directly_still_ends_the_launcher(site):
    job = site.parked_rank()
    (rank,) = site.wait_for_ranks(1)
    os.kill(rank["pid"], signal.SIGSTOP)
    site.ask_until(lambda status: status["ranks"][0]["state"] == "stopped", "status")
    os.kill(rank["pid"], signal.SIGCONT)
    assert job.finish() == 0


@pytest.mark.parametrize("ending", ["job ends", "launcher is killed"])
def test_nothing_is_left_behind(site, ending):
    job = site.parked_rank()
    site.wait_for_ranks(1)
    started = children(job.pid)
    for name in ("broker", "hangscope-agent"):
        assert Path(f"/proc/{job.child(name)}/oom_score_adj").read_text() == "1000\n"
    job.finish() if ending == "job ends" else job.popen.kill()
    wait_for(lambda: not any(map(is_running, started)), f"{started} to leave")
    assert "no job of yours" in one_line(site.collector("status"))


@pytest.mark.parametrize("value", ["", "0", "false", "False", "no", "OFF"])
def test_disable_may_be_switched_off_in_any_usual_way(site, value):
    result = site.run("hangscope", "--", "env", env={"HANGSCOPE_DISABLE": value})
    assert ("HANGSCOPE_AGENT_SOCKET=" in result.stdout, result.stderr) == (True, "")


def test_an_unclear_disable_is_obeyed_aloud(site):
    result = site.run("hangscope", "--", "env", env={"HANGSCOPE_DISABLE": "later"})
    assert "HANGSCOPE_AGENT_SOCKET=" not in result.stdout
    assert "nothing watches this job" in result.stderr


@pytest.mark.parametrize("value", ["false", "No", "OFF"])
def test_the_page_may_be_switched_off_in_any_usual_way(site, value):
    code = "echo $HANGSCOPE_LAUNCHER_HTTP"
    result = site.run("hangscope", "--", "sh", "-c", code, env={"HANGSCOPE_HTTP": value})
    assert (result.stdout, result.stderr) == ("off\n", "")


@pytest.mark.parametrize("value", [1, "True"])
def test_disable_makes_it_a_plain_exec(site, value):
    job = site.launch("sh", "-c", "echo $$ $PYTHONPATH", env={"HANGSCOPE_DISABLE": value})
    assert job.finish() == 0
    assert job.output == f"{job.pid} {site.env['PYTHONPATH']}\n"


def test_a_bad_address_costs_one_warning(site):
    result = site.run("hangscope", "--broker", "nonsense", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    (line,) = result.stderr.splitlines()
    assert "without hangscope" in line


def test_python_starts_as_it_would_have(site):
    own = site.folder / "own"
    own.mkdir()
    (own / "sitecustomize.py").write_text("print('own hook')\n")
    code = """
import os, sys, sitecustomize
print(sys.path, sitecustomize.__file__, len(os.listdir("/proc/self/task")), "torch" in sys.modules)
print("libhangscope" in open("/proc/self/maps").read())
"""
    plain = site.run(sys.executable, "-c", code, env={"PYTHONPATH": own})
    launched = site.run("hangscope", "--", sys.executable, "-c", code, env={"PYTHONPATH": own})
    assert (launched.stdout, launched.stderr) == (plain.stdout, "")
    assert "own hook" in plain.stdout


@pytest.mark.parametrize(
    ("given", "seen"),
    [({}, "2000"), ({"TORCH_FR_BUFFER_SIZE": 5}, "5"), ({"TORCH_NCCL_TRACE_BUFFER_SIZE": 5}, "")],
)
def test_the_recorder_is_switched_on_unless_the_user_has_chosen(site, given, seen):
    result = site.run("hangscope", "--", "sh", "-c", "echo $TORCH_FR_BUFFER_SIZE", env=given)
    assert result.stdout.strip() == seen


def test_zeromq_stays_out_of_the_launcher_and_the_probe():
    def libraries(path):
        return subprocess.check_output(["ldd", path], text=True)

    assert "libzmq" in libraries(BIN / "broker")
    assert "libzmq" not in libraries(BIN / "hangscope")
    probe = libraries(ROOT / "build/lib/libhangscope.so")
    assert not re.search("zmq|fmt|spdlog|torch|python|cuda", probe)
