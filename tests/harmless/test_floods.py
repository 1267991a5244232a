"""Requests without pause, from clients that are slow, many or strangers."""

import concurrent.futures
import contextlib
import os
import random
import re
import socket
import sys
import threading
import time
from pathlib import Path

import msgpack
import zmq
from broker.protocol_peer import Peer
from harness import FULL, JOBS, full_only, wait_for
from training import expect_answers, expect_no_harm, expect_progress, train

REQUESTS = 10_000 if FULL else 600
LIVES = 200 if FULL else 40
CLIENTS = 4


def any_request(chance):
    window = {"start_ns": time.time_ns(), "duration_ns": 30_000_000, "timeline": True}
    command, arguments = chance.choice(
        [
            ("ping", {}),
            ("stacks", {"activity": True, "helpers": True}),
            ("stacks", {"native": True, "all_threads": True}),
            ("nccl-trace", {"recent": 16}),
            ("look", [{"recent": 16}, {"activity": True}]),
            ("processes", {}),
            ("nccl-trace", {}),
            ("profile", window),
            ("handler", {"name": "wait_counter_values"}),
            ("handler", {"name": "pid"}),
            ("devices", {}),
            ("no such command", {}),
        ]
    )
    return {"command": command, "arguments": msgpack.packb(arguments), "timeout_ms": 30_000}


@contextlib.contextmanager
def client(site, address):
    with Peer(address, site.key) as peer:
        peer.socket.rcvtimeo = 60_000
        peer.hello(role="collector")
        yield peer


def everybody(peer):
    """The shares of a request for every process that claims a rank."""
    peer.send("roster_query")
    while (message := msgpack.unpackb(peer.socket.recv()))["type"] != "roster":
        pass
    statuses = {row[0]: row[-1][0] for row in message["body"]["agents"] if row[-1]}
    return [
        [agent, [[row[0], number] for number, row in enumerate(msgpack.unpackb(status)[0])]]
        for agent, status in statuses.items()
    ]


def flood(site, address, seed, goes_on):
    """Returns how many requests some rank answered. One in ten is cancelled at once."""
    chance, answered, number = random.Random(seed), set(), 0
    with client(site, address) as peer:
        while goes_on(number := number + 1):
            peer.send("request", id=number, shares=everybody(peer), **any_request(chance))
            if chance.random() < 0.1:
                peer.send("cancel", id=number)
                continue
            while (message := msgpack.unpackb(peer.socket.recv()))["type"] != "refusal":
                if message["type"] == "reply" and message["body"]["data"]:
                    answered.add(message["body"]["id"])
                elif message["type"] == "done" and message["body"]["id"] == number:
                    break
    return len(answered)


def holdings(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    megabytes, threads = (re.search(rf"{k}:\s*(\d+)", status)[1] for k in ("RssAnon", "Threads"))
    return int(megabytes) / 1024, int(threads), len(os.listdir(f"/proc/{pid}/fd"))


@full_only
def test_memory_and_descriptors_stay_flat(site):
    job = train(site)
    status = site.ask("status")
    pids = [job.pid, job.child("broker"), job.child("hangscope-agent"), status["ranks"][0]["pid"]]

    def ask(count):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            floods = [
                pool.submit(flood, site, status["broker"], seed, lambda n: n <= count / CLIENTS)
                for seed in range(CLIENTS)
            ]
        assert sum(one.result() for one in floods) > count / 2

    # The job's recorder and our caches fill first, and the job's loader holds a few more at times.
    ask(REQUESTS / 5)
    before = [holdings(pid) for pid in pids]
    ask(REQUESTS)

    def flat():
        print(before, after := [holdings(pid) for pid in pids])
        return all(
            now[0] < then[0] + 48 and now[1] <= then[1] + 2 and now[2] <= then[2] + 4
            for then, now in zip(before, after, strict=True)
        )

    wait_for(flat, "what we hold to be as it was")
    expect_no_harm(site, job)


@full_only
def test_stalled_readers_and_strangers_disturb_nobody(site):
    job = train(site)
    address = site.ask("status")["broker"]
    host, _, port = address.rpartition(":")
    chance = random.Random(1)
    (wrong_key := site.folder / "wrong-key").write_text("ab" * 32)
    with contextlib.ExitStack() as stack:
        stalled = stack.enter_context(client(site, address))
        request = {"command": "nccl-trace", "arguments": b"\x80", "shares": everybody(stalled)}
        for number in range(8):
            stalled.send("request", id=number, timeout_ms=9999, **request)
        plain = stack.enter_context(zmq.Context.instance().socket(zmq.DEALER))
        plain.linger = 0
        plain.connect(f"tcp://{address}")
        strangers = [
            plain,
            stack.enter_context(Peer(address, wrong_key)).socket,
            stack.enter_context(Peer(address, site.key, own_keys=zmq.curve_keypair())).socket,
        ]
        for stranger in strangers:
            for kind, body in [
                ("hello", {"role": "collector"}),
                ("request", {"id": 1, "command": "terminate", "timeout_ms": 9999}),
            ]:
                with contextlib.suppress(zmq.Again):
                    stranger.send(msgpack.packb({"v": 2, "type": kind, "body": body}), zmq.DONTWAIT)
        for size in [0, 1, 64, 4096] * 25:
            noise = stack.enter_context(socket.create_connection((host, int(port))))
            noise.sendall(chance.randbytes(size))
        expect_answers(site)
        expect_progress(job)
        assert [stranger.poll(0) for stranger in strangers] == [0, 0, 0]
    assert site.ask("status")["malformed_messages"] == 0
    expect_no_harm(site, job)
    assert job.warnings == []


@full_only
def test_ranks_start_fork_exec_and_exit_while_they_are_asked(site):
    address = site.broker().address
    lives = f'for _ in $(seq {LIVES}); do RANK=0 WORLD_SIZE=1 "$@" || exit; done'
    rank = [sys.executable, JOBS / "short_lived.py"]
    ended = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = site.launch("sh", "-c", lives, "sh", *rank, broker=address, watch=[])
        floods = [
            pool.submit(flood, site, address, seed, lambda _: not ended.wait(0.002))
            for seed in (1, 2)
        ]
        try:
            status = job.popen.wait(900)
        finally:
            ended.set()
    assert (status, job.output) == (0, LIVES * "LIVED\n")
    assert sum(one.result() for one in floods) > LIVES
