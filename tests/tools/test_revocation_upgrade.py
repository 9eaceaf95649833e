import pytest

from tests.support.identity import Provider
from tests.support.manifests import manifest

STORE_WITHOUT_ISSUERS = """
from django.core.management import call_command
from tools.identity.revocations import revoke
from tools.manifests import stored
from tools.manifests.applying import apply
from tools.manifests.documents import Document

deleted, before, after = {!r}
for each in (deleted, before):
    apply([Document(each, "test")], "test")
    revoke(each["metadata"]["name"], "sub", "early", "test")
apply([Document(after, "test")], "test")
revoke("edited", "sub", "late", "test")
for name in ("deleted", "edited"):
    stored.delete("IdentityProvider", name, None, "test")
call_command("migrate", "tools", "0002")
"""


@pytest.mark.parametrize("control", ["sqlite", "postgresql"])
def test_revocations_stored_with_no_issuer_get_the_one_that_their_provider_had(install, upstream, request, control):
    url = request.getfixturevalue("control_postgres").new_database() if control == "postgresql" else None
    installation = install(DATABASE_URL=url)
    spec = {"audience": "toolplane", "jwksUrl": upstream.url, "tenants": ["default"]}
    history = [("deleted", "a"), ("edited", "b"), ("edited", "c")]
    manifests = [manifest("IdentityProvider", name, issuer=issuer, **spec) for name, issuer in history]
    installation.run("shell", "-c", STORE_WITHOUT_ISSUERS.format(manifests))
    installation.run("init")

    server, statuses = installation.serve(), {}
    for issuer in "abcd":
        provider = Provider(server, upstream, ["default"], issuer=issuer)
        users = [provider.user(iss=issuer, sub=subject) for subject in ("early", "late")]
        statuses[issuer] = [server.request("GET", "/api/tools", token=user.token).status for user in users]
    assert statuses == {"a": [401, 200], "b": [401, 200], "c": [401, 401], "d": [200, 200]}
