"""The path to the broker breaks, while the job's own stays whole."""

import re
import subprocess

import pytest
from harness import full_only
from hosts import several_hosts
from launching import torchrun
from training import ROUNDS, expect_answers, expect_no_harm, expect_progress

# A slow bucket with a long queue delays packets by seconds, and one with a short queue drops them.
BUCKET = "tc qdisc add dev eth2 root tbf rate 8kbit burst 1600 limit"
TROUBLES = [
    ("ip link set eth2 down", "ip link set eth2 up"),
    (f"{BUCKET} 1000000", "tc qdisc del dev eth2 root"),
    (f"{BUCKET} 1600", "tc qdisc del dev eth2 root"),
]


@full_only
def test_a_partition_delays_and_losses_blame_nobody_and_heal(tmp_path):
    with several_hosts(tmp_path, 2) as (a, b):
        try:
            b.namespaces.shell("; ".join(TROUBLES[1]))
        except subprocess.CalledProcessError:
            pytest.skip("this kernel has no token bucket filter")
        jobs = [
            host.launch(
                *torchrun(
                    "--nnodes=2", f"--node-rank={node}", "--master-addr=node-a", script="seeded.py"
                ),
                broker="10.2.0.1:26500",
                watch=["--hang-after", "5"],
            )
            for node, host in enumerate((a, b))
        ]
        jobs[0].wait_for_output("LOSS")
        for trouble, cure in ROUNDS * TROUBLES:
            expect_answers(a)
            b.namespaces.shell(trouble)
            if "down" in trouble:
                a.ask_until(lambda status: re.search("silent|disconn", str(status)), "status")
            a.ask_until(
                lambda answer: answer["unanswered"],
                "request",
                "stacks",
                "--native",
                "--all-threads",
                "--timeout",
                "1",
            )
            verdict = a.collector("diagnose", "--timeout", 1, "--json").stdout
            assert not re.search(r'"culprits": ?\[\d', verdict), verdict
            expect_progress(jobs[0])
            b.namespaces.shell(cure)
        expect_answers(a)
        expect_no_harm(a, *jobs)
