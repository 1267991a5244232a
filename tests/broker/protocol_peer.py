"""A peer written from schemas/PROTOCOL.md alone, sharing no code with the product."""

import functools
import struct
import subprocess

import msgpack
import zmq
from harness import ROOT
from zmq.utils import z85


@functools.cache
def release():
    return subprocess.check_output([ROOT / "build/bin/broker", "--version"], text=True).split()[1]


def rank_set(ranks):
    return [[rank, 1, 1, 1] for rank in ranks]


def report(states, world_size):
    """Each rank's process has the rank as its slot."""
    rows = [
        [rank, 7, 1, 1, "python", True, [[rank, world_size]], 0, state]
        for rank, state in states.items()
    ]
    return [msgpack.packb([rows]), b""]


def key_pair(key_file):
    secret = z85.encode(bytes.fromhex(key_file.read_text()))
    return zmq.curve_public(secret), secret


def zstd_frame(content):
    """A valid frame that declares its size and holds only raw blocks."""
    frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(content))
    for start in range(0, len(content), 1 << 17):
        block = content[start : start + (1 << 17)]
        last = start + len(block) == len(content)
        frame += struct.pack("<I", len(block) << 3 | last)[:3] + block
    return frame


class Peer:
    def __init__(self, address, key_file, own_keys=None):
        public, secret = key_pair(key_file)
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.rcvtimeo = 30_000
        self.socket.curve_serverkey = public
        self.socket.curve_publickey, self.socket.curve_secretkey = own_keys or (public, secret)
        self.monitor = self.socket.get_monitor_socket()
        self.monitor.rcvtimeo = 30_000
        self.socket.connect(f"tcp://{address}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.disable_monitor()
        self.monitor.close()
        self.socket.close()

    def send(self, kind, **body):
        self.socket.send(msgpack.packb({"v": 2, "type": kind, "body": body}))

    def receive(self, kind):
        message = msgpack.unpackb(self.socket.recv())
        assert (message["v"], message["type"]) == (2, kind), message
        return message["body"]

    def hello(self, **body):
        self.send("hello", release=release(), **body)
        self.receive("welcome")

    def join(self, ranks, world_size, host="far", job="job"):
        self.hello(role="agent", job=job, agent=host, host=host)
        self.send("heartbeat", report=report(dict.fromkeys(ranks, 0), world_size))
        self.receive("echo")

    def is_asked(self, command):
        """Sends a heartbeat, and reads what has come."""
        self.send("heartbeat")
        while self.socket.poll(100):
            if msgpack.unpackb(self.socket.recv())["body"].get("command") == command:
                return True
        return False

    def answer(self, request, frame):
        """Returns how often it had to wait for credit."""
        credit, waits = request["credit"], 0
        ((_, targets, _),) = request["shares"]
        ranks = rank_set(number for _, number in targets)
        while frame:
            size = min(credit, 256 << 10)
            chunk, frame = frame[:size], frame[size:]
            credit -= len(chunk)
            starved = bool(frame) and credit == 0
            end = {} if frame else {"answered": ranks, "done": True}
            self.send("reply", id=request["id"], data=chunk, starved=starved, **end)
            if starved:
                credit += self.receive("credit")["bytes"]
                waits += 1
        return waits
