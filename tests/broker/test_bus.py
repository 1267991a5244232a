"""The broker and the collector over real sockets, against an independent peer."""

import json
import signal
import socket
import stat
import time

import msgpack
import pytest
import zmq
from broker.protocol_peer import Peer, key_pair, rank_set, report, zstd_frame
from harness import free_port, one_line, reasons
from zmq.utils.monitor import recv_monitor_message


@pytest.fixture
def broker(site):
    return site.broker()


@pytest.fixture
def agent(site, broker):
    with Peer(broker.address, site.key) as peer:
        peer.join([0, 1], 2)
        yield peer


def stacks_frame(function):
    frames = [{"function": function, "file": "t.py", "line": 3}]
    stacks = [{"groups": [{"ranks": rank_set([0, 1])}]}]
    return zstd_frame(
        msgpack.packb([[[7, zstd_frame(msgpack.packb(frames))]], None, [], [], stacks, [7]])
    )


def test_an_agent_written_from_the_document_streams_a_large_answer(site, agent):
    name = "f" * (40 << 20)
    collector = site.start("collector", "request", "stacks", "--json", "--timeout", 60)
    assert agent.answer(agent.receive("request"), stacks_frame(name)) > 16
    assert collector.finish() == 0
    (group,) = json.loads(collector.output)["groups"]
    assert group["ranks"] == [0, 1]
    assert group["frames"] == [{"function": name, "file": "t.py", "line": 3}]


def test_collectors_at_once_get_their_own_answers(site, agent):
    collectors, requests = [], []
    for _ in range(5):
        collectors.append(site.start("collector", "request", "stacks", "--timeout", 60))
        requests.append(agent.receive("request"))
    for number, request in reversed(list(enumerate(requests))):
        agent.answer(request, stacks_frame(f"answer_{number}"))
    for number, collector in enumerate(collectors):
        assert collector.finish() == 0
        assert f"answer_{number} (t.py:3)" in collector.output


def test_names_from_a_job_cannot_act_on_the_terminal(site, agent):
    for form in ([], ["--json"]):
        collector = site.start("collector", "request", "stacks", *form)
        agent.answer(agent.receive("request"), stacks_frame("\x1b[2J\x9b\n"))
        assert collector.finish() == 0
        assert "[2J" in collector.output
        assert not {"\x1b", "\x9b"} & set(collector.output)


def test_a_mute_agent_costs_the_timeout_and_is_named(site, agent):
    answer = site.ask("request", "stacks", "--timeout", 0.3, status=3)
    assert reasons(answer) == {0: "no answer within 0.3 s", 1: "no answer within 0.3 s"}
    assert agent.receive("request")["id"] == agent.receive("cancel")["id"]


def test_an_agent_that_dies_mid_request_is_not_waited_for(site, broker):
    with Peer(broker.address, site.key) as agent:
        agent.join([0], 1)
        collector = site.start("collector", "request", "ping", "--timeout", 1000)
        agent.receive("request")
    assert collector.finish() == 3
    assert "disconnected while answering" in collector.output


def test_an_interrupted_collector_cancels_and_leaves_no_file(site, agent):
    collector = site.start("collector", "request", "profile", "--duration", 500, "-o", "t.json")
    request = agent.receive("request")
    collector.popen.send_signal(signal.SIGTERM)
    assert agent.receive("cancel")["id"] == request["id"]
    collector.finish()
    assert not [*site.folder.glob("t.json"), *site.folder.glob("*.part")]


def test_a_broker_that_dies_mid_request_gives_one_line(site, broker, agent):
    collector = site.start("collector", "request", "ping", "--timeout", 1000)
    agent.receive("request")
    broker.kill()
    assert collector.finish() == 2
    (line,) = collector.output.splitlines()
    assert "lost the broker" in line


def test_heartbeats_carry_changes_and_the_clock(site, agent):
    clock = {"offset_ns": 5 * 10**9}
    agent.send("heartbeat", sent_ns=42, clock=clock, report=report({0: 0, 1: 1}, 2))
    echo = agent.receive("echo")
    assert echo["echo_ns"] == 42
    assert echo["broker_ns"] == pytest.approx(time.time_ns(), abs=60 * 10**9)
    ranks = site.ask("status")["ranks"]
    assert [rank["state"] for rank in ranks] == ["alive", "stopped"]
    assert ranks[0]["clock_offset_seconds"] == 5


