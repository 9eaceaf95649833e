"""Certificates, for a source, an administrator's URL and the control database."""

import json
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.postgres.sources import LIST, warm
from tests.support.servers import PostgresServer

# Python's own idea of where the system keeps its certificates, since a test must not add to the real store.
SYSTEM_STORE = """import _ssl
_ssl.get_default_verify_paths = lambda: ("SSL_CERT_FILE", {}, "SSL_CERT_DIR", "/nonexistent")
"""


@pytest.fixture(scope="module")
def secured():
    """Its certificate names 127.0.0.1, and not localhost."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    with PostgresServer("autovacuum=off") as server:
        server.stop("fast")
        server.certificate = server.folder / "server.crt"
        server.certificate.write_bytes(certificate.public_bytes(Encoding.PEM))
        (server.folder / "server.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        server.run("install", "-m", "600", "server.crt", "server.key", server.data)
        server.settings.append("ssl=on")
        server.start()
        yield server


@pytest.mark.parametrize("trusted_by", ["system", "SSL_CERT_FILE"])
def test_a_trusted_certificate_is_accepted_for_its_own_host(make_database, secured, install, tmp_path, trusted_by):
    trust = {"SSL_CERT_FILE": secured.certificate}
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
            patch.delenv(name, raising=False)
        if trusted_by == "system":
            (tmp_path / "sitecustomize.py").write_text(SYSTEM_STORE.format(json.dumps(str(secured.certificate))))
            patch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
            trust = {}
        installation = install(DATABASE_URL=secured.new_database(), **trust)
    control_url = f"{installation.environment['DATABASE_URL']}?sslrootcert=system"
    db = make_database(server=secured, gateway=installation.serve(DATABASE_URL=control_url))
    name = db.tool(LIST)
    for options in ("sslmode=verify-full", "sslrootcert=system"):
        db.configure(url=f"{db.url}?{options}", freshness="ttl")
        assert len(warm(db.alice, name)) == 2
    installation.run("source", "track", db.source, "--admin-url", f"{db.admin_url}?sslrootcert=system")
    db.configure(url=f"{db.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full")
    assert db.alice.call(name).error == "UPSTREAM_UNREACHABLE"
    assert "does not match host name" in db.findings()


def test_an_untrusted_certificate_is_refused_until_the_source_names_it(make_database, secured):
    db = make_database(server=secured)
    name = db.tool(LIST)
    for options in ("sslmode=verify-full", "sslrootcert=system"):
        db.configure(url=f"{db.url}?{options}")
        assert db.alice.call(name).error == "UPSTREAM_UNREACHABLE"
    assert "certificate verify failed" in db.findings()
    db.configure(url=f"{db.url}?sslmode=verify-full&sslrootcert={secured.certificate}")
    assert len(warm(db.alice, name)) == 2
