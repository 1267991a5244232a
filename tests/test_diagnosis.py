"""`collector diagnose` on real PyTorch jobs, against tests/jobs/truth.json."""

import json
import os
import re
import signal

import pytest
from harness import FULL, JOBS, ROOT, full_only, slow, torch_python

TRUTH = json.loads((JOBS / "truth.json").read_text())["jobs"]
FAULTY = [
    name
    for name, truth in TRUTH.items()
    if "CULPRIT" in truth["culprits"] and truth.get("gloo") != "abort"
]
CULPRITS = (0, 2, 3)


# These run by default. The others' snapshots stand in for them.
QUICK = {"skipped_collective", "frozen", "p2p_deadlock", "never_joined", "working_child"}
QUICK |= {"gil_deadlock", "store_wait"}


def cases():
    """A few jobs with one culprit, or with --full every job with each."""
    for index, name in enumerate(FAULTY):
        for culprit in CULPRITS:
            quick = name in QUICK and culprit == CULPRITS[index % 3]
            yield (name, culprit) if quick else slow(name, culprit)


def start(site, name, culprit=2, **env):
    job = site.torchrun(f"{name}.py", env={"CULPRIT": culprit} | env)
    return job.wait_for_output(TRUTH[name]["marker"] if name in TRUTH else "FAULT-ARMED")


def verdict(site, state, innocent=(), convicts=False):
    """Asks until the job has got as far as `state`. No answer on the way may blame the innocent."""

    def reached(answer):
        culprits = {rank for f in answer["findings"] for rank in f["culprits"]}
        assert not culprits & set(innocent)
        return answer["state"] == state and (culprits or not convicts)

    return site.ask_until(reached, "diagnose", "--timeout", "100")


def culprits_of(name, culprit):
    numbers = {"CULPRIT": culprit, "3 - CULPRIT": 3 - culprit, "0": 0}
    return sorted(numbers[text] for text in TRUTH[name]["culprits"])


def check_truth(answer, name, culprit):
    truth = TRUTH[name]
    (finding,) = answer["findings"]
    assert (answer["state"], finding["kind"]) == (truth["state"], truth["kind"])
    assert finding["culprits"] == culprits_of(name, culprit)
    assert finding["where"]["function"] == truth["function"]
    if name == "silent_pairing":
        began = finding["first_divergence"]
        assert (began["function"], began["peers"]["function"]) == ("reduce_accuracy", "reduce_loss")
        assert began["sequence"] == 18
    if name == "gil_deadlock":
        assert "waiting for a mutex that it holds itself" in finding["doing"]


def expect_truth(site, name, culprit):
    innocent = set(range(4)) - set(culprits_of(name, culprit))
    # A rank is only a suspect while another of its threads happens to be in a collective.
    answer = verdict(site, TRUTH[name]["state"], innocent, convicts=name == "background_sync")
    check_truth(answer, name, culprit)


@pytest.mark.parametrize("name", sorted(set(FAULTY) - QUICK))
def test_a_recorded_job_gets_its_verdict(site, name):
    snapshot = ROOT / f"tests/recorded/faults/{name}.hangscope"
    check_truth(site.ask("analyze", snapshot, status=1), name, 2)


@pytest.mark.parametrize(("name", "culprit"), list(cases()))
def test_a_faulty_job_gets_its_verdict(site, name, culprit):
    job = start(site, name, culprit)
    if name == "never_joined":  # Until then, the others are rightly seen as still starting.
        site.ask_until(
            lambda stacks: str(stacks).count("'init_process_group'"), "request", "stacks"
        )
    expect_truth(site, name, culprit)
    assert (job.popen.poll(), job.warnings) == (None, [])


@full_only
def test_collectives_that_compiled_cpp_issues_are_diagnosed(site):
    start(site, "compiled_mismatch", COMPILE="cpp_wrapper")
    expect_truth(site, "compiled_mismatch", 2)


def test_the_report_names_the_culprit_its_line_and_who_waits(site):
    start(site, "transitive_wait")
    verdict(site, "hung")
    result = site.collector("diagnose")
    assert result.returncode == 1
    for line in (
        r"HUNG for \d+ s\. Rank 2 \(.+, pid \d+\) never entered all_reduce #6 of group",
        r"rank 2 +next_batch \(.*transitive_wait.py:38\), blocked in queue.get",
        r"ranks 0,3 +wait for rank 2",
        r"rank 1 +waits for rank 3",
    ):
        assert re.search(line, result.stdout), result.stdout
    patient = site.collector("diagnose", "--hang-after", 0.5, "--json")
    assert json.loads(patient.stdout)["state"] == "hung"