def test_malformed_messages_are_refused_counted_and_logged_once(site, broker, agent):
    wrong_type = msgpack.packb({"v": 2, "type": "reply", "body": {"id": "x"}})
    for frames in ([b"\xc1"], [b""], [b"\xdd\xff\xff\xff\xff"], [wrong_type], [b"\x80", b"\x80"]):
        agent.socket.send_multipart(frames)
        assert "malformed message" in agent.receive("refusal")["reason"]
    agent.socket.send(msgpack.packb({"v": 1, "type": "hello", "body": {}}))
    assert "one version of hangscope" in agent.receive("refusal")["reason"]
    assert site.ask("status")["malformed_messages"] == 6
    assert broker.output.count("malformed message") == 1


def test_another_release_is_refused_in_one_line(site, broker):
    with Peer(broker.address, site.key) as peer:
        peer.send("hello", role="collector", release="9.9.9")
        assert "not 9.9.9: use one version of hangscope" in peer.receive("refusal")["reason"]


def test_an_unreadable_answer_costs_only_its_ranks(site, agent):
    collector = site.start("collector", "request", "stacks", "--json")
    agent.answer(agent.receive("request"), b"not zstd")
    assert collector.finish() == 3
    assert "malformed message" in reasons(json.loads(collector.output))[1]


def test_a_malformed_message_from_a_broker_gives_one_line(site):
    site.run("hangscope", "keygen")
    with zmq.Context.instance().socket(zmq.ROUTER) as impostor:
        impostor.linger, impostor.rcvtimeo = 0, 30_000
        impostor.curve_server, impostor.curve_secretkey = True, key_pair(site.key)[1]
        port = impostor.bind_to_random_port("tcp://127.0.0.1")
        collector = site.start("collector", "status", "--broker", f"127.0.0.1:{port}")
        impostor.send_multipart([impostor.recv_multipart()[0], b"\xc1"])
        assert collector.finish() == 2
    (line,) = collector.output.splitlines()
    assert "malformed message" in line
    assert "one version of hangscope" in line


def test_knowing_the_public_key_is_not_enough(site, broker):
    with Peer(broker.address, site.key, own_keys=zmq.curve_keypair()) as stranger:
        endings = (zmq.EVENT_HANDSHAKE_FAILED_AUTH, zmq.EVENT_HANDSHAKE_SUCCEEDED)
        while (event := recv_monitor_message(stranger.monitor)["event"]) not in endings:
            pass
    assert event == zmq.EVENT_HANDSHAKE_FAILED_AUTH


def test_the_key_is_private_and_never_replaced(site, broker):
    assert stat.S_IMODE(site.key.stat().st_mode) == 0o600
    key = site.key.read_text()
    assert "Kept" in site.run("hangscope", "keygen").stdout
    assert site.key.read_text() == key
    site.key.write_bytes(key.upper().strip().encode() + b"\r\n")
    assert site.collector("status").returncode == 0


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("ab" * 32, "does not accept the key"), ("ab", "is not a key"), (None, "cannot read the key")],
)
def test_a_bad_key_gives_one_line(site, broker, content, complaint):
    other = site.folder / "other-key"
    if content:
        other.write_text(content)
    line = one_line(site.collector("status", env={"HANGSCOPE_KEY_FILE": other}))
    assert complaint in line
    assert str(other) in line
    assert "copy" in line


def test_no_broker_gives_one_line(site):
    assert "hangscope -- COMMAND" in one_line(site.collector("request", "stacks"))
    line = one_line(site.collector("status", "--broker", f"127.0.0.1:{free_port()}"))
    assert "no broker answers" in line, "even for a user who has no key yet"


def test_a_port_in_use_gives_one_line(site):
    site.run("hangscope", "keygen")
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        assert "choose another port" in one_line(site.run("broker", "--bind", address))
        line = one_line(site.collector("status", "--broker", address, "--timeout", 1))
        assert "does not answer as a broker" in line


@pytest.mark.parametrize("bind", ["localhost:0", "[::1]:0"])
def test_names_and_ipv6(site, bind):
    if "::" in bind and not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    assert site.ask("status", "--broker", site.broker(bind).address)["ranks"] == []
