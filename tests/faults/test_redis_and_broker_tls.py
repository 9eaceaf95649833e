import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gateway import BIN
from tests.support.manifests import CACHED, tool
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import eventually

# The host in the URL, whether the certificate is trusted, and OpenSSL's complaint.
REFUSED = [("localhost", False, "self-signed certificate"), ("127.0.0.1", True, "IP address mismatch")]


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A self-signed certificate for the name localhost alone, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "localhost.pem"
    private = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(encoding) + private)
    return path


@pytest.fixture
def redis(pem):
    with RedisServer() as server:
        server.tls_port = free_port()
        settings = {"cert-file": str(pem), "key-file": str(pem), "auth-clients": "no", "port": server.tls_port}
        for name, value in settings.items():
            server.client.config_set(f"tls-{name}", value)
        yield server


def start_worker(installation):
    return installation.spawn(BIN / "celery", "-A", "toolplane", "worker", "--pool", "solo", "--without-mingle")


def test_a_job_travels_through_a_trusted_rediss_broker(install, redis, pem, upstream):
    url = f"rediss://localhost:{redis.tls_port}"
    installation = install(REDIS_URL=f"{url}/0", CELERY_BROKER_URL=f"{url}/1", SSL_CERT_FILE=pem)
    start_worker(installation)
    server = installation.serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    assert [user.call("read").outcome for _ in range(2)] == ["miss", "hit"]
    job = server.admin("POST", "/api/cache/flush?all=true").json["job"]
    eventually(lambda: server.admin("GET", f"/api/cache/jobs/{job}").json["deleted"] == 1, 90, pause=0.3)


@pytest.mark.parametrize(("host", "trusted", "complaint"), REFUSED)
def test_a_redis_with_a_wrong_certificate_is_sent_nothing(install, redis, pem, upstream, host, trusted, complaint):
    url = f"rediss://{host}:{redis.tls_port}"
    installation = install(REDIS_URL=f"{url}/0", CELERY_BROKER_URL=f"{url}/1", SSL_CERT_FILE=pem if trusted else None)
    redis.client.config_resetstat()
    worker = start_worker(installation)
    server = installation.serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    assert server.user().call("read").outcome == "bypass"
    assert server.admin("POST", "/api/cache/flush?all=true").json["job"]
    eventually(lambda: complaint in worker.log.read_text(), 60)
    assert list(redis.client.info("commandstats")) == ["cmdstat_config|resetstat"]


@pytest.mark.parametrize(("host", "trusted", "complaint"), [*REFUSED, ("localhost", True, None)])
def test_a_worker_speaks_amqp_only_to_a_trusted_broker(install, pem, host, trusted, complaint):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        url = f"amqps://{host}:{listener.getsockname()[1]}"
        worker = start_worker(install(CELERY_BROKER_URL=url, SSL_CERT_FILE=pem if trusted else None))
        with listener.accept()[0] as connection:
            if complaint:
                with pytest.raises((ssl.SSLError, ConnectionError)):
                    context.wrap_socket(connection, server_side=True)
                eventually(lambda: complaint in worker.log.read_text(), 60)
            else:
                with context.wrap_socket(connection, server_side=True) as secured:
                    assert secured.recv(4) == b"AMQP"


def test_a_misspelt_option_does_not_turn_the_check_off(install):
    done = install().run("check", check=False, CELERY_BROKER_URL="rediss://localhost/0?ssl_cert_reqs=Required")
    assert (done.returncode, "ssl_cert_reqs in CELERY_BROKER_URL" in done.stderr) == (1, True)
