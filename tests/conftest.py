"""The servers that tests share. A test that harms a server starts its own."""

import asyncio
import os
import tempfile

import django
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support.gateway import Installation, clean_environment
from tests.support.loop import Loop
from tests.support.manifests import tool, unique
from tests.support.servers import PostgresServer, RedisServer
from tests.support.upstream import Upstream

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")

# Tests that import the product get an installation of their own, whatever the shell points to.
_own_folder = tempfile.TemporaryDirectory(prefix="toolplane-")
for _name in set(os.environ) - set(clean_environment()):
    del os.environ[_name]
os.environ.update(TOOLPLANE_DATA_DIR=_own_folder.name, DJANGO_SETTINGS_MODULE="toolplane.settings")
django.setup()
# The tests start hundreds of processes, and each would compile the product anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

UPSTREAM_SECRET = "marker-environment-secret"


def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests often wait. Few, since each worker starts its own shared servers."""
    return min((os.cpu_count() or 1) + 1, 6)


@pytest.fixture(scope="session")
def database():
    """Makes the control database usable in this process."""
    from toolplane.management.installation import initialise

    initialise()


@pytest.fixture
def loop():
    with asyncio.Runner() as runner:
        yield Loop(runner)


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def control_postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


def _shared(folder, **environment):
    (folder / "credentials").mkdir()
    credentials = {"ERPBRIDGE_CREDENTIALS_DIR": folder / "credentials", "UPSTREAM_SECRET": UPSTREAM_SECRET}
    return Installation(folder, **credentials, **environment)


@pytest.fixture(scope="session")
def memory_gateway(tmp_path_factory):
    """The default set-up: SQLite and the memory cache."""
    with _shared(tmp_path_factory.mktemp("memory")) as installation:
        yield installation.serve()


@pytest.fixture(scope="session")
def redis_gateway(tmp_path_factory, redis_server, control_postgres):
    """The set-up for several machines: PostgreSQL and Redis."""
    environment = {"REDIS_URL": redis_server.url, "DATABASE_URL": control_postgres.new_database()}
    with _shared(tmp_path_factory.mktemp("redis"), **environment) as installation:
        yield installation.serve()


@pytest.fixture(scope="session")
def redis_replica(redis_gateway):
    """A second server of `redis_gateway`'s installation."""
    return redis_gateway.installation.serve()


@pytest.fixture(params=["memory", "redis"])
def gateway(request):
    return request.getfixturevalue(f"{request.param}_gateway")


@pytest.fixture(params=["rest", "mcp"])
def interface(request):
    return request.param


@pytest.fixture
def make(gateway, upstream):
    def make_tool(path="/read", method="GET", module="default", **spec):
        name = unique("tool")
        gateway.apply(tool(name, {"endpoint": upstream.url + path, "method": method}, module=module, **spec))
        return name

    return make_tool


@pytest.fixture
def install(tmp_path_factory):
    """Makes installations for this test alone."""
    made = []

    def make(**environment):
        made.append(Installation(tmp_path_factory.mktemp("own"), **environment))
        return made[-1]

    yield make
    for installation in made:
        installation.__exit__()
