"""Against torch.distributed.debug. Its simulated workers give what our simulated ranks gave."""

import json
import pickle
import sys

from measure import Run
from simulated_job import simulated_job
from torch_workers import front_end


def compare(work: str, ours: Run, peer: Run) -> None:
    print(
        f"{work} (simulated)\n"
        f"  ours {ours.seconds:7.3f} s {ours.megabytes:5.0f} MB\n"
        f"  peer {peer.seconds:7.3f} s {peer.megabytes:5.0f} MB\n"
        f"  {peer.seconds / ours.seconds:.1f}x faster, "
        f"in 1/{peer.megabytes / ours.megabytes:.0f} of the memory",
        flush=True,
    )


def stacks(ranks: int) -> None:
    with simulated_job(ranks, "--frames=20") as job:
        ours = job.stacks()
        groups = json.loads(job.request("stacks", "--json", times=1).output)["groups"]
    line = '  File "{file}", line {line} in {function}\n'
    texts = {
        rank: "".join(line.format(**frame) for frame in group["frames"]).encode()
        for group in groups
        for rank in group["ranks"]
    }
    with front_end(ranks, texts.__getitem__) as server:
        runs = sorted((server.get("/stacks") for _ in range(5)), key=lambda one: one.seconds)
    if runs[2].output.count("train_step") != ranks:
        sys.exit("PyTorch's page lacks stacks")
    compare(f"Stacks of {ranks} ranks", ours, runs[2])


def collectives(ranks: int) -> None:
    with simulated_job(ranks, "--records=100") as job:
        table, verdict = job.request("nccl-trace"), job.verdict()
        job.request("nccl-trace", "--save", job.site.folder / "dumps", times=1)

        def dump_of(rank: int) -> bytes:
            saved = job.site.folder / f"dumps/nccl_trace_rank_{rank}"
            return json.dumps(pickle.loads(saved.read_bytes())).encode()

        dumps = [dump_of(rank) for rank in range(ranks)]
    with front_end(ranks, dumps.__getitem__) as server:
        peer = server.get("/fr_trace_nccl")
    compare(f"The collective table of {ranks} ranks of 100 entries", table, peer)
    compare(f"The verdict on them, in {verdict.output}, against that table", verdict, peer)


def profile_start(ranks: int) -> None:
    with simulated_job(ranks, fault="none") as job:
        trace = job.site.folder / "trace.json"
        job.request("profile", "--duration=1", "-o", trace, times=1)
        first: dict[int, float] = {}
        for event in json.loads(trace.read_text())["traceEvents"]:
            if event["ph"] == "X" and event["name"].startswith("<module>"):
                first[event["pid"]] = min(event["ts"], first.get(event["pid"], event["ts"]))
    with front_end(ranks, lambda rank: b"") as server:
        server.get("/profile?duration=1")
    starts = server.workers.profile_starts
    if len(first) != ranks or len(starts) != ranks:
        sys.exit(f"ranks are missing: {len(first)} and {len(starts)} of {ranks} took a profile")
    print(
        f"From the first to the last start of a profile, {ranks} ranks (simulated)\n"
        f"  ours {(max(first.values()) - min(first.values())) / 1e3:7.1f} ms\n"
        f"  peer {(max(starts) - min(starts)) * 1e3:7.0f} ms"
    )


if __name__ == "__main__":
    stacks(1024)
    stacks(4096)
    collectives(1024)
    profile_start(1024)
