"""Bombs and lies about size are refused in one line, with little memory."""

import gzip
import json
import resource
import struct
import tarfile

import pytest
from broker.protocol_peer import Peer, zstd_frame
from harness import one_line, reasons

GIB = 1 << 30
SNAPSHOT = b"hangscope snapshot 1\n"


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB))


def zstd_head(declared):
    return b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", declared)


def zstd_bomb(size):
    """Blocks that each repeat one byte 131,072 times."""
    block = 1 << 20 | 2
    blocks = struct.pack("<I", block) * (size // (1 << 17) - 1) + struct.pack("<I", block | 1)
    return zstd_head(size) + blocks


def gzip_bomb(head, filler):
    return gzip.compress(head) + 4096 * gzip.compress(filler * (1 << 20))


def tar_head(size):
    member = tarfile.TarInfo("rank_0")
    member.size = size
    return member.tobuf()


FILES = {
    "a gzipped dump": ("analyze", lambda: gzip_bomb(b'{"entries": [', b" "), "over the limit"),
    "an archive": ("analyze", lambda: gzip_bomb(tar_head(4 * GIB), b"\0"), "500 times its size"),
    "a pickle's long text": ("analyze", lambda: b"\x80\x02X" + 4 * b"\x7f", "cut off"),
    "a deep pickle": ("analyze", lambda: b"\x80\x02" + 10**5 * b"(", "deep"),
    "deep JSON": ("analyze", lambda: b'{"entries": ' + 10**5 * b"[" + 10**5 * b"]" + b"}", "deep"),
    "a huge snapshot": ("analyze", lambda: SNAPSHOT + zstd_head(1 << 40), "over the limit"),
    "a lying snapshot": ("analyze", lambda: SNAPSHOT + zstd_head(2 * GIB), "claim to hold"),
    "a snapshot bomb": ("analyze", lambda: SNAPSHOT + zstd_bomb(2 * GIB), "claim to hold"),
    "a long list": ("analyze", lambda: SNAPSHOT + zstd_frame(b"\xdd" + 4 * b"\xff"), "overflow"),
    "a deep snapshot": ("analyze", lambda: SNAPSHOT + zstd_frame(10**5 * b"\x91"), "depth"),
    "an endless event": ("merge", lambda: gzip_bomb(b'[{"name": "', b"a"), "16 MiB"),
    "a deep event": ("merge", lambda: gzip_bomb(b'[{"args": ', b"["), "16 MiB"),
}


@pytest.mark.parametrize("name", FILES)
def test_files(site, name):
    command, content, complaint = FILES[name]
    (site.folder / "rank_0").write_bytes(content())
    assert complaint in one_line(site.collector(command, "rank_0", preexec_fn=cap))


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [(zstd_bomb(GIB), "over the limit"), (zstd_bomb(GIB // 4), "claim to hold")],
    ids=["over the limit", "within it"],
)
def test_a_bomb_from_an_agent_costs_only_its_ranks(site, frame, complaint):
    with Peer(site.broker().address, site.key) as agent:
        agent.join([0], 1)
        collector = site.start("collector", "request", "stacks", "--json", preexec_fn=cap)
        agent.answer(agent.receive("request"), frame)
        assert collector.finish() == 3
    assert complaint in reasons(json.loads(collector.output))[0]
