"""`collector analyze` on console logs."""

import gzip
import re

import pytest
from collector.dump_folders import save
from collector.made_up_logs import (
    GLOO_TIMEOUT,
    LOST,
    PROGRESS,
    around_signal,
    chained,
    checkpoint,
    cuda,
    dies,
    grouped,
    idle,
    labelled,
    port,
    spawned,
    timeout,
    torchrun,
    traceback,
)
from harness import one_line

CANCELLED = (
    "slurmstepd: error: *** JOB 7 ON node-a CANCELLED AT 2027-01-04T09:15:02 DUE TO {} ***\n"
)
FAILED = torchrun({1: -15}).splitlines()[1] + "\n"
RAISED = (
    dies(0, LOST)
    + dies(2, "KeyError: 'label'", "collate")
    + dies(1, LOST)
    + torchrun({0: 1, 1: 1, 2: 1, 3: -15})
)
ECC = "uncorrectable ECC error encountered"
FLAP = port(1, "node-b", "Got async event : port error")
REMOTE = "0: [Rank 0] NCCL watchdog thread terminated with exception: NCCL error: remote\n"

# Each with its culprits, suspects, domain, action and some of its words.
CASES = {
    "a victim is the root cause": (RAISED, [2], [], "code", "fix", "KeyError: 'label'"),
    "two errors in no known order": (
        dies(1, "KeyError: 1") + dies(3, "OSError: 2"),
        [],
        [1, 3],
        "code",
        "fix",
        "",
    ),
    "killed": (dies(0, LOST) + torchrun({1: -9, 0: -15}), [1], [], "unknown", "restart", "SIGKILL"),
    "killed by torchrun": (
        dies(0, "KeyError: 1") + torchrun({0: 1, 1: -15}).replace("-15 (pid", "-9 (pid"),
        [0],
        [],
        "code",
        "fix",
        "KeyError",
    ),
    "left": (
        dies(0, LOST) + dies(2, LOST) + torchrun({0: 1, 2: 1, 3: -15}),
        [],
        [1],
        "unknown",
        "unknown",
        "status 0",
    ),
    "only victims": (
        dies(0, LOST) + dies(1, LOST),
        [],
        [],
        "unknown",
        "unknown",
        "nothing shows which",
    ),
    "gloo's timeout": (
        "".join(dies(rank, GLOO_TIMEOUT) for rank in (0, 1, 3)),
        [],
        [2],
        "unknown",
        "unknown",
        "timed out",
    ),
    "one never came": (
        timeout(1, 78) + timeout(2, 78) + idle(0, 77),
        [0],
        [],
        "unknown",
        "unknown",
        "never entered ALLREDUCE #78",
    ),
    "it had timed out in an earlier attempt too": (
        timeout(2, 5) + 2 * FAILED + (timeout(1, 78) + timeout(2, 78) + idle(0, 77)),
        [0],
        [],
        "unknown",
        "unknown",
        "ranks 1-2",
    ),
    "it timed out again soon after a restart": (
        (timeout(0, 5) + timeout(2, 5) + idle(1, 4) + FAILED)
        + (timeout(1, 78) + timeout(2, 78) + idle(0, 77) + FAILED),
        [0],
        [],
        "unknown",
        "unknown",
        "never entered ALLREDUCE #78",
    ),
    **{
        f"a timeout {name}": (
            labelled("[rank0]: ", text) + torchrun({0: 1, 1: -15}),
            [],
            [1],
            "unknown",
            "unknown",
            "",
        )
        for name, text in {
            "of one wait": traceback("RuntimeError: Operation timed out!"),
            "within a chain": chained("StopIteration", GLOO_TIMEOUT, "ValueError: step 5"),
            "within a group": grouped(GLOO_TIMEOUT),
        }.items()
    },
    "an exception group": (
        labelled("[rank1]: ", grouped("KeyError: 'label'")),
        [1],
        [],
        "code",
        "fix",
        "train (",
    ),
    "an exception with a plain name": (dies(1, "Diverged: nan"), [1], [], "code", "fix", "nan"),
    "a handler of SIGTERM raises": (
        around_signal("", dies(0, "Preempted: asked to stop")),
        [],
        [1],
        "unknown",
        "unknown",
        "status 1",
    ),
    "it had raised before the signal": (
        around_signal(dies(0, "KeyError: 'label'"), ""),
        [0],
        [],
        "code",
        "fix",
        "KeyError",
    ),
    "a second run in the same file": (
        dies(0, "KeyError: 1")
        + torchrun({0: 1, 1: -15})
        + torchrun({1: -9, 0: -15}).replace(" 10", " 20").replace(" 77 ", " 78 "),
        [1],
        [],
        "unknown",
        "restart",
        "SIGKILL",
    ),
    "one is silent": (
        timeout(0, 78) + timeout(2, 78),
        [],
        [1],
        "unknown",
        "unknown",
        "ALLREDUCE #78",
    ),
    "two say that they are idle": (
        timeout(0, 78) + timeout(3, 78) + idle(1, 77) + idle(2, 77),
        [],
        [1, 2],
        "unknown",
        "unknown",
        "",
    ),
    "most are silent": (
        timeout(0, 78) + timeout(63, 78),
        [],
        [],
        "unknown",
        "unknown",
        "cannot see whom",
    ),
    "all came": (timeout(0, 78) + timeout(1, 78), [], [], "unknown", "unknown", "does not finish"),
    "another call": (
        timeout(0, 78) + timeout(1, 78, operation="BROADCAST") + timeout(2, 78),
        [],
        [1],
        "unknown",
        "unknown",
        "",
    ),
    "ranks within a group": (
        "".join(timeout(rank, 9, rank // 2, "4(dp)") for rank in (1, 5, 7))
        + "".join(timeout(rank, 78) for rank in (0, 2, 3, 4, 6)),
        [],
        [3],
        "unknown",
        "unknown",
        "#9 of group 4(dp)",
    ),
    "memory of a GPU": (dies(0, LOST) + cuda(5, ECC), [5], [], "hardware", "replace_host", ECC),
    "an illegal address": (
        cuda(5, "an illegal memory access was encountered"),
        [5],
        [],
        "unknown",
        "restart",
        "",
    ),
    "nccl2's error": (
        "[rank3]:[E] [TC][rank=3][name=0] CUDA error during start event query: "
        f"CUDA error: {ECC}\n",
        [3],
        [],
        "hardware",
        "replace_host",
        ECC,
    ),
    "nccl2's timeout": (
        "".join(
            f"[rank{one}]:[E] [TC][rank=0] Operation timed out after 6641 ms\n" for one in (0, 2)
        ),
        [],
        [1],
        "unknown",
        "unknown",
        "timed out",
    ),
    "an abort without a word": (
        torchrun({1: -6, 0: -15}),
        [],
        [1],
        "unknown",
        "restart",
        "SIGABRT",
    ),
    "an old traceback": (
        labelled("0: ", traceback("ImportError: apex"))
        + PROGRESS * 20
        + "srun: error: b: task 2: Segmentation fault\n",
        [2],
        [],
        "unknown",
        "restart",
        "SIGSEGV",
    ),
    "a requeue": (
        CANCELLED.format("PREEMPTION") + PROGRESS * 20 + cuda(1, ECC),
        [1],
        [],
        "hardware",
        "replace_host",
        ECC,
    ),
    "every host": (
        "".join(cuda(rank, "system not yet initialized") for rank in range(3)),
        [0, 1, 2],
        [],
        "unknown",
        "unknown",
        "",
    ),
    "a service": (
        dies(1, "requests.exceptions.ConnectTimeout: store"),
        [1],
        [],
        "network",
        "restart",
        "",
    ),
    "a rank's command": (
        dies(1, "subprocess.CalledProcessError: ffmpeg"),
        [1],
        [],
        "code",
        "fix",
        "ffmpeg",
    ),
    "NCCL's last warning": (
        dies(0, LOST)
        + dies(1, "a.DistBackendError: NCCL error\nLast error:\nCuda failure 2 'out of memory'"),
        [1],
        [],
        "resources",
        "fix",
        "out of memory",
    ),
    "a warning in between": (
        traceback("Warning: NaN found\nKeyError: 1"),
        [],
        [],
        "code",
        "fix",
        "raised KeyError",
    ),
    "DeepSpeed": (
        "[ERROR] ['python'] exits with return code = -9\n",
        [],
        [],
        "unknown",
        "restart",
        "SIGKILL",
    ),
    "Ray's actor": (
        traceback("ray.exceptions.ActorDiedError: died\n\tclass_name: Critic\n\tpid: 695"),
        [],
        [],
        "unknown",
        "restart",
        "Ray's Critic (pid 695)",
    ),
    "Ray Train's workers": (
        "[Rank 0,2,10 Error Snippet]:\n" + traceback("KeyError: 'label'"),
        [0, 2, 10],
        [],
        "code",
        "fix",
        "KeyError",
    ),
    "Hydra": (
        traceback("KeyError: 1", top="main") + torchrun({1: 1, 0: -15}),
        [],
        [1],
        "code",
        "fix",
        "KeyError",
    ),
    "a shortened traceback": (
        labelled("[rank1]: ", traceback("KeyError: 1", top="main")),
        [1],
        [],
        "code",
        "fix",
        "",
    ),
    "mp.spawn": (spawned(2, "KeyError: 'label'"), [2], [], "code", "fix", "collate"),
    "mp.spawn shows a victim": (
        spawned(2, LOST),
        [],
        [],
        "unknown",
        "unknown",
        "nothing shows which",
    ),
    "mp.spawn on one host of two": (
        labelled("1: ", spawned(2, "KeyError: 'label'")),
        [],
        [],
        "code",
        "fix",
        "KeyError",
    ),
    "before the first group": (
        traceback("UnicodeDecodeError: bad") + torchrun({1: 1, 0: -15}),
        [],
        [1],
        "data",
        "fix",
        "Unicode",
    ),
    "a local rank's label": (
        labelled("[default1]:", traceback("KeyError: 1")) + torchrun({1: 1, 0: -15}, 8),
        [9],
        [],
        "code",
        "fix",
        "",
    ),
    "a checkpoint": (
        "".join(checkpoint(rank, 1) for rank in range(3)),
        [1],
        [],
        "resources",
        "fix",
        "No space",
    ),
    "a subgroup's checkpoint": (
        "".join(checkpoint(rank, 1) for rank in (4, 5, 6)),
        [],
        [4, 5, 6],
        "resources",
        "fix",
        "No space",
    ),
    "preempted": (
        dies(1, "RuntimeError: DataLoader worker (pid 9) is killed by signal: Terminated.")
        + CANCELLED.format("PREEMPTION"),
        [],
        [],
        "scheduler",
        "restart",
        "PREEMPTION",
    ),
    "failed long before the limit": (
        dies(1, "KeyError: 1") + PROGRESS + CANCELLED.format("TIME LIMIT"),
        [1],
        [],
        "code",
        "fix",
        "",
    ),
    "a port": (
        FLAP + port(1, "node-b", "Got completion from peer 10.0.0.1<9> with error 12,") + REMOTE,
        [1],
        [],
        "network",
        "replace_host",
        "node-b",
    ),
    "a node": (
        "srun: error: Node failure on node-c\n" + CANCELLED.format("NODE FAILURE"),
        [],
        [],
        "hardware",
        "replace_host",
        "node-c",
    ),
    "a restart": (
        dies(1, "OSError: 1") + torchrun({1: 1}).partition("\n")[0] + "\n" + PROGRESS + RAISED,
        [2],
        [],
        "code",
        "fix",
        "label",
    ),
}


def analyze(site, content, name="job.log", status=1):
    (site.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return site.ask("analyze", name, status=status)


@pytest.mark.parametrize("name", CASES)
def test_a_log_gets_what_it_can_support(site, name):
    log, culprits, suspects, domain, action, words = CASES[name]
    verdict = analyze(site, PROGRESS + log)
    (finding,) = verdict["findings"]
    assert (verdict["state"], finding["culprits"], finding["suspects"]) == (
        "failed",
        culprits,
        suspects,
    )
    assert (finding["domain"], finding["action"]) == (domain, action)
    assert words in site.collector("analyze", "job.log").stdout
    lines = (PROGRESS + log).splitlines()
    assert finding["quotes"]
    assert all(quote["text"] in lines[quote["line"] - 1] for quote in finding["quotes"])


def interleaved(log):
    ranks = [re.findall(rf"^\[rank{rank}\].*\n", log, re.MULTILINE) for rank in range(3)]
    return "".join(map("".join, zip(*ranks, strict=True)))


SAVED = {
    "colours": lambda log: labelled("\x1b[1;31m", log).replace("Error", "\x1b[35mError\x1b[0m"),
    "progress bars": lambda log: log.replace(
        "[rank2]: Trace", " 10%|#  |\r 20%|## |[rank2]: Trace"
    ),
    "CRLF": lambda log: log.replace("\n", "\r\n"),
    "timestamps": lambda log: labelled("2027-01-04T09:15:02.123456789Z ", log),
    "bracketed times": lambda log: labelled("[2027-01-04 09:15:02] ", log),
    "syslog's times": lambda log: labelled("Jan  4 09:15:02 ", log),
    "srun --label": lambda log: labelled(" 0: ", log),
    "kubectl": lambda log: labelled("[pod/train-0/main] ", log),
    "gzip": lambda log: gzip.compress(log.encode()),
    "UTF-16": lambda log: log.encode("utf-16"),
    "cut off": lambda log: log[:-30],
    "gzip cut off": lambda log: gzip.compress((log + PROGRESS).encode())[:-20],
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", ["a victim is the root cause", "killed", "a local rank's label"])
def test_how_a_log_was_saved_changes_nothing(site, name, how):
    log = CASES[name][0]
    (clean,), (saved,) = (analyze(site, one)["findings"] for one in (log, SAVED[how](log)))
    assert (saved["summary"], saved["where"]) == (clean["summary"], clean["where"])


@pytest.mark.parametrize("name", ["a victim is the root cause", "only victims", "left"])
def test_a_lost_connection_is_told_once(site, name):
    analyze(site, CASES[name][0])
    assert site.collector("analyze", "job.log").stdout.count("Connection closed by peer") == 1


@pytest.mark.parametrize(
    ("log", "advice"), [(RAISED, "its traceback"), (CASES["killed"][0], "the end of its log")]
)
def test_the_advice_is_to_read_a_traceback_where_there_is_one(site, log, advice):
    assert analyze(site, log)["findings"][0]["next_step"] == f"Read {advice}."


def test_an_error_that_asks_gets_no_full_stop(site):
    assert analyze(site, dies(1, "ValueError: is it mounted?"))["summary"].endswith("mounted?")


def test_tracebacks_are_told_apart_line_by_line(site):
    (finding,) = analyze(site, interleaved(RAISED))["findings"]
    assert (finding["culprits"], finding["followers"]) == ([2], [0, 1])
    assert finding["traceback"] == traceback("KeyError: 'label'", "collate")


@pytest.mark.parametrize(
    "noise",
    [
        "",
        "retrying\n" + traceback("ConnectionResetError: reset", "read", "fetch"),
        "eval job 3 terminated with exception: timeout; retrying\n",
        labelled("[rank1]: ", traceback("OSError: reset", "read", "fetch")) + PROGRESS * 20,
        dies(1, "OSError: 1") + torchrun({1: 1}).partition("\n")[0] + "\n" + PROGRESS * 20,
        "Exception ignored in: <function close>\n" + traceback("OSError: closed"),
        FLAP + port(1, "node-b", "Got completion from peer 10.0.0.1<9> with error 12,"),
        "[rank3]:[W104 09:15:02.1 TCPStore.cpp:125] recvValue failed\nframe #0: c10::Error\n",
    ],
)
def test_what_healthy_jobs_print_is_no_failure(site, noise):
    verdict = analyze(site, PROGRESS + noise + PROGRESS, status=3)
    assert (verdict["state"], verdict["findings"]) == ("unknown", [])


@pytest.mark.parametrize(
    ("log", "state", "kind"),
    [
        (PROGRESS, "hung", "absent"),
        (timeout(0, 6), "failed", "absent"),
        (RAISED, "failed", "exited"),
    ],
)
def test_a_log_and_dumps_are_judged_together(site, log, state, kind):
    save(site)
    (site.folder / "dumps/job.log").write_text(log)
    verdict = site.ask("analyze", "dumps", status=1)
    (finding,) = verdict["findings"]
    assert (verdict["state"], finding["kind"], finding["culprits"]) == (state, kind, [2])


def test_standard_input_is_read(site):
    assert "Rank 2" in site.collector("analyze", "-", input=RAISED).stdout


def test_only_the_latest_run_in_a_folder_is_judged(site):
    (site.folder / "slurm-9.out").write_text(dies(2, "OSError: old"))
    (site.folder / "slurm-10.out").write_text(RAISED)
    result = site.collector("analyze", ".")
    assert ("KeyError" in result.stdout, "set aside 1 log" in result.stderr) == (True, True)
    (site.folder / "other.log").write_text(dies(2, "OSError: old"))
    assert "different runs" in one_line(site.collector("analyze", "other.log", "slurm-10.out"))


def test_each_launchers_folder_has_its_own_attempts_and_run(site):
    def write(path, text):
        (site.folder / path).parent.mkdir(parents=True)
        (site.folder / path).write_text(text)

    write("none_aaaaaaaa/attempt_1/0/stderr.log", dies(0, LOST))
    write("none_bbbb_bbb/attempt_0/0/stderr.log", dies(1, "KeyError: 1"))
    result = site.collector("analyze", ".")
    assert ("KeyError" in result.stdout, "nodes of one run" in result.stderr) == (True, True)
    write("job7_cccccccc/attempt_0/0/stderr.log", "")
    assert "different runs" in one_line(site.collector("analyze", "."))


@pytest.mark.parametrize("run_id", ["none", "job7"])
def test_launchers_with_the_same_ranks_are_of_different_runs(site, run_id):
    for rank, letters in enumerate(["aaaaaaaa", "bbbbbbbb"]):
        folder = site.folder / f"{run_id}_{letters}/attempt_0/{rank}"
        folder.mkdir(parents=True)
        (folder / "stderr.log").write_text(dies(rank, f"KeyError: {rank}"))
    assert "different runs" in one_line(site.collector("analyze", "."))


@pytest.mark.parametrize(
    ("path", "culprits", "suspects"),
    [
        ("attempt_0/1/stderr.log", [1], []),
        ("attempt_0/0.log", [], [1]),
        ("attempt_0/2027-01-04/stderr.log", [], [1]),
    ],
)
def test_only_torchruns_folders_give_a_local_rank(site, path, culprits, suspects):
    (site.folder / path).parent.mkdir(parents=True)
    (finding,) = analyze(site, CASES["before the first group"][0], path)["findings"]
    assert (finding["culprits"], finding["suspects"]) == (culprits, suspects)


@pytest.mark.parametrize("user", ["me:hunter2secret", "me:a/hunter2", "me:a@hunter2", "hunter2"])
def test_a_secret_is_masked_and_a_control_code_is_text(site, user):
    analyze(site, dies(1, f"ValueError: https://{user}@host/x?sig=abc123 \x07"))
    report = site.collector("analyze", "job.log").stdout
    assert "ValueError" in report
    assert not re.search("hunter2|abc123|\x07", report)
