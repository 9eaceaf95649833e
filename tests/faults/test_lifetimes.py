"""Connections and threads end with their source, or with their runtime."""

import subprocess
import sys
import threading

import psycopg
import pytest

from cachegov.outcome import CallOptions
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import eventually, in_background
from toolplane.runtime import running
from toolplane.trial import call_as
from tools.identity.callers import Impersonation
from tools.manifests.applying import apply
from tools.manifests.documents import Document


@pytest.fixture
def database_url(control_postgres):
    return control_postgres.new_database()


def connections_to(control_postgres, url):
    with psycopg.connect(control_postgres.url()) as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"
        return {pid for (pid,) in connection.execute(query, [url.rpartition("/")[2]])}


def sql_tool(name, url):
    execution = {"type": "postgres", "source": name, "sql": "SELECT 1"}
    return manifest("Source", name, type="postgres", url=url), tool(name, execution, cache=CACHED)


@pytest.mark.parametrize("ending", ["edited", "deleted"])
def test_a_sources_connections_close_when_it_ends(memory_gateway, control_postgres, database_url, ending):
    name = unique("source")
    memory_gateway.apply(*sql_tool(name, database_url))
    assert memory_gateway.user().call(name).error is None
    opened = connections_to(control_postgres, database_url)
    assert len(opened) >= 2
    if ending == "edited":
        memory_gateway.apply(manifest("Source", name, type="postgres", url=database_url, region="eu"))
    else:
        memory_gateway.delete("tools", name), memory_gateway.delete("sources", name)
    # Sooner than an unused connection would be closed in any case.
    eventually(lambda: not opened & connections_to(control_postgres, database_url), 20)


def test_a_call_that_is_under_way_outlasts_an_edit_of_its_source(memory_gateway, upstream):
    name, user = unique("source"), memory_gateway.user()
    memory_gateway.apply(manifest("Source", name, url=upstream.url), tool(name, {"source": name, "endpoint": "/x"}))
    with upstream.holding("/x"):
        earlier = in_background(user.call, name)
        eventually(lambda: upstream.calls)
        memory_gateway.apply(manifest("Source", name, url=upstream.url + "/new"))
        assert user.call(name).result["target"] == "/new/x"
    assert (earlier.result().result["target"], len(upstream.calls)) == ("/x", 2)


def test_a_closed_runtime_leaves_no_connection_and_no_thread(database, control_postgres, database_url):
    name, before = unique("source"), set(threading.enumerate())
    apply([Document(each, "test") for each in (*sql_tool(name, database_url), manifest("Principal", name))], "test")
    with running(serves=True) as runtime:
        runtime.portal.run(call_as(runtime, Impersonation(name, "test"), "command", name, {}, CallOptions()))
        assert connections_to(control_postgres, database_url)
    eventually(lambda: not connections_to(control_postgres, database_url) and set(threading.enumerate()) <= before, 20)


def test_importing_every_module_starts_no_thread():
    program = """
import django, importlib, pkgutil, threading
django.setup()
for package in ("tools", "cachegov", "toolplane"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
print(threading.active_count())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1\n"
