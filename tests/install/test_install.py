"""Each way to install, used from outside the checkout and with what it was built from gone."""

import gzip
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import BIN, JOBS, PARKED, ROOT, Site, full_only, functions, python_of, torch_python
from launching import ARMED, expect_absent

# The same flags as build/ has, so that ccache has it all.
AS_IN_BUILD = {"CMAKE_ARGS": "-DHANGSCOPE_WERROR=ON"}


def run(*command, env=None, **options):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | (env or {})
    result = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def site_of(prefix, folder):
    folder.mkdir()
    site = Site(folder, prefix / "bin")
    del site.env["PYTHONPATH"]
    return site


def expect_a_diagnosis(prefix, folder):
    with site_of(prefix, folder) as site:
        site.torchrun("ddp.py", ranks=2, watch=[]).wait_for_output(ARMED)
        expect_absent(site, 1, 2)
        (rank, _) = site.wait_for_ranks(2)
        assert f"{prefix}/lib/libhangscope.so" in Path(f"/proc/{rank['pid']}/maps").read_text()


def expect_the_package(python, **env):
    code = "import hangscope\nwith hangscope.range('step'): print(hangscope.__file__)"
    package = Path(run(python, "-c", code, env=env, cwd="/").strip()).parent
    assert (package / "py.typed").exists()
    assert ROOT not in package.parents


def unpack(archive, folder):
    folder.mkdir()
    run("tar", "-xf", archive, "-C", folder, "--strip-components=1")
    return folder


def copy_of_the_source(folder):
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def pip_install(what, venv, python=sys.executable):
    run(python, "-m", "venv", venv)
    run(venv / "bin/pip", "install", what, env=AS_IN_BUILD)
    return venv


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved since")


def test_all_that_the_build_makes_is_installed(prefix):
    def files(folder):
        paths = [*folder.glob("bin/*"), *folder.glob("lib/**/*")]
        return {str(path.relative_to(folder)) for path in paths if "__pycache__" not in path.parts}

    assert files(BIN.parent) - files(prefix) <= {"bin/simulate-cluster"}
    assert (prefix / "share/doc/hangscope/LICENSE").exists()
    expect_the_package(sys.executable, PYTHONPATH=str(prefix / "share/hangscope/python"))


def test_a_cpp_program_built_against_the_installed_package_answers(prefix, tmp_path):
    build = tmp_path / "build"
    run("cmake", "-S", ROOT / "tests/install/consumer", "-B", build, "-G", "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}")  # fmt: skip
    run("cmake", "--build", build)
    with site_of(prefix, tmp_path / "site") as site:
        env = {"RANK": 0, "WORLD_SIZE": 1}
        job = site.launch(build / "library_user", broker="127.0.0.1:0", env=env)
        job.wait_for_output("READY")
        site.wait_for_ranks(1)
        assert "main" in functions(site.ask("request", "stacks")["groups"][0])
        site.ask("request", "profile", "--duration", "1", "-o", "trace.json.gz")
        assert '"load"' in gzip.decompress((site.folder / "trace.json.gz").read_bytes()).decode()
        assert "hello, you" in site.collector("request", "greet", "name=you").stdout
        assert job.finish() == 0


@full_only
def test_pip_installs_from_a_git_url(tmp_path):
    source = copy_of_the_source(tmp_path / "source")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=source)
    venv = pip_install(f"git+file://{source}", tmp_path / "venv")
    shutil.rmtree(source)
    expect_the_package(venv / "bin/python")
    expect_a_diagnosis(venv, tmp_path / "site")
    run(venv / "bin/pip", "uninstall", "--yes", "hangscope")
    assert [path for path in venv.rglob("*hangscope*") if path.is_file()] == []


@full_only
def test_pip_installs_from_a_checkout(tmp_path):
    source = copy_of_the_source(tmp_path / "source")
    venv = pip_install(source, tmp_path / "venv")
    shutil.rmtree(source)
    expect_a_diagnosis(venv, tmp_path / "site")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    source = copy_of_the_source(folder / "source")
    wheel, archive = run(source / "tools/package", folder, env=AS_IN_BUILD).split()
    shutil.rmtree(source)
    return Path(wheel), Path(archive)


@full_only
def test_the_archive_serves_alone_and_has_a_notice_for_all_that_it_carries(packages, tmp_path):
    prefix = unpack(packages[1], tmp_path / "prefix")
    expect_a_diagnosis(prefix, tmp_path / "site")
    index = (prefix / "share/doc/hangscope/notices/INDEX").read_text()
    carried = [path.name for path in (prefix / "lib/hangscope/carried").iterdir()]
    assert "libzmq.so.5" in carried
    assert [name for name in carried if f"\n{name}: " not in index] == []


@full_only
@pytest.mark.parametrize("version", ["3.10", "3.14t", "3.15"])
def test_the_wheel_suits_every_python(packages, tmp_path, version):
    venv = pip_install(packages[0], tmp_path / "venv", python_of(version))
    expect_the_package(venv / "bin/python")
    with site_of(venv, tmp_path / "site") as site:
        site.launch(venv / "bin/python", "-c", PARKED, env={"RANK": 0}).wait_for_output("READY")
        site.ask_until(lambda answer: "parked" in str(answer), "request", "stacks")


@full_only
def test_the_wheel_diagnoses_a_hang_in_a_root_with_only_an_old_glibc(packages, tmp_path):
    python = Path(torch_python())
    torch_prefix = python.parent.parent
    if "OLD_GLIBC" not in os.environ or not (torch_prefix / "conda-meta").exists():
        pytest.skip("it needs glibc, Python and PyTorch from conda-forge")
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    assert "-py3-none-manylinux_2_34_" in packages[0].name
    assert any(name.endswith("/LICENSE") for name in zipfile.ZipFile(packages[0]).namelist())

    root, glibc = tmp_path / "root", Path(os.environ["OLD_GLIBC"])
    shutil.copytree(next(glibc.glob("*/sysroot/lib64")), root / "lib64")
    shutil.copy(glibc / "lib/libgcc_s.so.1", root / "lib64")
    shutil.copytree(JOBS, root / "jobs")
    shutil.copy(packages[0], root)
    (root / "etc").mkdir()
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:\n")
    mounted = ["/proc", "/dev", str(torch_prefix)]
    for folder in [*mounted, "/tmp"]:
        (root / folder[1:]).mkdir(parents=True)
    mounts = "".join(f"mount --rbind {folder} {root}{folder}; " for folder in mounted)
    script = f'{mounts} ip link set lo up; exec chroot {root} "$@"'
    inside = [shutil.which("unshare"), "--mount", "--net", "sh", "-ec", script, "sh"]

    with Site(tmp_path) as site:
        site.env = {"PATH": os.environ["PATH"], "HOME": "/tmp", "GLOO_SOCKET_IFNAME": "lo"}
        for command in (
            [python, "-m", "venv", "--system-site-packages", "/venv"],
            ["/venv/bin/pip", "install", "--no-index", f"/{packages[0].name}"],
        ):
            assert (result := site.run(*inside, *command)).returncode == 0, result
        launcher = ["/venv/bin/hangscope", "--on-hang", "terminate", "--", "/venv/bin/python"]
        env = {"MEETING": "tcp://127.0.0.1:29500"}
        job = site.start(*inside, *launcher, "/jobs/ddp.py", 2, env=env)
        job.wait_for_output("ending the job")
        assert job.finish() == 124
        page, verdict = job.warnings[:2]
        assert "the page is at" in page
        assert "Rank 1 " in verdict
        assert "never entered all_reduce" in verdict
        assert "next_batch" in job.output