@full_only
def test_the_report_shows_the_thread_that_the_culprit_waits_for(site):
    start(site, "held_lock")
    (finding,) = verdict(site, "hung", innocent=[0, 1, 3])["findings"]
    assert finding["where"]["function"] == "read_cache"
    pattern = r"thread prefetch, sleeping, reading .*/shard-0042.tar\n +fill_cache \("
    assert re.search(pattern, site.collector("diagnose").stdout)


def test_a_wrong_root_convicts_nobody(site):
    start(site, "wrong_root", culprit=3)
    (finding,) = verdict(site, "hung", innocent=range(4))["findings"]
    assert (finding["kind"], 3 in finding["suspects"]) == ("stalled", True)


@full_only
def test_independent_causes_are_each_reported(site):
    start(site, "two_causes").wait_for_output("FAULT-ARMED", 2)
    findings = verdict(site, "hung", innocent=[0, 3])["findings"]
    places = sorted((f["culprits"], f["where"]["function"]) for f in findings)
    assert places == [([1], "write_log"), ([2], "next_batch")]


@full_only
def test_idle_ranks_are_unknown_and_a_suspended_job_has_no_culprit(site):
    start(site, "all_idle").wait_for_output("FAULT-ARMED", 4)
    answer = site.ask("diagnose", status=3)
    assert (answer["state"], answer["findings"]) == ("unknown", [])
    for rank in site.ask("status")["ranks"]:
        os.kill(rank["pid"], signal.SIGSTOP)
    answer = site.ask_until(lambda answer: "suspended" in answer["summary"], "diagnose")
    assert (answer["state"], answer["findings"]) == ("unknown", [])


def test_a_long_checkpoint_is_slow_and_then_healthy(site):
    job = start(site, "healthy_long_checkpoint")
    expect_truth(site, "healthy_long_checkpoint", 0)
    while "CHECKPOINT-END" not in job.output:
        assert json.loads(site.collector("diagnose", "--json").stdout)["state"] != "hung"
    verdict(site, "healthy", innocent=range(4))


@pytest.mark.parametrize("name", [slow("healthy"), "healthy_asymmetric", "healthy_pipeline"])
def test_a_healthy_job_is_healthy_every_time(site, name, request):
    start(site, name)
    for loaded in (False, True):
        if loaded:
            request.getfixturevalue("loaded_cores")
        for _ in range(100 if FULL else 3):
            answer = site.ask("diagnose")
            assert (answer["state"], answer["findings"]) == ("healthy", [])


@full_only
def test_noting_sends_adds_no_graph_break(site):
    def breaks(**env):
        job = site.torchrun("compiled_send.py", ranks=2, env=env)
        assert job.finish() == 0, job.output
        return sorted(re.findall(r"GRAPHS \d+ BREAKS \d+", job.output))

    alone = breaks(HANGSCOPE_DISABLE=1)
    assert len(alone) == 2
    assert breaks() == alone


@pytest.mark.parametrize("name", ["transitive_wait", slow("skipped_collective")])
def test_saved_dumps_give_the_same_culprit_here_and_open_in_torchfrtrace(site, name):
    start(site, name)
    live = verdict(site, "hung")["findings"][0]
    site.ask("request", "nccl-trace", "--save", "dumps", "--call-sites", "--timeout", 100)
    (saved,) = site.ask("analyze", "dumps", status=1)["findings"]
    assert [saved[key] for key in ("kind", "culprits", "waiting")] == [
        live[key] for key in ("kind", "culprits", "waiting")
    ]
    peer = os.path.join(os.path.dirname(torch_python()), "torchfrtrace")
    if site.run(peer, "--help").returncode != 0:
        pytest.skip("this PyTorch's torchfrtrace does not start, as in 2.8")
    result = site.run(peer, "dumps", "--prefix", "nccl_trace_rank_")
    assert result.returncode == 0, result.stderr
    assert "gloo:all_" in result.stdout + result.stderr
