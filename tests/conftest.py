import pytest

pytest.register_assert_rewrite("harness")

from harness import Site, python_of  # noqa: E402

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture(params=[*VERSIONS, "of the tests", "of the system"])
def python(request):
    return python_of(request.param)
