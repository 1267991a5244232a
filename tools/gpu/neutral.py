"""Takes the recording machine's paths and host name out of a snapshot."""

import re
import subprocess
from pathlib import PurePosixPath

import msgpack
from truth import JOBS

_PATH = re.compile(r"(?<![\w./])/[^\s\"',:()]+")
_LIBRARY = re.compile(r"/lib(?:64)?/python3[^/]*/.*")
_OF_ANY_MACHINE = ("/dev/", "/proc/", "/sys/", "/lib/", "/usr/lib/x86_64-linux-gnu/")


def _neutral_path(match: re.Match[str]) -> str:
    """It stays plain whose a file is: the user's, Python's, a package's or hangscope's."""
    path = match[0]
    if library := _LIBRARY.search(path):
        return ("/opt/venv" if "-packages/" in path else "/usr") + library[0]
    if "/_hangscope/" in path:
        return "/opt/hangscope" + path[path.index("/_hangscope/") :]
    if path.startswith(("/app/", *_OF_ANY_MACHINE)):
        return path
    return f"/opt/other/{PurePosixPath(path).name}"


def neutral(value: object, host: str) -> object:
    if isinstance(value, dict):
        return {key: neutral(item, host) for key, item in value.items()}
    if isinstance(value, list):
        return [neutral(item, host) for item in value]
    if isinstance(value, str):
        text = _PATH.sub(_neutral_path, value.replace(str(JOBS), "/app"))
        return re.sub(rf"(?<![\w/.]){re.escape(host)}(?![\w/])", "node-a", text)
    if isinstance(value, bytes | msgpack.ExtType) and value:
        raise ValueError("the snapshot holds binary data, which could hide a path")
    return value


def _zstd(flag: str, data: bytes) -> bytes:
    return subprocess.run(["zstd", flag], input=data, stdout=subprocess.PIPE, check=True).stdout


def neutral_snapshot(snapshot: bytes, host: str) -> bytes:
    header, body = snapshot.split(b"\n", 1)
    packed = msgpack.packb(neutral(msgpack.unpackb(_zstd("-d", body), strict_map_key=False), host))
    # With the size in its header, as hangscope writes a frame.
    return header + b"\n" + _zstd(f"--stream-size={len(packed)}", packed)
