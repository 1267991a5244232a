"""Folders that are shared, cannot be written, or hang."""

import fcntl
import os
import sys

import pytest
from harness import free_port, is_running, one_line, wait_for
from serving import ON_ANY_PORT, Server
from watching import incidents

RANK = {"RANK": 0, "WORLD_SIZE": 2}
HOOK = ["--on-incident", 'echo "$HANGSCOPE_INCIDENT" >"$HOME/told"']
# Mounts a file system whose server never answers, and runs its arguments.
BESIDE_A_HUNG_MOUNT = """
import ctypes, os, subprocess, sys
options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
if ctypes.CDLL(None).mount(b"hung", b"hung", b"fuse", 0, options.encode()) == 0:
    print("MOUNTED", flush=True)
    subprocess.run(sys.argv[1:])
"""


def failing(site, *flags):
    return [site.programs / "hangscope", "--broker=127.0.0.1:0", *flags, "--", "sh", "-c",
            f"exec {sys.executable} -c '1/0' 2>/dev/null"]  # fmt: skip


def test_evidence_goes_to_the_state_folder_if_the_working_one_takes_none(site):
    (site.folder / "hangscope-out").touch()
    result = site.run(*failing(site, *HOOK), env=RANK)
    (folder,) = incidents(site, ".local/state/hangscope")
    assert f"the evidence is in {folder}" in result.stderr
    assert (site.folder / "told").read_text() == f"{folder}\n"


def test_a_job_with_no_home_and_no_working_folder_is_watched_all_the_same(site):
    site.run(*failing(site, "-o", "/dev/null/out"), env=RANK | {"HOME": "/dev/null"})
    assert len(incidents(site, "jobs/incidents")) == 1
    assert [path.name for path in (site.folder / "jobs").iterdir()] == ["incidents"]


def test_a_jobs_own_key_is_found_by_a_collector_that_has_another(site):
    site.run("hangscope", "keygen")
    site.parked_rank(env={"HOME": "/dev/null"})
    site.wait_for_ranks(1)


def test_a_job_on_several_hosts_takes_no_key_that_the_others_cannot_have(site):
    env = {"HOME": "/dev/null", "SLURM_JOB_NUM_NODES": 2}
    site.parked_rank(env=env).wait_for_output("cannot create the key")


def test_a_hung_output_folder_holds_up_neither_the_evidence_nor_the_command(site):
    (site.folder / "hung").mkdir()
    wrapper = ["--mount", sys.executable, "-c", BESIDE_A_HUNG_MOUNT]
    result = site.run(
        "/usr/bin/unshare", *wrapper, *failing(site, "-o", "hung/out", *HOOK), env=RANK
    )
    if "MOUNTED" not in result.stdout:
        pytest.skip("a FUSE file system cannot be mounted here")
    assert "its file system does not answer" in result.stderr
    (folder,) = incidents(site, ".local/state/hangscope")
    assert (site.folder / "told").read_text() == f"{folder}\n"


def test_a_key_file_that_stops_answering_is_not_read_again(site):
    command = [sys.executable, "-c", "import sys; sys.stdin.read(); sys.exit(3)"]
    job = site.launch(*command, env=RANK, broker="127.0.0.1:0", watch=["--every", 1])
    wait_for(lambda: incidents(site, "hangscope-out/snapshots"), "the watchdog to connect")
    watchdog = job.child("collector")
    site.key.unlink()
    os.mkfifo(site.key)
    assert job.finish() == 3
    assert (len(incidents(site)), is_running(watchdog)) == (1, False)


def test_a_log_that_takes_nothing_holds_up_neither(site):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    site.start(*failing(site, *HOOK), env=RANK, stderr=writer)
    wait_for((site.folder / "told").exists, "the command")
    assert len(incidents(site)) == 1
    os.close(reader)
    os.close(writer)


def test_a_page_lists_no_incident_of_another_job(site):
    site.run(*failing(site), env=RANK | {"HANGSCOPE_JOB": "earlier"})
    job = site.launch("cat", watch=ON_ANY_PORT)
    assert Server(job).api("incidents") == {"incidents": []}
    alone = site.start("collector", "serve", f"--broker=127.0.0.1:{free_port()}", *ON_ANY_PORT)
    assert len(Server(alone).api("incidents")["incidents"]) == 1


def test_listing_jobs_removes_only_our_own_stale_entries(site):
    jobs = site.folder / "jobs"
    job = site.parked_rank()
    job.kill()
    theirs = {jobs / name for name in ("train.job", "resnet.job", "hangscope-1.job", "my.key")}
    for path in theirs:
        path.write_text("#!/bin/sh\n#SBATCH\nsrun train")
    os.mkfifo(jobs / "pipe.job")
    assert "no job of yours" in one_line(site.collector("status"))
    assert set(jobs.iterdir()) == theirs | {jobs / "pipe.job"}
