"""A database of a test's own, with row-level policies, as a source of a gateway."""

import secrets
from functools import cached_property

import psycopg

from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import eventually
from tools.connectors.postgres.freshness.tracking import track_script

IDENTITY = {"role": "{attributes.dbRole}", "settings": {"app.tenant": "{attributes.company}"}}
DEVICES = """
CREATE TABLE devices (id int PRIMARY KEY, tenant text, name text);
INSERT INTO devices VALUES (1, 'a', 'a-one'), (2, 'a', 'a-two'), (3, 'b', 'b-one');
ALTER TABLE devices ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON devices USING (tenant = current_setting('app.tenant'));
CREATE TABLE unrelated (n int);
"""
LIST = "SELECT name FROM devices ORDER BY id"


class Database:
    """The gateway logs in as `login`, which may act as `role`. That role may use every table in `public`."""

    def __init__(self, server, gateway, setup=DEVICES, **source):
        self.server, self.gateway, self.source = server, gateway, unique("pg")
        self.admin_url = server.new_database()
        self.name = self.admin_url.rpartition("/")[2]
        self.login, self.role = (f"{stem}_{secrets.token_hex(4)}" for stem in ("login", "reader"))
        self.url = server.url(self.name, self.login)
        self.admin = self.connect()
        self.run(f"""
            CREATE ROLE {self.role}; CREATE ROLE {self.login} LOGIN NOINHERIT IN ROLE {self.role};
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {self.role};
            {setup}""")
        self.configure(**source)

    def drop(self):
        """The gateway would go on pruning its log, and those commits would end later tests' untracked entries."""
        with psycopg.connect(self.server.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")

    def connect(self):
        return psycopg.connect(self.admin_url, autocommit=True)

    def run(self, sql):
        """`ROLE_` and `LOGIN_` stand for the two roles."""
        cursor = self.admin.execute(sql.replace("ROLE_", self.role).replace("LOGIN_", self.login))
        return cursor.fetchall() if cursor.description else None

    def configure(self, **source):
        spec = {"type": "postgres", "url": self.url, "identity": IDENTITY, **source}
        self.gateway.apply(manifest("Source", self.source, **spec))

    def track(self):
        self.run(track_script(self.url))

    def manifest(self, sql=None, *, arguments=(), execution=None, mode="read", **spec):
        how = {"type": "postgres", "source": self.source, "sql": sql, "mode": mode, **(execution or {})}
        usual = {"cache": CACHED if mode != "write" else {}, "inputSchema": {"properties": {n: {} for n in arguments}}}
        return tool(unique("sql"), how, **usual | spec)

    def tool(self, sql=None, **options):
        made = self.manifest(sql, **options)
        self.gateway.apply(made)
        return made["metadata"]["name"]

    def user(self, company="a", role=None, **spec):
        return self.gateway.user(attributes={"company": company, "dbRole": role or self.role}, **spec)

    @cached_property
    def alice(self):
        return self.user("a")

    @cached_property
    def bob(self):
        return self.user("b")

    def running(self, word):
        """How many of the gateway's statements wait on an event of this kind."""
        waiting = f"usename = 'LOGIN_' AND '{word}' IN (wait_event, wait_event_type)"
        return self.run(f"SELECT count(*) FROM pg_stat_activity WHERE {waiting}")[0][0]

    def findings(self):
        done = self.gateway.installation.run("source", "check", self.source, check=False)
        return done.stdout


def rows(answer):
    assert answer.error is None, answer.message
    return answer.result["rows"]


def call_until_rekeyed(client, name, earlier):
    """The first answer with another key than an earlier answer's."""
    return eventually(lambda: (answer := client.call(name)).provenance["key"] != earlier.provenance["key"] and answer)


def warm(client, name, arguments=None):
    """The rows of an entry that is now being hit."""
    first, second = client.call(name, arguments), client.call(name, arguments)
    assert rows(first) == rows(second)
    if first.provenance["key"] != second.provenance["key"]:
        # Where reading the catalogs is slow, a new schema version reaches the key some calls late.
        second = client.call(name, arguments)
        assert rows(first) == rows(second)
    assert second.outcome == "hit", second.provenance
    return rows(second)
