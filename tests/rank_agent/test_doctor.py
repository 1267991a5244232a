import json
import os
import resource
import shutil
import socket
import subprocess
import sys

import pytest
from harness import ROOT, Site, free_port, torch_python

# For the checks that come before the trial, which then need not wait for it.
NO_PYTHON = {"PATH": "/nonexistent"}


def doctor(site, *arguments, status=0, env=NO_PYTHON, **options):
    result = site.run("hangscope", "doctor", "--json", *arguments, env=env, timeout=400, **options)
    assert (result.returncode, result.stderr) == (status, ""), result
    report = json.loads(result.stdout)
    assert report["ok"] == (status == 0)
    for check in report["checks"]:
        assert bool(check["remedy"]) == (check["outcome"] in ("warning", "failed")), check
    return {check.pop("name"): check for check in report["checks"]}


def failures(checks):
    return {
        name: f"{check['detail']}. {check['remedy']}"
        for name, check in checks.items()
        if check["outcome"] == "failed"
    }


def test_a_sound_host_passes_and_is_left_as_it_was(site):
    (site.folder / "tmp").mkdir()
    checks = doctor(site, "--", torch_python(), "train.py", env={"TMPDIR": site.folder / "tmp"})
    for name in ("install", "permission", "key", "broker", "descriptors", "python", "torch"):
        assert checks[name]["outcome"] == "ok", checks
    assert "read back" in checks["recorder"]["detail"]
    assert not site.key.exists()
    assert list((site.folder / "tmp").glob("hangscope*")) == []


def test_a_recorder_that_is_switched_off(site):
    checks = doctor(site, "--python", torch_python(), status=1, env={"TORCH_FR_BUFFER_SIZE": 0})
    assert failures(checks) == {
        "recorder": "TORCH_FR_BUFFER_SIZE=0 switches it off. Unset TORCH_FR_BUFFER_SIZE."
    }


def test_the_text_gives_each_remedy_under_its_failure(site):
    result = site.run("hangscope", "doctor", "--python", "/no/such\x1b")
    lines = result.stdout.splitlines()
    at = lines.index("FAILED   python       '/no/such\\x1b' is not a program")
    assert lines[at + 1].strip() == "Name the job's interpreter with --python PATH."
    assert (result.returncode, lines[-1][:10]) == (1, "1 failure,")


def test_a_python_that_skips_our_hooks_or_has_a_broken_torch(site):
    isolated = site.folder / "isolated"
    isolated.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    isolated.chmod(0o755)
    checks = doctor(site, "--python", isolated, status=1)
    assert "does not load our sitecustomize" in failures(checks)["python"]
    assert (checks["torch"]["outcome"], checks["recorder"]["outcome"]) == ("warning", "skipped")

    (site.folder / "torch.py").write_text("raise ImportError('libfoo.so is missing')")
    checks = doctor(site, "--python", sys.executable, status=1, env={"PYTHONPATH": site.folder})
    assert "ImportError: libfoo.so is missing" in failures(checks)["torch"]


def test_keys(site):
    site.run("hangscope", "keygen")
    assert doctor(site)["key"] == {"outcome": "ok", "detail": str(site.key), "remedy": ""}
    site.key.chmod(0o644)
    assert "chmod 600" in doctor(site)["key"]["remedy"]
    site.key.write_text("nonsense")
    assert "hangscope keygen" in failures(doctor(site, status=1))["key"]
    under_a_file = NO_PYTHON | {"HANGSCOPE_KEY_FILE": site.key / "key"}
    assert "none can be made" in failures(doctor(site, status=1, env=under_a_file))["key"]


def test_brokers(site):
    address = site.broker().address
    assert "accepts the key" in doctor(site, "--broker", address)["broker"]["detail"]
    site.key.write_text(64 * "1")
    assert "copy the key" in failures(doctor(site, "--broker", address, status=1))["broker"]
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = f"127.0.0.1:{other.getsockname()[1]}"
        assert "another port" in failures(doctor(site, "--broker", taken, status=1))["broker"]
    assert "HOST:PORT" in failures(doctor(site, "--broker", "nowhere", status=1))["broker"]


def test_the_brokers_address_follows_from_the_command(site):
    port = free_port()
    checks = doctor(site, "--", "torchrun", "--master-addr=127.0.0.1", f"--master-port={port}", "x")
    assert f"127.0.0.1:{26000 + (port + 1000) % 2000}" in checks["broker"]["detail"]


def test_too_few_descriptors(site):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    assert "ulimit -Hn" in failures(doctor(site, status=1, preexec_fn=limit))["descriptors"]


def test_a_missing_file_and_memory_that_may_not_be_read(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("it needs root, to run as another user")
    (tmp_path / "bin").mkdir()
    shutil.copy(ROOT / "build/bin/hangscope", tmp_path / "bin")
    # The kernel makes a program undumpable if its user may run it and not read it.
    (tmp_path / "bin/hangscope").chmod(0o711)
    with open(tmp_path / "bin/hangscope", "rb") as program, Site(tmp_path) as site:
        result = site.run(
            f"/proc/self/fd/{program.fileno()}",
            "doctor",
            env=NO_PYTHON,
            user=65534,
            pass_fds=[program.fileno()],
        )
    assert result.returncode == 1
    assert "FAILED   install" in result.stdout
    assert "FAILED   permission   its memory may not be read" in result.stdout


@pytest.mark.parametrize("code", [0, 803])
def test_a_simulated_driver(site, code):
    source = f"""extern "C" {{
        int cuDriverGetVersion(int* version) {{ *version = 12080; return 0; }}
        int cuInit(unsigned) {{ return {code}; }}
        int cuDeviceGetCount(int* count) {{ *count = 2; return 0; }}
        int ncclGetVersion(int* version) {{ *version = 22705; return 0; }} }}"""
    compile_it = ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", site.folder / "libcuda.so.1"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    (site.folder / "libnccl.so.2").symlink_to("libcuda.so.1")
    status = int(code != 0 and os.path.exists("/dev/nvidiactl"))
    checks = doctor(site, status=status, env=NO_PYTHON | {"LD_LIBRARY_PATH": site.folder})
    wanted = "CUDA 12.8, 2 GPUs" if code == 0 else "cuInit fails with error 803"
    assert wanted in checks["cuda driver"]["detail"]
    assert "2.27.5" in checks["nccl"]["detail"]
