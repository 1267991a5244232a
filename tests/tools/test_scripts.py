import os
import re
import subprocess

from harness import ROOT, full_only, torch_python
from rig.rigs import rig_python


def run(*command, **env):
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


def test_the_demo_finds_its_hang():
    result = run("tools/demo", TORCH_PYTHON=torch_python())
    assert result.returncode == 0, result.stderr
    assert "next_batch (examples/hung_job.py" in result.stdout.replace(f"{ROOT}/", "")
    assert "group 2 (tp, gloo), members 2-3" in result.stdout
    assert re.search(r"HUNG for .* Rank 2 .* never entered", result.stdout)
    assert (ROOT / "hangscope-out/demo-trace.json.gz").exists()


def test_gpu_check_fails_without_a_gpu():
    result = run("tools/gpu-check", CUDA_VISIBLE_DEVICES="")
    assert result.returncode != 0
    assert "no GPU here" in result.stderr


def test_packed_programs_carry_their_libraries():
    assert run("tools/gpu-check", "--pack").returncode == 0
    libraries = run("ldd", "build/carry/bin/broker").stdout.splitlines()
    wanted = [line for line in libraries if "libzmq" in line or "libsodium" in line]
    assert wanted
    assert all("/lib/carried/" in line for line in wanted)
    assert run("build/carry/bin/collector", "--version").returncode == 0


@full_only
def test_gpu_checks_pass_on_the_rig_from_carried_programs(tmp_path):
    assert run("tools/gpu-check", "--pack").returncode == 0
    names = ["ddp_stuck_loader", "queued_collective", "two_torch_ranks", "overhead", "kernels"]
    check = ["tools/gpu/check.py", "build/carry/bin", tmp_path, "--rehearse"]
    result = run(rig_python("2.14"), *check, *names)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "4 ok, 1 skipped: a rehearsal on stand-ins, which are no GPU" in result.stdout
    assert re.search(r"skipped +kernels", result.stdout)
    assert "Rank 2" in run("build/bin/collector", "analyze", *tmp_path.iterdir()).stdout
