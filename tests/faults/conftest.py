import pytest

from tests.support.servers import RedisServer


@pytest.fixture
def redis():
    """A Redis that the test may harm."""
    with RedisServer() as server:
        yield server
