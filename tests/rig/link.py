"""`link.py ARCHIVES SITE_PACKAGES OUT` links the stand-ins for one CUDA build of torch.

Whatever torch imports and no archive defines becomes a stub. cuBLAS's succeed, and the rest say
their name and fail. Like NVIDIA's, the libraries are stripped but keep their unwinding tables.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

# The first pattern that matches a symbol decides its library: soname, pattern, a stub's result.
LIBRARIES = [
    ("libcuda.so.1", r"cu(?!File)[A-Z]", 801),
    ("libcudart.so.13", r"(__)?cuda[A-Z]", 801),
    ("libnccl.so.2", r"nccl[A-Z]", 5),
    ("libcublasLt.so.13", r"cublasLt", 0),
    ("libcublas.so.13", r"cublas", 0),
    ("libcusparseLt.so.0", r"cusparseLt", 1),
    ("libcusparse.so.12", r"cusparse", 1),
    ("libcudnn.so.9", r"cudnn", 1),
    ("libcufft.so.12", r"cufft", 1),
    ("libcufile.so.0", r"cuFile", 1),
    ("libcupti.so.13", r"cupti", 999),
    ("libcurand.so.10", r"curand", 1),
    ("libnvrtc.so.13", r"nvrtc", 1),
    ("libnvshmem_host.so.3", r"nvshmem\w*@", 1),
]

# PyTorch insists that the heuristic finds an algorithm.
SPECIAL_STUBS = {
    "cublasLtMatmulAlgoGetHeuristic": "(void* a, void* b, void* c, void* d, void* e, void* f,"
    " void* g, int wanted, void* results, int* found) { *found = 1; return 0; }"
}


def symbols(path: Path, *which: str) -> set[str]:
    listing = subprocess.check_output(["nm", "--format=just-symbols", *which, path], text=True)
    return set(listing.split())


def stub(name: str, result: int) -> str:
    say = f'fputs("stand-in: {name} is a stub\\n", stderr);' if result else ""
    return f"int {name}{SPECIAL_STUBS.get(name, f'() {{ {say} return {result}; }}')}\n"


def link(library: Path, pattern: str, result: int, wanted: set[str], archive: Path) -> None:
    inputs: list[str | Path] = []
    defined: set[str] = set()
    if archive.exists():
        inputs += ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", "-lstdc++"]
        defined = {name for name in symbols(archive, "--defined-only") if re.match(pattern, name)}
    if (driver := library.with_name("libcuda.so.1")) != library:
        # The old tag goes before LD_LIBRARY_PATH, which may hold a real driver.
        inputs += ["-Wl,--as-needed", driver, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    stubs = {symbol.partition("@")[0] for symbol in wanted} - defined
    version = max((symbol.partition("@")[2] for symbol in wanted), default="")
    exports = "".join(f"{name};" for name in sorted(defined | stubs))
    with tempfile.NamedTemporaryFile("w") as script:
        print(
            f"{version} {{ {exports and 'global:'} {exports} local: *; }};", file=script, flush=True
        )
        flags = ["-shared", "-fPIC", "-s", f"-Wl,-soname,{library.name},-z,defs"]
        flags += [f"-Wl,--version-script={script.name}", "-xc", "-", "-xnone"]
        source = "#include <stdio.h>\n" + "".join(stub(name, result) for name in sorted(stubs))
        subprocess.run(["gcc", *flags, *inputs, "-o", library], input=source, text=True, check=True)


def main(archives: Path, site_packages: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    torch = site_packages.glob("torch/lib/*.so")
    imported = set().union(*(symbols(path, "-D", "-u") for path in torch))
    for soname, pattern, result in LIBRARIES:
        wanted = {symbol for symbol in imported if re.match(pattern, symbol)}
        imported -= wanted
        archive = archives / f"librig_{soname.split('.')[0].removeprefix('lib')}.a"
        link(out / soname, pattern, result, wanted, archive)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
