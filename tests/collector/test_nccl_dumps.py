"""Generated dumps in the forms that ProcessGroupNCCL writes, in which entries mislead."""

import collections
import json
import pickle
import random

import pytest

# An entry's state, whether it is retired, and whether pg_status has counted it.
DONE = ("completed", True, True)
JUST_DONE = ("completed", False, True)
QUEUED = ("scheduled", False, True)
STARTED = ("started", False, True)
CONNECTING = ("completed", False, False)
IN_BATCH = ("scheduled", False, False)
# With blocking waits, nothing is retired or counted.
UNWATCHED_DONE, UNWATCHED_QUEUED = CONNECTING, IN_BATCH


class Job:
    def __init__(self, size):
        self.ranks = range(size)
        self.entries = [[] for _ in self.ranks]
        self.counts = collections.Counter()
        self.status = [{} for _ in self.ranks]

    def record(self, rank, name, fate, counted_as, size=None, group=0, **more):
        state, retired, counted = fate
        shapes = [] if size is None else [[size]]
        self.entries[rank].append({
            "record_id": len(self.entries[rank]), "pg_id": group, "process_group": (str(group), ""),
            "collective_seq_id": self.counts[rank, group, "collective"],
            "p2p_seq_id": self.counts[rank, group, "p2p"], "profiling_name": f"nccl:{name}",
            "time_created_ns": 10**18 + len(self.entries[rank]), "input_sizes": shapes,
            "input_dtypes": ["Float"] * len(shapes), "output_sizes": shapes, "state": state,
            "time_discovered_completed_ns": 10**18 + 9999 if state == "completed" else None,
            "retired": retired, "is_p2p": name.startswith(("send", "recv")), **more,
        })  # fmt: skip
        keys = ["last_enqueued_collective", "last_completed_collective"]
        status = self.status[rank].setdefault(str(group), dict.fromkeys(keys, -1))
        for key, reached in zip(keys, (counted, retired), strict=True):
            if reached:
                status[key] = self.counts[rank, group, counted_as]

    def all_reduce(self, ranks=None, fate=DONE, group=0, **more):
        for rank in self.ranks if ranks is None else ranks:
            self.counts[rank, group, "collective"] += 1
            self.record(rank, "all_reduce", fate, "collective", 8, group, **more)

    def send(self, rank, peer, fate):
        self.counts[rank, 0, "p2p"] += 1
        self.record(rank, f"send {rank}->{peer}", fate, "p2p", 8)

    def batch(self, rank, calls, fate=DONE, kind="p2p"):
        self.counts[rank, 0, kind] += 1
        for name, size in calls:
            self.record(rank, name, IN_BATCH, kind, size)
        self.record(rank, "coalesced", fate, kind)

    def pass_down(self):
        for rank in self.ranks[1:]:
            self.batch(rank - 1, [(f"send {rank - 1}->{rank}", 8)])
            self.batch(rank, [(f"recv {rank}<-{rank - 1}", 8)])

    def verdict(self, site, ring=2000):
        folder = site.folder / "dumps"
        folder.mkdir(exist_ok=True)
        config = {group: {"ranks": str(list(self.ranks))} for group in "01"}
        for rank in self.ranks:
            dump = {"version": "2.10", "pg_config": config, "pg_status": self.status[rank]}
            entries = self.entries[rank][-ring:]
            (folder / f"rank_{rank}").write_bytes(pickle.dumps(dump | {"entries": entries}, 2))
        result = site.collector("analyze", "--json", folder)
        assert result.returncode in (0, 1, 3), result
        return json.loads(result.stdout)

    def findings(self, site, ring=2000):
        found = self.verdict(site, ring)["findings"]
        return [(one["kind"], one["culprits"], one["suspects"]) for one in found]


def test_a_healthy_job_has_no_finding_wherever_its_ring_is_cut(site):
    job = Job(3)
    for _ in range(3):
        job.pass_down()
        job.pass_down()
        job.all_reduce()
        for rank in job.ranks:  # An uneven all_gather, and then a batch that lists no members.
            job.batch(rank, [("broadcast", size) for size in (4, 5, 6)], kind="collective")
            job.batch(rank, [], kind="collective")
    for ring in range(1, len(job.entries[1]) + 1):
        assert job.findings(site, ring) == [], ring


def test_a_stuck_stage_is_found_wherever_the_ring_is_cut(site):
    job = Job(4)
    for _ in range(6):
        job.pass_down()
    for rank in (1, 2, 3):
        job.batch(rank, [(f"recv {rank}<-{rank - 1}", 8)], QUEUED)
    for ring in range(2, 27):
        assert job.findings(site, ring) == [("absent", [0], [])], ring


@pytest.mark.parametrize("collectives_before", [1, 6])
def test_a_rank_that_is_still_connecting_waits_for_its_peer(site, collectives_before):
    job = Job(4)
    for _ in range(collectives_before):
        job.all_reduce()
    job.send(1, 2, CONNECTING)
    job.all_reduce([0, 3], QUEUED)
    assert job.findings(site) == [("absent", [2], [])]


def test_a_call_that_is_about_to_be_retired_has_finished(site):
    job = Job(4)
    job.all_reduce()
    job.all_reduce([0, 1, 3])
    job.all_reduce([2], JUST_DONE)
    assert job.findings(site) == []


@pytest.mark.parametrize("last_group", [0, 1])
def test_entries_that_read_scheduled_again_convict_nobody(site, last_group):
    job = Job(4)
    for group in (0, 1, 0, 1):
        job.all_reduce([2], UNWATCHED_DONE, group)
        job.all_reduce([0, 1, 3], UNWATCHED_QUEUED, group)
    for _ in range(3):
        job.all_reduce([0, 1, 3], UNWATCHED_QUEUED, last_group)
    (finding,) = job.verdict(site)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("absent", [2])
    assert "all_reduce #3" in finding["summary"]


def test_a_gpu_that_has_not_started_what_the_others_have_is_the_suspect(site):
    job = Job(4)
    job.all_reduce(duration_ms=0.6)
    job.all_reduce([0, 1, 3], STARTED)
    job.all_reduce([2], QUEUED)
    assert job.findings(site) == [("stalled", [], [2])]
    assert "with a rerun under `hangscope`" in site.collector("analyze", "dumps").stdout


def test_no_order_of_entries_and_numbers_crashes(site):
    names = ["all_reduce", "coalesced", "allgather_coalesced", "send 0->1", "recv 1<-0", "gather"]
    fates = [DONE, JUST_DONE, QUEUED, STARTED, CONNECTING, IN_BATCH]
    for seed in range(150):
        dice, job = random.Random(seed), Job(3)
        for rank in [*job.ranks, *dice.choices(job.ranks, k=20)]:
            kind, group = dice.choice(["collective", "p2p"]), dice.randrange(2)
            job.counts[rank, group, kind] += dice.choice([-1, 0, 0, 1, 1, 1])
            size = dice.choice([None, 8])
            job.record(rank, dice.choice(names), dice.choice(fates), kind, size, group)
        assert job.verdict(site, dice.randrange(1, 12))["state"], seed
