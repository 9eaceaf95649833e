import pytest

from tests.postgres.newest import NewestPostgresServer
from tests.postgres.sources import Database
from tests.support.servers import PostgresServer


@pytest.fixture(scope="session")
def cluster():
    """Not the control database's, and with no autovacuum: the commits of either would end untracked entries."""
    with PostgresServer("autovacuum=off", "max_connections=600") as server:
        yield server


@pytest.fixture(scope="session")
def newest():
    with NewestPostgresServer("autovacuum=off") as server:
        yield server


@pytest.fixture
def make_database(cluster, memory_gateway):
    made = []

    def make(*setup, server=cluster, gateway=memory_gateway, **source):
        # Pruning borrows the source's pooled connections, and may commit.
        gateway.installation.postpone("prune_tracking_logs")
        made.append(Database(server, gateway, *setup, **source))
        return made[-1]

    yield make
    for each in made:
        each.admin.close()
        if each.server is cluster or isinstance(each.server, NewestPostgresServer):
            each.drop()


@pytest.fixture
def db(make_database):
    return make_database()


@pytest.fixture(params=[False, True], ids=["untracked", "tracked"])
def tracked(request):
    return request.param
