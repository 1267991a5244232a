"""What the NCCL plugin costs an event, beside one reading of the clock. No NCCL is involved."""

from measure import PROGRAMS, new_site

with new_site() as site:
    command = ["--nccl", "--no-watchdog", "--", PROGRAMS / "nccl-events"]
    output = site.run("hangscope", *command, env={"HANGSCOPE_NCCL_KERNELS": 1}, check=True).stdout
event_ns, clock_ns = map(float, output.split())
print(
    f"plugin: {event_ns:.0f} ns an event; the clock: {clock_ns:.0f} ns ({event_ns / clock_ns:.1f}x)"
)
