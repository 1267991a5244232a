"""Interpreters whose PyTorch runs its NCCL backend over the stand-ins in this folder."""

import os

import pytest

RIG_VERSIONS = ["2.14", "2.16"]


def rig_python(version):
    known = dict(item.split("=") for item in os.environ.get("TEST_RIGS", "").split())
    if version not in known:
        pytest.skip(f"TEST_RIGS has no PyTorch {version}; tools/test --full installs it")
    return known[version]
