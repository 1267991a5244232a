"""A verdict follows a wait to its end, and shows where the ranks part."""

import json
import re
import subprocess

import pytest
from harness import full_only, slow, wait_for
from watching import incidents, only_incident, watch


def start(site, how, script="causes", ranks=3, **env):
    job = site.torchrun(f"{script}.py", ranks=ranks, env={"HOW": how, "CULPRIT": 1} | env)
    return job.wait_for_output("FAULT-ARMED")


def finding_in(site, state, *flags, may_blame=(1,)):
    def reached(answer):
        assert {rank for one in answer["findings"] for rank in one["culprits"]} <= set(may_blame)
        return answer["state"] == state

    (finding,) = site.ask_until(reached, "diagnose", *flags)["findings"]
    return finding


def case(*values, default=False):
    return pytest.param(*values) if default else slow(*values)


@pytest.mark.parametrize(
    ("how", "env", "function", "cause"),
    [
        case("lock_across_barrier", {}, "hold", r"holds the lock on \S+/cache.lock", default=True),
        case("lock_across_barrier", {"LOCK": "flock"}, "hold", r"holds the lock on \S+/cache.lock"),
        case(
            "lock_across_barrier", {"LOCK": "soft"}, "hold", r"holds the lock file \S+/cache.lock"
        ),
        case(
            "lock_across_barrier", {"LOCK": "polled"}, "hold", r"holds the lock on \S+/cache.lock"
        ),
        case(
            "lock_across_barrier", {"LOCK": "packaged"}, "hold", r"holds the lock on \S+/cache.lock"
        ),
        case("lock_across_usual_call", {}, "<lambda>", r"holds the lock on \S+/cache.lock"),
        case("stuck_holder", {}, "hold", r"cache.lock, which rank 1 holds"),
        case("full_pipe", {}, "full_pipe", r"encoder.py.*only rank 1 has the other end"),
        case("forked_lock", {}, "forked_lock", r"with table_lock:.*it was forked"),
        case(
            "dead_worker", {}, "dead_worker", r"its child, pid \d+, died of SIGKILL", default=True
        ),
        case("poll", {"PERIOD": 0.5}, "poll", r"time.sleep\(float"),
        case("poll", {"PERIOD": 4}, "poll", r"time.sleep\(float"),
        case("lingering_thread", {}, "fetch", r"no daemon.*uploader"),
        case(
            "group_order",
            {},
            "group_order",
            r"made weights \[0,2\].*made rewards \[1-2\]",
            default=True,
        ),
    ],
)
def test_the_culprit_is_named_with_its_cause(site, how, env, function, cause):
    job = start(site, how, **env)
    finding = finding_in(site, "hung")
    assert (finding["culprits"], finding["where"]["function"]) == ([1], function)
    assert re.search(cause, site.collector("diagnose").stdout, re.DOTALL)
    assert job.warnings == []


@pytest.mark.parametrize(
    ("how", "state", "suspects", "cause"),
    [
        case("skipped_key", "hung", [1], "key rewards/step-8, which has not come", default=True),
        case("stale_lock", "hung", [], "build.lock, which no process holds", default=True),
        case("lock_kept_all_along", "hung", [0, 1, 2], "leader.lock"),
        case("lock_on_a_timer", "hung", [1], "cache.lock"),
        case("lock_of_unknown_kind", "hung", [0, 2], "may be waiting for another rank"),
        case("group_of_members_only", "hung", [0, 1, 2], "new_group"),
        case("lock_of_a_thread", "slow", [2], "cache.lock"),
        case("silent_server", "hung", [1, 2], "whose other end is in rank 2"),
    ],
)
def test_nobody_is_convicted_where_either_end_may_be_right(site, how, state, suspects, cause):
    start(site, how)
    finding = finding_in(site, state, may_blame=[])
    assert finding["suspects"] == suspects
    assert cause in finding["summary"]


