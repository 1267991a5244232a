"""What a profile costs a job's step time, with a core to spare.

One rank trains on a core of its own. Windows with and without a profile take turns, so that a
drift in the machine's speed falls on both alike.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from measure import new_site
from support.processes import wait_for
from support.sites import ROOT, torchrun

# On a virtual machine, two windows without a profile differ by a tenth. So it takes many.
ROUNDS, SECONDS = 200, 0.5


def train() -> None:
    import hangscope
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    layer = torch.nn.TransformerEncoderLayer(64, 4, 256)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(layer, layer))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(32, 8, 64)
    os.sched_setaffinity(0, {int(os.environ["TRAINING_CORE"])})
    with open("steps", "w", buffering=1) as log:
        while True:
            began = time.time()
            with hangscope.range("step"):
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                optimizer.step()
            print(began, time.time(), file=log)


def main(flags: list[str]) -> None:
    spare, *_, training = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {spare})
    env = {"TRAINING_CORE": training, "PYTHONPATH": ROOT / "build/python"}
    with new_site() as site:
        site.launch(*torchrun(sys.executable, 1), Path(__file__).resolve(), env=env)
        log, trace = site.folder / "steps", site.folder / "trace.json"
        wait_for(lambda: log.exists() and log.stat().st_size > 5000, "the first steps", 240)
        starts = []
        for _round in range(ROUNDS):
            summary = site.ask("request", "profile", f"--duration={SECONDS}", "-o", trace, *flags)
            if not summary.get("samples") or summary["notes"]:
                sys.exit(f"the profile failed: {summary}")
            head = trace.read_text()[:200].partition('"baseTimeNanoseconds":')[2]
            starts.append((int(head.partition(",")[0]) / 1e9, time.time()))
            time.sleep(SECONDS)
        steps = [tuple(map(float, line.split())) for line in log.read_text().splitlines()[:-1]]

    def step_time(start: float) -> float:
        return statistics.mean(b - a for a, b in steps if start <= a and b <= start + SECONDS)

    extra = [100 * (step_time(on) / step_time(off) - 1) for on, off in starts]
    error = 1.25 * statistics.stdev(extra) / len(extra) ** 0.5
    print(f"{ROUNDS} pairs of windows; a step takes {1000 * step_time(starts[0][1]):.1f} ms")
    print(f"  request profile {' '.join(flags)}: {statistics.median(extra):+.2f}% ± {error:.2f}%")


if __name__ == "__main__":
    train() if "TRAINING_CORE" in os.environ else main(sys.argv[1:])
