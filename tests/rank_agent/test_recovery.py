"""Whatever happens to our processes, the job goes on and requests soon work again."""

import os
import signal
import socket
import sys

import pytest
from harness import PARKED, children, free_port, functions, is_running, reasons, wait_for
from watching import only_incident


def answers(site, ranks, *arguments):
    def complete(answer):
        return not answer["unanswered"] and answer["groups"][0]["ranks"] == ranks

    return "parked" in functions(
        site.ask_until(complete, "request", "stacks", *arguments)["groups"][0]
    )


@pytest.mark.parametrize("victim", ["broker", "hangscope-agent"])
@pytest.mark.parametrize("port", ["any", "fixed"])
def test_a_killed_helper_comes_back(site, victim, port):
    job = site.parked_rank(broker=f"127.0.0.1:{0 if port == 'any' else free_port()}")
    for _ in range(3):
        assert answers(site, [0])
        pid = job.child(victim)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda pid=pid: pid not in children(job.pid), "it to be reaped")
    assert answers(site, [0])
    assert site.ask("status")["ranks"][0]["incarnation"] == 0
    assert job.finish() == 0
    assert len(job.warnings) == 1


def test_launchers_on_one_host_share_a_broker_and_take_it_over(site):
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 3}
    jobs = [site.launch(sys.executable, "-c", PARKED, env=env | {"RANK": n}) for n in (2, 0, 1)]
    assert answers(site, [0, 1, 2])
    (owner,) = [job for job in jobs if "broker" in children(job.pid).values()]
    broker = owner.child("broker")
    gone = (2, 0, 1)[jobs.index(owner)]

    assert owner.finish() == 0
    site.ask_until(lambda status: "exited" in reasons(status).get(gone, ""), "status")
    wait_for(lambda: not is_running(broker), "the broker to stop lingering")
    rest = sorted({0, 1, 2} - {gone})
    assert answers(site, rest, "--ranks", ",".join(map(str, rest)))
    assert [job.warnings for job in jobs] == [[], [], []]


def test_an_agent_waits_for_its_key_and_warns_once(site):
    broker = site.broker()
    late_key = site.folder / "late-key"
    job = site.parked_rank(broker=broker.address, env={"HANGSCOPE_KEY_FILE": late_key})
    job.wait_for_output("cannot read the key")
    late_key.write_text(site.key.read_text())
    assert answers(site, [0])
    assert len(job.warnings) == 1


def test_a_job_that_fails_before_anything_has_connected_has_its_incident(site):
    broker, late_key = site.broker(), site.folder / "late-key"
    env = {"HANGSCOPE_KEY_FILE": late_key, "RANK": 0, "WORLD_SIZE": 2}
    job = site.launch("grep", "anything", broker=broker.address, env=env, watch=[])
    rank = job.wait_for_output("cannot read the key").child("grep")
    job.popen.stdin.close()
    wait_for(lambda: rank not in children(job.pid), "the job to be reaped")
    late_key.write_text(site.key.read_text())
    assert job.finish() == 1
    assert "exited with status 1" in only_incident(site, job)[1]["summary"]


def test_a_wrong_key_costs_one_warning(site):
    wrong = site.folder / "wrong-key"
    wrong.write_text("ab" * 32)
    job = site.parked_rank(broker=site.broker().address, env={"HANGSCOPE_KEY_FILE": wrong})
    job.wait_for_output("does not accept the key")
    assert site.ask("status")["ranks"] == []
    assert job.finish() == 0
    assert len(job.warnings) == 1


def test_a_second_job_is_refused_and_runs_on(site):
    address = site.broker().address
    site.parked_rank(broker=address, env={"HANGSCOPE_JOB": "first"})
    site.wait_for_ranks(1)
    second = site.parked_rank(broker=address, env={"HANGSCOPE_JOB": "second"})
    second.wait_for_output("serves job 'first', not 'second'")
    assert answers(site, [0], "--broker", address)
    assert "2 jobs of yours" in site.collector("status").stderr
    assert second.finish() == 0
    assert len(second.warnings) == 1


def test_a_port_in_use_costs_one_warning_and_is_taken_once_free(site):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        job = site.parked_rank(broker=f"127.0.0.1:{holder.getsockname()[1]}")
        job.wait_for_output("choose another port with --broker")
    assert answers(site, [0])
    assert job.finish() == 0
    assert len(job.warnings) == 1


def test_a_silent_host_is_named_and_not_waited_for(site):
    address = site.broker().address
    first, _ = (site.parked_rank(rank, 2, address) for rank in (0, 1))
    site.wait_for_ranks(2)
    agent = first.child("hangscope-agent")
    os.kill(agent, signal.SIGSTOP)
    site.ask_until(reasons, "status")
    answer = site.ask("request", "stacks", "--timeout", 1000, status=3)
    assert answer["groups"][0]["ranks"] == [1]
    assert reasons(answer)[0].startswith("host silent for")
    os.kill(agent, signal.SIGCONT)
    assert answers(site, [0, 1])
