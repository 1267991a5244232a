"""`collector analyze` against torchfrtrace, on made-up dumps of a job that one rank holds up."""

import json
import pickle
import sys
import tempfile
from pathlib import Path

from measure import BIN, median_run
from recorder_dumps import Call, Group, dump

RANKS, ENTRIES, TENSOR_PARALLEL, CULPRIT = 256, 2000, 8, 77


def calls_of(rank: int) -> list[Call]:
    row, column = divmod(rank, TENSOR_PARALLEL)
    first = rank - column
    world = Group("0", tuple(range(RANKS)), "default_pg")
    tp = Group(str(1 + row), tuple(range(first, first + TENSOR_PARALLEL)), "tp")
    dp = Group(str(1 + RANKS + column), tuple(range(column, RANKS, TENSOR_PARALLEL)), "dp")
    step = [Call(tp, elements=4096)] * 8 + [Call(dp, elements=1 << 20), Call(world, elements=1)]
    calls = (step * (ENTRIES // len(step)))[:-1]
    return calls if rank == CULPRIT else [*calls, Call(world, elements=1, finished=False)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rank in range(RANKS):
            (folder / f"rank_{rank}").write_bytes(pickle.dumps(dump(calls_of(rank)), protocol=2))
        size = sum(path.stat().st_size for path in folder.iterdir())
        ours = median_run([BIN / "collector", "analyze", "--json", folder], 5)
        peer = median_run([Path(sys.executable).with_name("torchfrtrace"), folder], 1)
    if [f["culprits"] for f in json.loads(ours.output)["findings"]] != [[CULPRIT]]:
        sys.exit(f"collector analyze missed the culprit: {ours.output}")
    if f"{{{CULPRIT}}}" not in peer.output:
        sys.exit(f"torchfrtrace did not get as far as the culprit: {peer.output[-2000:]}")
    print(f"{RANKS} ranks of {ENTRIES} entries, {size / 1e6:.0f} MB of pickles (simulated)")
    print(f"  collector analyze  {ours.seconds:6.2f} s  {ours.megabytes:6.0f} MB")
    print(f"  torchfrtrace       {peer.seconds:6.2f} s  {peer.megabytes:6.0f} MB")
    print(
        f"  {peer.seconds / ours.seconds:.0f}x faster, "
        f"in 1/{peer.megabytes / ours.megabytes:.0f} of the memory"
    )


if __name__ == "__main__":
    main()
