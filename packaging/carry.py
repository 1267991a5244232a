"""Gathers the libraries that our programs need, with their notices, into a folder that is laid over
the install prefix. Prints the platform tag that the result deserves. tools/package runs it."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

USUAL_GLIBC = (2, 35)
# glibc, and the unwinder that it depends on itself, must be the machine's own.
SYSTEMS_OWN = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util|gcc_s)\.so")
# A header of each library that leaves code in the programs without being loaded by them.
COMPILED_IN = ["CLI/CLI.hpp", "archive.h", "msgpack.hpp", "nlohmann/json.hpp", "zmq.hpp"]
LICENCES = Path("/usr/share/common-licenses")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(binaries: list[Path]) -> dict[str, Path]:
    found = re.findall(r"^\s+(\S+) => (/.*) \(0x", output_of("ldd", *binaries), re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEMS_OWN.match(name)}


def glibc_needed(binary: Path) -> tuple[int, int]:
    references = output_of("objdump", "--private-headers", binary)
    # Packed relocations are asked for by a name, and came with 2.36.
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", references.replace("_ABI_DT_RELR", "_2.36"))
    return max(((int(major), int(minor)) for major, minor in versions), default=(2, 0))


def add_debian_notice(file: Path, notices: Path) -> str:
    """Returns where the file came from."""
    # dpkg knows some files under /lib and others under /usr/lib.
    pattern = "*" + str(file.resolve()).removeprefix("/usr")
    package = output_of("dpkg-query", "--search", pattern).partition(": ")[0]
    name, source = output_of(
        "dpkg-query",
        "--show",
        "--showformat=${Package}\t${source:Package} ${source:Version}",
        package,
    ).split("\t")
    notice = Path("/usr/share/doc", name, "copyright")
    shutil.copyfile(notice, notices / f"{name}.txt")
    for licence in re.findall(r"common-licenses/([\w.-]*\w)", notice.read_text(errors="replace")):
        if (LICENCES / licence).exists():
            shutil.copyfile(LICENCES / licence, notices / licence)
    return f"{name}.txt; {platform.freedesktop_os_release()['NAME']} source package {source}"


def carry(binaries: list[Path], prefix: Path, libstdcxx: Path | None) -> list[Path]:
    """Returns the copies."""
    carried = prefix / "lib/hangscope/carried"
    notices = prefix / "share/doc/hangscope/notices"
    for folder in (carried, notices):
        folder.mkdir(parents=True)
    origins = {name: add_debian_notice(Path("/usr/include", name), notices) for name in COMPILED_IN}
    for name, path in libraries_of(binaries).items():
        origins[name] = add_debian_notice(path, notices)
        if libstdcxx and name.startswith("libstdc++"):
            origins["libstdc++.a"] = origins[name]
            (record,) = libstdcxx.glob("conda-meta/libstdcxx-*.json")
            origins[name] = f"the same licence as libstdc++.a; conda-forge's {record.stem}"
            output_of("strip", "--strip-unneeded", "-o", carried / name, libstdcxx / "lib" / name)
        else:
            shutil.copyfile(path, carried / name)
    (notices / "INDEX").write_text(
        "What is carried or compiled in: its notice here; where its source is to be had.\n"
        f"A notice that points to {LICENCES} means the file of that name here.\n\n"
        + "".join(f"{name}: {origin}\n" for name, origin in sorted(origins.items()))
    )
    return list(carried.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libstdcxx", type=Path, help="a conda environment to take that from")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("binaries", type=Path, nargs="+")
    options = parser.parse_args()
    copies = carry(options.binaries, options.prefix, options.libstdcxx)
    needed = max(map(glibc_needed, options.binaries + copies))
    if needed > USUAL_GLIBC:
        print(
            f"package: these will need glibc 2.{needed[1]}. For older systems, build on Ubuntu "
            "22.04, or on Debian 12 with micromamba or conda installed.",
            file=sys.stderr,
        )
    print("manylinux_{}_{}_{}".format(*needed, platform.machine()))


if __name__ == "__main__":
    main()
