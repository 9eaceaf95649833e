"""A real installation: its commands, its server processes, and clients for both interfaces."""

import http.client
import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path

import psycopg

from tests.support.manifests import manifest, unique
from tests.support.servers import free_port, is_listening
from tests.support.waiting import eventually

BIN = Path(sys.executable).parent
CURRENT = "2026-07-28"
MCP_META = {"io.modelcontextprotocol/protocolVersion": CURRENT, "io.modelcontextprotocol/clientCapabilities": {}}
_OURS = (
    "TOOLPLANE_",
    "CACHE_",
    "CELERY_",
    "AUDIT_",
    "ERP",
    "DJANGO_",
    "BRIDGE_",
    "DATABASE_URL",
    "REDIS_URL",
    "SECRET_KEY",
)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith((*_OURS, "API_AUTH_TOKEN"))}


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        body = self.body
        if self.headers.get("Content-Type") == "text/event-stream":
            body = body.partition(b"data: ")[2]
        return json.loads(body, parse_float=Decimal)


@dataclass
class Answer:
    """A tool call's reply, the same from REST and from MCP."""

    response: Response
    result: object = None
    provenance: dict | None = None
    # The error's stable name, and its message.
    error: str | None = None
    message: str = ""

    @property
    def outcome(self):
        return self.error or self.provenance["outcome"]

    @property
    def upstream(self):
        """What the source said about its reply."""
        reply = self.response.json
        if "jsonrpc" not in reply:
            return reply.get("upstream")
        meta = reply["result"]["_meta"]
        return meta.get("toolplane/upstream") or meta.get("toolplane/error", {}).get("upstream")

    @property
    def texts(self):
        """All that a model would see of an MCP result."""
        return [block["text"] for block in self.response.json["result"]["content"]]

    @property
    def id(self):
        return self.response.headers["X-Request-Id"]


