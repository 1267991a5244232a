"""`collector request HANDLER`, on the job's handlers, PyTorch's and ours."""

import json
import os
import signal
import sys

import pytest
from harness import (
    TEST_PROGRAMS,
    Site,
    free_port,
    functions,
    one_line,
    reasons,
    torch_python,
)

RANK = """
import os, sys, threading, hangscope
rank = int(os.environ["RANK"])

def moody(how):
    if rank != 1:
        return "fine"
    if how == "block":
        threading.Event().wait()
    if how == "flood":
        return bytes(17 << 20)
    raise SystemExit(3) if how == "exit" else KeyError("lost")

hangscope.register_handler("moody", moody)
hangscope.register_handler("echo", lambda **arguments: arguments)
hangscope.register_handler("odd", lambda: {"odd": rank == 2})
hangscope.register_handler("raw", lambda: b"one\\x1b[2J\\xff\\ntwo")
hangscope.register_handler("deep", lambda: 100_000 * "[" + 100_000 * "]")
hangscope.register_handler("status", lambda: "replaced")
hangscope.register_handler("status", lambda: None)
hangscope.register_handler("gone", print)
hangscope.register_handler("gone", None)
if rank == 0:
    hangscope.register_handler("first", lambda: 1)
print("READY", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("plain")) as site:
        broker = f"127.0.0.1:{free_port()}"
        jobs = [site.parked_rank(rank, 3, broker, RANK) for rank in range(3)]
        site.wait_for_ranks(3)
        yield site
        assert [(job.finish(), job.output) for job in jobs] == 3 * [(0, "READY\n")]


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("trainer")) as site:
        site.job = site.torchrun("with_handlers.py", ranks=2).wait_for_output("READY", 2)
        yield site


def texts(answer):
    return [(group["ranks"], group["text"]) for group in answer["groups"]]


def handlers_of(site):
    return {item.pop("name"): item for item in site.ask("status")["handlers"]}


def needs(site, name):
    if name not in handlers_of(site):
        pytest.skip(f"this PyTorch has no {name}")


def test_equal_answers_are_merged_and_the_odd_one_comes_first(plain):
    groups = plain.ask("request", "odd")["groups"]
    assert [(g["ranks"], g["value"]) for g in groups] == [
        ([2], {"odd": True}),
        ([0, 1], {"odd": False}),
    ]
    text = plain.collector("request", "odd").stdout
    assert text == 'rank 2\n  {"odd": true}\n\nranks 0-1\n  {"odd": false}\n'


def test_arguments_arrive_as_they_were_typed(plain):
    (group,) = plain.ask("request", "echo", "a=b=c", "--ranks", 1, "é=$(x) y", "empty=")["groups"]
    assert (group["ranks"], group["value"]) == ([1], {"a": "b=c", "é": "$(x) y", "empty": ""})


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("throw", "its handler failed: KeyError: 'lost'"),
        ("exit", "its handler failed: SystemExit: 3"),
        ("flood", "its handler gave over 16 MiB"),
        ("block", "its handler did not answer in time"),
    ],
)
def test_a_bad_handler_costs_only_its_own_answer(plain, how, reason):
    seconds = 2 if how == "block" else 30
    answer = plain.ask("request", "moody", f"how={how}", "--timeout", seconds, status=3)
    assert (texts(answer), reasons(answer)) == ([([0, 2], "fine")], {1: reason})
    assert texts(plain.ask("request", "echo")) == [([0, 1, 2], "{}")]


def test_a_handler_that_blocks_collects_few_threads(site):
    job = site.parked_rank(1, 2, code=RANK)

    def refused(answer):
        return "earlier calls have not returned" in reasons(answer).get(1, "")

    site.ask_until(refused, "request", "moody", "how=block", "--ranks=1", "--timeout=0.5")
    assert len(os.listdir(f"/proc/{site.ask('status', status=3)['ranks'][0]['pid']}/task")) == 6
    assert job.finish() == 0


def test_an_answer_stays_text(plain):
    assert plain.collector("request", "raw").stdout == "ranks 0-2\n  one\\x1b[2J\\xff\n  two\n"
    assert "value" not in plain.ask("request", "deep")["groups"][0]


def test_status_lists_handlers_and_who_has_them(plain):
    handlers = handlers_of(plain)
    assert set(handlers) == {"moody", "echo", "odd", "raw", "deep", "status", "first"}
    assert handlers["first"] == {"source": "job", "ranks": [0]}
    assert "moody    job   0-2" in plain.collector("status").stdout
    assert texts(plain.ask("request", "status")) == [([0, 1, 2], "")]
    assert set(reasons(plain.ask("request", "first", status=3))) == {1, 2}


def test_a_stopped_rank_is_not_waited_for(plain):
    pid = plain.ask("status")["ranks"][2]["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        answer = plain.ask("request", "echo", "--timeout", 100, status=3)
        assert "stopped" in reasons(answer)[2]
        assert handlers_of(plain)["echo"]["ranks"] == [0, 1]
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (
            ["gone"],
            "no rank has a handler 'gone': ask for one of stacks, nccl-trace, profile, ping, deep",
        ),
        ([":ranges"], "no rank has a handler"),
        (["tcpstore"], "no rank knows of a store"),
        (["echo", "word"], "write KEY=VALUE"),
        (["echo", "a=1", "a=2"], "given twice"),
        (["echo", "a=" + 70_000 * "x"], "less than 64 KiB"),
        (["echo", "stacks"], "echo"),
        (["stacks", "a=1"], "a=1"),
    ],
)
def test_a_bad_request_gives_one_line(plain, words, complaint):
    assert complaint in one_line(plain.collector("request", *words))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("'stacks', print", "ValueError: `hangscope request` keeps the name"),
        ("'a b', print", "ValueError: 'a b' is not a name"),
        ("'a\\0b', print", "is not a name"),
        ("64 * 'a', print", "is not a name"),
        ("'name', 7", "TypeError"),
    ],
)
def test_a_bad_registration_is_refused(site, arguments, error):
    code = f"import hangscope; hangscope.register_handler({arguments})"
    assert error in site.run(sys.executable, "-c", code).stderr


def test_a_program_without_python_answers_stacks_and_its_own_handler(site):
    job = site.launch(TEST_PROGRAMS / "library_user", broker="127.0.0.1:0", env={"RANK": 0})
    job.wait_for_output("READY")
    site.wait_for_ranks(1)
    assert texts(site.ask("request", "greet", "name=you")) == [([0], "hello, you")]
    assert "give a name" in reasons(site.ask("request", "greet", status=3))[0]
    assert "main" in functions(site.ask("request", "stacks", "--native")["groups"][0])
    assert (job.finish(), job.warnings) == (0, [])


def test_pytorchs_handlers_answer(trainer):
    handlers = handlers_of(trainer)
    assert handlers["dump_traceback"] == {"source": "pytorch", "ranks": [0, 1]}
    assert (handlers["tcpstore"]["source"], handlers["backend"]["source"]) == ("hangscope", "job")
    assert "with_handlers.py" in trainer.collector("request", "dump_traceback").stdout
    assert texts(trainer.ask("request", "backend")) == [([0, 1], "gloo")]


def test_a_python_handler_of_pytorchs_gets_its_arguments(trainer):
    needs(trainer, "double")
    assert texts(trainer.ask("request", "double", "text=ab")) == [([0, 1], "abab")]
    assert "status 400" in reasons(trainer.ask("request", "double", status=3))[0]


@pytest.mark.parametrize(
    ("name", "instead"), [("torch_profile", "profile --torch"), ("pyspy_dump", "request stacks")]
)
def test_pytorchs_risky_handlers_are_refused(trainer, name, instead):
    assert name not in handlers_of(trainer)
    assert instead in reasons(trainer.ask("request", name, "duration=1", status=3))[0]


def test_a_hung_job_gives_its_wait_counters_and_its_stores_keys(trainer):
    needs(trainer, "wait_counter_values")
    (trainer.folder / "hang").touch()
    trainer.job.wait_for_output("HANGING", 2)
    counters = trainer.ask("request", "wait_counter_values")["groups"]
    assert sorted(rank for group in counters for rank in group["ranks"]) == [0, 1]
    assert all(isinstance(group["value"], dict) for group in counters)

    before = trainer.job.output
    answer = trainer.ask("request", "tcpstore")
    (group,) = answer["groups"]
    notes = [entry for entry in group["value"]["keys"] if "note" in entry["key"]]
    assert [entry["size"] for entry in notes] == [600]
    text = trainer.collector("request", "tcpstore").stdout
    assert "note <b>\\x1b" in text
    assert "secret" not in text + json.dumps(answer)
    assert trainer.job.output == before


def test_the_store_is_listed_while_a_rank_waits_to_join(site):
    port = free_port()
    code = f"""
import torch.distributed as dist
store = dist.TCPStore("127.0.0.1", {port}, is_master=True, multi_tenant=True)
store.set("early", "abc")
print("READY", hasattr(dist.Store, "list_keys"), flush=True)
dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=0, world_size=2)
"""
    job = site.launch(torch_python(), "-c", code, broker="127.0.0.1:0", env={"RANK": 0})
    if "False" in job.wait_for_output("READY").output:
        pytest.skip("this PyTorch cannot list a store's keys")
    (group,) = site.ask_until(lambda answer: answer["groups"], "request", "tcpstore")["groups"]
    assert group["value"]["store"] == f"127.0.0.1:{port}"
    assert {"key": "early", "size": 3} in group["value"]["keys"]
