"""A server of the newest PostgreSQL, which the system may not have as its own."""

import subprocess

from tests.support.programs import NEWEST_POSTGRES, locate_newest_postgres
from tests.support.servers import PostgresServer, free_port, private_folder, unprivileged


class NewestPostgresServer(PostgresServer):
    def __init__(self, *settings):
        self.programs = locate_newest_postgres()
        assert self.programs, f"PostgreSQL {NEWEST_POSTGRES} is not installed. `make test` installs it."
        self.port, self.folder = free_port(), private_folder()
        self.data = self.folder / "data"
        self.settings = ["fsync=off", "max_connections=300", "listen_addresses=127.0.0.1", *settings]
        self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def run(self, name, *arguments):
        command = [self.programs / name, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True, cwd=self.folder, **unprivileged())
