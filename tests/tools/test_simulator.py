"""Simulated clusters, diagnosed over a real bus."""

import pytest
from harness import full_only, one_line

VERDICTS = {
    "absent": ("hung", "next_batch"),
    "busy": ("slow", "save_checkpoint"),
    "mismatch": ("hung", "forward"),
    "cycle": ("hung", "log_loss"),
    "stalled": ("hung", "forward"),
    "stopped": ("hung", "next_batch"),
    "exited": ("failed", None),
    "silent": ("hung", None),
    "never_joined": ("hung", "prepare_dataset"),
    "straggler": ("slow", "augment"),
}


def simulate(site, ranks, *flags):
    broker = ["--broker", site.broker().address]
    site.start("simulate-cluster", *broker, "--ranks", ranks, *flags).wait_for_output("ready")
    return broker


@pytest.mark.parametrize("fault", VERDICTS)
def test_each_fault_gets_its_verdict(site, fault):
    broker = simulate(site, 128, "--culprit", 77, "--fault", fault)
    # On a loaded host, clocks can at first be too uncertain to show a straggler.
    answer = site.ask_until(lambda answer: answer["state"] != "healthy", "diagnose", *broker)
    (finding,) = answer["findings"]
    assert (answer["state"], (finding["where"] or {}).get("function")) == VERDICTS[fault]
    whole_host = list(range(72, 80))
    assert (finding["kind"], finding["culprits"]) == (
        fault,
        whole_host if fault == "silent" else [77],
    )


def test_no_fault_is_healthy(site):
    assert site.ask("diagnose", *simulate(site, 128, "--fault", "none"))["state"] == "healthy"


@full_only
def test_16384_ranks_get_the_right_verdict_on_one_screen(site):
    broker = simulate(site, 16384, "--culprit", 9001, "--run-ahead", 3)
    (finding,) = site.ask("diagnose", *broker, "--timeout", 60, status=1)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("absent", [9001])
    assert len(finding["waiting"]) == 16383
    lines = site.collector("diagnose", *broker, "--timeout", 60).stdout.splitlines()
    assert "Rank 9001 (node01125" in lines[0]
    assert len(lines) < 24
    assert max(map(len, lines)) < 200


def test_4096_failed_ranks_with_deep_tracebacks_get_their_verdict(site):
    broker = simulate(site, 4096, "--culprit", 3001, "--fault", "failed", "--frames", 60)
    verdict = site.ask("diagnose", *broker, "--timeout", 60, status=1)
    (finding,) = verdict["findings"]
    assert (verdict["state"], finding["culprits"]) == ("failed", [3001])
    assert finding["where"]["function"] == "next_batch"


@full_only
def test_a_large_jobs_cycle_is_pinned_on_its_rank(site):
    broker = simulate(site, 32768, "--culprit", 77, "--fault", "cycle")
    (finding,) = site.ask("diagnose", *broker, "--timeout", 60, status=1)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("cycle", [77])


def test_a_frozen_host_is_named_in_a_job_whose_heartbeats_are_far_apart(site):
    broker = simulate(site, 2048, "--ranks-per-agent", 1, "--culprit", 77, "--fault", "silent")
    answer = site.ask("diagnose", *broker, "--timeout", 60, status=1)
    (finding,) = answer["findings"]
    assert (finding["kind"], finding["culprits"]) == ("silent", [77])


def test_ranks_that_share_an_entry_keep_their_own_pids(site):
    broker = simulate(site, 128, "--ranks-per-agent", 64, "--culprit", 77)
    saved = site.folder / "saved"
    live = site.ask("diagnose", *broker, "--save", saved, status=1)
    assert "Rank 77 (node00001, pid 4013)" in live["findings"][0]["summary"]
    assert site.ask("analyze", saved, status=1)["findings"] == live["findings"]


def test_a_culprit_outside_the_job_is_refused(site):
    result = site.run("simulate-cluster", "--broker", "127.0.0.1:1", "--ranks", 8, "--culprit", 8)
    assert "no rank 8" in one_line(result)
