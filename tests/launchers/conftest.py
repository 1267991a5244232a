import pytest
from hosts import several_hosts


@pytest.fixture
def hosts(tmp_path):
    with several_hosts(tmp_path, 2) as hosts:
        yield hosts


@pytest.fixture
def three_hosts(tmp_path):
    with several_hosts(tmp_path, 3) as hosts:
        yield hosts
