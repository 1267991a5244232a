"""Where nothing is recorded, a stand-in for NCCL's RAS service says who is behind."""

import json
import select
import socket

from harness import free_port


def finding_on_attach(site, port, **env):
    env |= {"NCCL_RAS_ADDR": f"127.0.0.1:{port}"}
    job = site.torchrun("counted.py", ranks=3, alone=True, env=env).wait_for_output("FAULT-ARMED")
    (finding,) = json.loads(site.run("hangscope", "attach", "--json", job.pid).stdout)["findings"]
    return finding


def test_the_counts_convict_where_stacks_only_suspect(site):
    finding = finding_on_attach(site, free_port(), SERVE=1)
    assert (finding["culprits"], finding["where"]["function"]) == ([2], "next_batch")
    assert "collective #8 of NCCL's communicator 0xabc" in finding["summary"]


def test_a_port_that_another_program_listens_on_is_not_asked(site):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        finding = finding_on_attach(site, stranger.getsockname()[1])
        assert select.select([stranger], [], [], 0)[0] == []
    assert (finding["culprits"], finding["suspects"]) == ([], [2])