class Installation:
    """A data folder and its environment. Leaving the block stops every process that it started.

    It starts as `init` would leave it, unless it is `bare`. A `DATABASE_URL` names an empty PostgreSQL database.
    """

    def __init__(self, folder, *, bare=False, **environment):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.admin_token = secrets.token_urlsafe(32)
        own = {"TOOLPLANE_DATA_DIR": self.data, "API_AUTH_TOKEN": self.admin_token, **environment}
        self.environment = clean_environment() | {name: str(value) for name, value in own.items() if value is not None}
        self.processes = []
        if not bare:
            self._copy_template()

    def _copy_template(self):
        self.data.mkdir(mode=0o700, parents=True)
        if "SECRET_KEY" not in self.environment:
            _write_private(self.data / "secret.key", secrets.token_urlsafe(48).encode())
        if url := self.environment.get("DATABASE_URL"):
            _copy_postgres_template(url)
        else:
            _write_private(self.data / "toolplane.sqlite3", _sqlite_template())
        # Installations that shared these would share keys.
        self.sql(f"UPDATE tools_counter SET stamp = '{secrets.token_hex(8)}'")
        self.sql(f"UPDATE cachegov_stamp SET value = '{secrets.token_hex(8)}'")

    def run(self, *arguments, check=True, input=None, **environment):
        command = [BIN / "toolplane", *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment | environment, cwd=self.folder, input=input, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "-o", "json").stdout)

    def apply(self, *manifests, check=True):
        return self.run("apply", "-f", "-", input=json.dumps(manifests), check=check)

    def sql(self, statement):
        """Runs it on the control database, so no worker is told."""
        if url := self.environment.get("DATABASE_URL"):
            connection = psycopg.connect(url, autocommit=True)
        else:
            connection = sqlite3.connect(self.data / "toolplane.sqlite3", timeout=30, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def postpone(self, task):
        """No server begins this periodic task for one whole period."""
        self.sql(f"""INSERT INTO cachegov_schedule (name, ran_at) VALUES ('{task}', CURRENT_TIMESTAMP)
            ON CONFLICT (name) DO UPDATE SET ran_at = excluded.ran_at""")

    def spawn(self, *command, **environment):
        """Its output goes to the file `process.log`."""
        log = self.folder / f"{unique('process')}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.environment | environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        return process

    def serve(self, workers=1, prefix=(), **environment):
        port = free_port()
        process = self.spawn(*prefix, BIN / "toolplane", "serve", "--port", port, "--workers", workers, **environment)
        return Server(self, process, port).ready()

    def logs(self):
        return "".join(process.log.read_text() for process in self.processes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.returncode is None:
                kill_group(process)


def _write_private(path, content):
    path.touch(mode=0o600)
    path.write_bytes(content)


@cache
def _sqlite_template():
    with tempfile.TemporaryDirectory(prefix="toolplane-") as folder:
        template = Installation(folder, bare=True)
        template.run("init")
        template.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return (template.data / "toolplane.sqlite3").read_bytes()


def _copy_postgres_template(url):
    cluster, _, name = url.rpartition("/")
    with psycopg.connect(url) as given:
        assert not given.execute("SELECT FROM pg_stat_user_tables").rowcount, "The database must be empty."
    with psycopg.connect(f"{cluster}/postgres", autocommit=True) as connection:
        if not connection.execute("SELECT FROM pg_database WHERE datname = 'initialised'").rowcount:
            connection.execute("CREATE DATABASE initialised")
            with tempfile.TemporaryDirectory(prefix="toolplane-") as folder:
                Installation(folder, bare=True, DATABASE_URL=f"{cluster}/initialised").run("init")
        connection.execute(f"DROP DATABASE {name}")
        connection.execute(f"CREATE DATABASE {name} TEMPLATE initialised")


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def is_stopped(group):
    """Threads stop one by one, some time after the signal. Only Linux shows them."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                for thread in process.glob("task/*/stat"):
                    with suppress(OSError):
                        if thread.read_text().rpartition(")")[2].split()[0] not in "TZX":
                            return False
    return True


class Server:
    def __init__(self, installation, process, port):
        self.installation, self.process, self.port = installation, process, port
        self.url = f"http://127.0.0.1:{port}"

    def ready(self):
        eventually(lambda: self.process.poll() is not None or is_listening(self.port), 60)
        assert self.process.poll() is None, self.process.log.read_text()
        assert self.request("GET", "/healthz").status == 200
        return self

    def kill(self):
        kill_group(self.process)

    def freeze(self):
        """While holding SQLite's write lock, so that the server cannot be stopped with it."""
        with closing(sqlite3.connect(self.installation.data / "toolplane.sqlite3", timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            self.signal(signal.SIGSTOP)
            eventually(lambda: is_stopped(self.process.pid))

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def send(self, method, path, body=None, token=None, headers=None):
        """The open connection, for a test that wants to leave early."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        sent = {"Authorization": token and f"Bearer {token}", "Content-Type": "application/json", **(headers or {})}
        encoded = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request(method, path, encoded, {name: value for name, value in sent.items() if value is not None})
        return connection

    def request(self, method, path, body=None, token=None, headers=None):
        with closing(self.send(method, path, body, token, headers)) as connection:
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def admin(self, method, path, body=None):
        return self.request(method, path, body, self.installation.admin_token)

    def post(self, manifest):
        return self.admin("POST", f"/apis/erpbridge.io/v1/{manifest['kind'].lower()}s", manifest)

    def apply(self, *manifests):
        for each in manifests:
            response = self.post(each)
            assert response.status == 201, response.body

    def delete(self, plural, name):
        assert self.admin("DELETE", f"/apis/erpbridge.io/v1/{plural}?name={name}").status == 204

    def token(self, principal, **fields):
        response = self.admin("POST", "/api/auth/tokens", {"name": principal, **fields})
        assert response.status == 201, response.body
        return response.json

    def tenant(self, **spec):
        name = unique("tenant")
        self.apply(manifest("Tenant", name, **spec))
        return name

    def user(self, **spec):
        """A new principal with this spec, and a client that holds its token."""
        name = unique("user")
        self.apply(manifest("Principal", name, **spec))
        issued = self.token(name)
        return Client(self, issued["token"], name, issued["id"])

    def stats(self):
        return self.admin("GET", "/api/cache/stats").json["stats"]

    def metric(self, series):
        lines = self.admin("GET", "/metrics").body.decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"toolplane_{series}"))

    def waiting(self):
        """How many calls are waiting for a source, on all the installation's servers."""
        return self.metric("waiting_calls")

    def audit(self, request_id):
        return self.admin("GET", f"/api/audit/{request_id}").json

    def records(self, query):
        found, cursor = [], ""
        while cursor is not None:
            page = self.admin("GET", f"/api/audit?limit=1000&{query}&cursor={cursor}").json
            found, cursor = found + page["records"], page["nextCursor"]
        return found


@dataclass(frozen=True)
class Client:
    server: Server
    token: str
    name: str = ""
    token_id: str = ""
    interface: str = "rest"

    def on(self, server=None, interface=None):
        return Client(server or self.server, self.token, self.name, self.token_id, interface or self.interface)

    def call(self, name, arguments=None, headers=None, **fields):
        if self.interface == "mcp":
            return self._call_over_mcp(name, arguments or {}, headers)
        body = {"name": name, "arguments": arguments or {}, **fields}
        response = self.server.request("POST", "/api/tools/invoke", body, self.token, headers)
        reply = response.json
        return Answer(
            response, reply.get("result"), reply.get("provenance"), reply.get("error"), reply.get("message", "")
        )

    def rpc(self, method, params=None, path="/mcp", headers=None, send=None):
        params = {**(params or {}), "_meta": MCP_META | (params or {}).get("_meta", {})}
        mirrored = {"MCP-Protocol-Version": CURRENT, "Mcp-Method": method, "Mcp-Name": params.get("name")}
        sent = {"Accept": "application/json, text/event-stream", **mirrored, **(headers or {})}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (send or self.server.request)("POST", path, message, self.token, sent)

    def tool_names(self, path="/mcp"):
        if self.interface == "mcp":
            return [tool["name"] for tool in self.rpc("tools/list", path=path).json["result"]["tools"]]
        return [tool["name"] for tool in self.server.request("GET", "/api/tools", token=self.token).json["tools"]]

    def _call_over_mcp(self, name, arguments, headers):
        response = self.rpc("tools/call", {"name": name, "arguments": arguments}, headers=headers)
        reply = response.json
        if "error" in reply:
            problem = reply["error"]["data"] if "jsonrpc" in reply else reply
            return Answer(response, error=problem["error"], message=problem["message"])
        result, meta = reply["result"], reply["result"]["_meta"]
        problem = meta.get("toolplane/error", {})
        provenance = meta["toolplane/provenance"]
        return Answer(
            response, result.get("structuredContent"), provenance, problem.get("error"), problem.get("message", "")
        )
