"""Throwaway Redis and PostgreSQL servers on loopback."""

import atexit
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections import deque
from functools import cache
from pathlib import Path

import psycopg
import redis

from tests.support.programs import program
from tests.support.waiting import eventually

# The ports given last. By the time that one drops out, its server holds it or its test is over.
_claims = deque()


def free_port():
    """From below the range that the system gives to outgoing connections, which could take it meanwhile.

    Holding the UDP port of the same number claims it against every other test process, even while nothing listens.
    """
    while True:
        port = 15_000 + secrets.randbelow(15_000)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > 64:
            _claims.popleft().close()
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def unprivileged():
    """Options for `subprocess`: PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def private_folder():
    folder = Path(tempfile.mkdtemp(prefix="toolplane-"))
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


class RedisServer:
    def __init__(self):
        self.port, self.folder = free_port(), private_folder()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, host="127.0.0.1")
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--dir", self.folder]
        self.process = subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


def _run_in(folder, *command):
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=folder, **unprivileged())


@cache
def _empty_cluster():
    folder = private_folder()
    atexit.register(shutil.rmtree, folder)
    options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    _run_in(folder, program("initdb"), "-D", "data", *options)
    return folder / "data"


class PostgresServer:
    def __init__(self, *settings):
        self.port, self.folder = free_port(), private_folder()
        self.data = self.folder / "data"
        self.settings = ["fsync=off", "max_connections=300", "listen_addresses=127.0.0.1", *settings]
        _run_in(self.folder, "cp", "-Rp", _empty_cluster(), self.data)
        self.start()

    def run(self, name, *arguments):
        return _run_in(self.folder, program(name), *map(str, arguments))

    def start(self):
        options = f"-p {self.port} -k {self.folder} " + " ".join(f"-c {setting}" for setting in self.settings)
        self.run("pg_ctl", "start", "-w", "-D", self.data, "-l", self.folder / "log", "-o", options)

    def stop(self, mode="immediate"):
        self.run("pg_ctl", "stop", "-w", "-D", self.data, "-m", mode)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"db_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)
