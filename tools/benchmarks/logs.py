"""`collector analyze` against `grep -c Error`, on a made-up log in which every rank dies."""

import json
import random
import sys
import tempfile

from measure import BIN, median_run

RANKS, CULPRIT, BYTES = 4096, 2749, 10**9


def traceback_of(rank: int) -> str:
    frames = "".join(
        f'[rank{rank}]:   File "/app/model/layer_{depth}.py", line {depth + 9}, in forward\n'
        f"[rank{rank}]:     return self.inner(hidden_states, attention_mask)\n"
        for depth in range(30)
    )
    lost = f"RuntimeError: [gloo/pair.cc:561] Connection closed by peer [10.0.0.7]:{rank}"
    error = "KeyError: 'label'" if rank == CULPRIT else lost
    return f"[rank{rank}]: Traceback (most recent call last):\n{frames}[rank{rank}]: {error}\n"


def main() -> None:
    numbers = random.Random(0)
    with tempfile.NamedTemporaryFile("w", suffix=".log") as log:
        step = 0
        while log.tell() < BYTES:
            step += 1
            loss = numbers.random()
            log.writelines(
                f"[rank{rank}]: 2027-01-04 09:15:{step % 60:02},{rank % 1000:03} INFO step {step} "
                f"loss {loss + rank / 1e5:.5f} lr 3.0e-04 tokens/s {41000 + rank}\n"
                for rank in range(RANKS)
            )
        log.writelines(map(traceback_of, range(RANKS)))
        log.flush()
        ours = median_run([BIN / "collector", "analyze", "--json", log.name], 5)
        peer = median_run(["grep", "-c", "Error", log.name], 5)
    if [one["culprits"] for one in json.loads(ours.output)["findings"]] != [[CULPRIT]]:
        sys.exit(f"collector analyze missed the culprit: {ours.output[:2000]}")
    if int(peer.output) != RANKS:
        sys.exit(f"grep counted {peer.output}")
    print(f"{RANKS} ranks, {BYTES / 1e9:.0f} GB of log (simulated)")
    print(f"  collector analyze  {ours.seconds:6.2f} s  {ours.megabytes:6.0f} MB")
    print(f"  grep -c Error      {peer.seconds:6.2f} s  {peer.megabytes:6.0f} MB")
    print(f"  {ours.seconds / peer.seconds:.1f} times as long")


if __name__ == "__main__":
    main()
