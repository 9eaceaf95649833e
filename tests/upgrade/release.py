"""Puts back what release 0.1.0 left on its disk, in its databases and in Redis, with this test's addresses."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

FORMAT_1 = Path(__file__).parent / "format1"
SEGMENT_BYTES = 2**20


class Release:
    def __init__(self, database, upstream, source):
        self.folder, self.upstream, self.source = FORMAT_1 / database, upstream, source
        facts = json.loads(self.read("facts.json"))
        self.password, self.tokens, self.calls = facts["password"], facts["tokens"], facts["calls"]

    def read(self, name):
        text = (self.folder / name).read_text()
        for host, port in (("http-source.test", self.upstream.server_port), ("postgres-source.test", self.source.port)):
            text = text.replace(host, f"127.0.0.1:{port}")
        return text

    def restore(self, installation, redis):
        spool = installation.data / "spool"
        spool.mkdir(parents=True)
        (installation.data / "secret.key").write_text(self.read("secret.key"))
        for segment in self.folder.glob("spool/*"):
            (spool / segment.name).write_bytes(segment.read_bytes().ljust(SEGMENT_BYTES, b"\0"))
        if url := installation.environment.get("DATABASE_URL"):
            with psycopg.connect(url) as connection:
                connection.execute(self.read("control.sql"))
        else:
            with closing(sqlite3.connect(installation.data / "toolplane.sqlite3")) as connection:
                connection.executescript(self.read("control.sql"))
        redis.client.mset({key: base64.b64decode(value) for key, value in json.loads(self.read("redis.json")).items()})
        for script in ("source.sql", "tracking.sql"):
            self.at_source((FORMAT_1 / script).read_text())

    def at_source(self, sql):
        with psycopg.connect(self.source.url(), autocommit=True) as connection:
            connection.execute(sql)
