"""The agent reads a stand-in for NVML."""

import os
import signal

import pytest
from harness import FOUR_RANKS, TEST_PROGRAMS, wait_for


@pytest.fixture
def ranks(site, request):
    """A job that rank 2 holds up, or has another fault. Ranks 0 and 2 have the two GPUs."""
    fault = getattr(request, "param", "absent")
    env = {
        "MEETING": site.folder / "meeting",
        "NVML_STATE": site.folder,
        "LD_LIBRARY_PATH": TEST_PROGRAMS / "stand_in_nvml",
    }
    command = ["sh", "-c", FOUR_RANKS, "sh", TEST_PROGRAMS / "nccl_program", fault, 5]
    job = site.launch(*command, broker="127.0.0.1:0", watch=["--nccl", "--no-watchdog"], env=env)
    job.wait_for_output("STEP 5", 4)
    ranks = site.wait_for_ranks(4)
    befall(site, pid0=ranks[0]["pid"], pid1=ranks[2]["pid"])
    site.ask_until(lambda status: status["devices"][0]["gpus"][1]["ranks"], "status")
    return ranks


def befall(site, **state):
    for name, value in state.items():
        (site.folder / name).write_text(str(value))


def test_status_shows_whose_each_gpu_is(site, ranks):
    (host,) = site.ask("status")["devices"]
    assert [(gpu["ranks"], gpu["utilisation_percent"]) for gpu in host["gpus"]] == [
        ([0], 97),
        ([2], 97),
    ]
    assert (host["gpus"][0]["celsius"], host["gpus"][0]["nvlinks_up"]) == (None, 18)
    text = site.collector("status").stdout
    assert "20.0/80 GiB" in text and "2 GPUs" in text and "no problem seen" in text
    assert "\x1b" not in text


def test_trouble_joins_the_finding_on_its_rank_and_changes_no_blame(site, ranks):
    befall(site, xid=74, hot=1, nvlink_down=1)
    wait_for(lambda: not (site.folder / "xid").exists(), "the event to be taken")
    (finding,) = site.ask_until(lambda answer: answer["state"] == "hung", "diagnose")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("absent", [2])
    evidence = "\n".join(finding["evidence"])
    for trouble in ("reported Xid 74", "has lost 1 NVLink", "is throttled to 345 of 1980 MHz"):
        assert f"GPU 1 (rank 2) {trouble}" in evidence


@pytest.mark.parametrize("ranks", ["endless_kernel"], indirect=True)
def test_a_reported_fault_turns_a_long_kernel_into_a_culprit(site, ranks):
    (finding,) = site.ask_until(lambda answer: answer["state"] == "slow", "diagnose")["findings"]
    assert (finding["culprits"], finding["suspects"]) == ([], [2])
    befall(site, xid=119, blocks=1)
    (finding,) = site.ask_until(lambda answer: answer["state"] == "hung", "diagnose")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("stalled", [2])
    assert "GPU 1 (rank 2) reported Xid 119" in finding["summary"]
    assert any("driver has not answered" in line for line in finding["evidence"])


def test_a_gpu_on_which_the_rank_has_only_a_stray_context_is_no_evidence(site, ranks):
    befall(site, xid=31)
    wait_for(lambda: not (site.folder / "xid").exists(), "the event to be taken")
    befall(site, pid0=ranks[2]["pid"], memory0=1)
    (finding,) = site.ask_until(lambda answer: answer["state"] == "hung", "diagnose")["findings"]
    assert not any("Xid" in line for line in finding["evidence"])


def test_a_gpu_that_needs_a_reset_is_a_problem(site, ranks):
    befall(site, reset=1)
    assert site.ask("status")["devices"][0]["problems"] == ["GPU 1 (rank 2) needs a reset"]


def test_the_gpu_of_a_rank_that_died_is_still_asked(site, ranks):
    befall(site, lost=1)
    os.kill(ranks[2]["pid"], signal.SIGKILL)
    (finding,) = site.ask_until(lambda answer: answer["state"] == "failed", "diagnose")["findings"]
    assert any("GPU 1 (rank 2) has fallen off the bus" in line for line in finding["evidence"])


def test_a_driver_that_blocks_costs_only_fresh_figures(site, ranks):
    befall(site, blocks=1)
    (host,) = site.ask_until(lambda status: status["devices"][0]["problems"], "status")["devices"]
    assert host["problems"][0].startswith("the GPU driver has not answered for")
    assert len(host["gpus"]) == 2
    assert site.ask("request", "stacks")["unanswered"] == []
    befall(site, blocks=0)
    site.ask_until(lambda status: not status["devices"][0]["problems"], "status")