@pytest.mark.parametrize("how", [case("long_sleep", default=True), case("working_holder")])
def test_a_wait_that_will_end_is_slow(site, how):
    start(site, how)
    finding = finding_in(site, "slow")
    assert (finding["kind"], finding["culprits"]) == ("busy", [1])


@full_only
def test_the_watchdog_tells_a_slow_poll_from_one_sleep(site):
    job = watch(site, "causes", "--hang-after", 3, culprit=1, ranks=3, HOW="poll", PERIOD=8)
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"]) == ("hung", [1])


@full_only
def test_only_the_thread_that_has_the_future_is_offered(site):
    start(site, "stuck_future")
    assert [one["thread"] for one in finding_in(site, "hung")["waits_on"]] == ["fetcher_0"]


@full_only
def test_ranks_are_seen_to_part_inside_a_trainer(site):
    start(site, "flag", "branches")
    finding = finding_in(site, "hung", "--locals")
    assert [(side["line"]["function"], side["in"]["function"]) for side in finding["parted"]] == [
        ("_run", "evaluate"),
        ("_run", "training_step"),
    ]
    assert "_maybe_evaluate(job)" in [line["text"] for line in finding["source"]]
    report = site.collector("diagnose", "--locals").stdout
    assert "job.control.should_evaluate: True here, False on ranks 0,2" in report
    assert "job.shard: 'plain-value-odd' here" in report
    assert "NCCL_ALGO: Tree here, unset on ranks 0,2" in report
    assert "hidden-value" not in report
    assert len(report.splitlines()) <= 24


@pytest.mark.parametrize("flags", [case([], default=True), case(["--locals"])])
def test_variables_are_collected_only_if_asked_for(site, flags):
    job = watch(site, "branches", *flags, culprit=1, ranks=3, HOW="flag")
    _, finding = only_incident(site, job)
    (folder,) = incidents(site)
    packed = (folder / "snapshot.hangscope").read_bytes().partition(b"\n")[2]
    kept = subprocess.run(["zstd", "-d"], input=packed, capture_output=True, check=True).stdout
    kept += b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"_maybe_evaluate(job)" in kept
    assert b"hidden-value" not in kept
    # The page's graph shows each side in its own call.
    page = (folder / "report.html").read_text()
    assert sorted(re.findall(r'"doing":"in (\w+) #', page)) == ["all_reduce", "barrier"]
    assert (b"plain-value" in kept, "--locals" in finding["next_step"]) == (bool(flags), not flags)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        case("unused", "no gradient on rank 1 for vision.weight, vision.bias", default=True),
        case("skip", "9 forward passes on rank 1, and only 8 backward"),
        case("checkpoint", "distributed checkpoint on every rank"),
    ],
)
@full_only
def test_pytorchs_traps_are_named(site, how, cause):
    start(site, how, "branches")
    text = json.dumps(finding_in(site, "hung"))
    assert cause in text
    assert not re.search("hunter2|also-private", text)


@full_only
def test_a_tie_opens_with_the_rank_that_changed(site):
    start(site, "flag", "branches", ranks=2, CULPRIT=0)
    finding = finding_in(site, "hung", may_blame=[])
    assert finding["suspects"] == [0, 1]
    assert re.match(r"Rank 0 .*rank 0 left the order of earlier steps", finding["summary"])


@full_only
def test_attach_shows_where_ranks_part_and_what_differs(site):
    env = {"HOW": "flag", "CULPRIT": 1}
    job = site.torchrun("branches.py", ranks=3, env=env, alone=True).wait_for_output("FAULT-ARMED")

    def findings():
        result = site.run("hangscope", "attach", "--locals", "--json", job.pid)
        answer = json.loads(result.stdout)
        return answer["state"] == "hung" and answer["findings"]

    (finding,) = wait_for(findings, "a verdict")
    assert (finding["culprits"], finding["suspects"]) == ([], [1])
    assert finding["differences"][0]["name"] == "job.control.should_evaluate"
