"""`collector analyze` on archives."""

import gzip
import os
import shutil
import tarfile
import zipfile

import pytest
from collector.dump_folders import expect_rank_2, pickled, save
from harness import ROOT, one_line


def pack(site, kind, name="packed", folder="dumps"):
    archive = shutil.make_archive(site.folder / name, kind, site.folder / folder)
    shutil.rmtree(site.folder / folder)
    return archive


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_an_archive_gives_the_same_verdict(site, kind):
    save(site, "dumps/träce/rank_{rank}.gz", lambda data: gzip.compress(pickled(data)))
    archive = pack(site, kind)
    expect_rank_2(site, archive)
    expect_rank_2(site, ".")
    os.rename(archive, site.folder / "download")
    expect_rank_2(site, "download")


def test_each_host_may_have_its_own_archive(site):
    save(site, "dumps/node{host}/trace_{rank}")
    pack(site, "gztar", "dumps/node1", "dumps/node1")
    expect_rank_2(site)
    pack(site, "zip", "dumps/node0", "dumps/node0")
    expect_rank_2(site, pack(site, "zip"))


def test_names_in_an_archive_never_reach_the_disk(site):
    paths = save(site)
    with tarfile.open(site.folder / "dumps/packed.tar", "w") as archive:
        for path in paths:
            archive.add(path, f"../{path.name}")
    before = set(site.folder.rglob("*"))
    expect_rank_2(site, "dumps/packed.tar")
    assert set(site.folder.rglob("*")) == before


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_a_damaged_archive_is_refused_and_kept(site, kind):
    save(site)
    archive = site.folder / pack(site, kind)
    whole = archive.read_bytes()
    assert "both read and written" in one_line(site.collector("analyze", ".", "-o", archive))
    for damaged in (whole[: len(whole) // 2], whole[:200] + bytes(4) + whole[204:]):
        archive.write_bytes(damaged)
        assert f"cannot unpack {archive}: it is" in one_line(site.collector("analyze", archive))


def test_archives_nest_only_so_deep(site):
    content = b""
    for _ in range(4):
        with zipfile.ZipFile(site.folder / "outer.zip", "w") as archive:
            archive.writestr("inner.zip", content)
        content = (site.folder / "outer.zip").read_bytes()
    assert "nest over 3 deep" in one_line(site.collector("analyze", "outer.zip"))


def test_a_packed_incident_is_reopened(site):
    snapshot = min((ROOT / "tests/compatibility").rglob("*.hangscope"))
    (site.folder / "incident").mkdir()
    shutil.copy(snapshot, site.folder / "incident/snapshot.hangscope")
    verdict = site.collector("analyze", "incident")
    assert verdict.returncode == 1
    assert site.collector("analyze", pack(site, "zip", folder="incident")).stdout == verdict.stdout
