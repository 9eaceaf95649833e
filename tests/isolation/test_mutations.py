"""Takes one boundary at a time out of the fingerprint. A result then crosses it, and `verify` must say so.

Some boundaries are in the key twice: a tenant also has its own policy version, and any edit of a source gives it a
new revision. A mutation removes the boundary together with those stand-ins.
"""

import asyncio

import msgspec
import pytest

from cachegov.audit.verify import verify
from cachegov.invalidation.sweep import FlushTarget, Sweeper
from cachegov.keys import plans
from cachegov.keys.fingerprint import Boundary, Fingerprinter
from cachegov.outcome import CallOptions
from tests.support.manifests import manifest, tool, unique
from toolplane.runtime import running
from toolplane.trial import call_as
from tools.identity.callers import Impersonation
from tools.manifests.applying import apply
from tools.manifests.documents import Document


@pytest.fixture
def runtime(database):
    with running() as runtime:
        yield runtime


def put(*manifests):
    apply([Document(each, "test") for each in manifests], "test")


class Scene:
    def __init__(self, runtime, upstream):
        self.runtime = runtime
        self.upstream, self.name, self.environment, self.arguments = upstream, unique("x"), "production", {}
        self.called = self.name
        upstream.answer("/latest", 1)
        put(manifest("Tenant", self.name), manifest("Tenant", f"{self.name}-2"))
        self.source()
        self.tool()
        self.become()

    def source(self, **changes):
        identity, watermark = {"headers": {"X-Site": "{attributes.site}"}}, {"endpoint": "/latest", "everySeconds": 0}
        url = self.upstream.url
        spec = {"url": url, "environments": {"staging": {"url": url}}, "identity": identity, "watermark": watermark}
        put(manifest("Source", self.name, **spec, **changes))

    def tool(self, name=None, version="1.0.0", module="default", scope="role", **spec):
        execution, cache = {"source": self.name, "endpoint": "/x"}, {"enabled": True, "scope": scope}
        put(tool(name or self.name, execution, version=version, module=module, cache=cache, **spec))
        self.called = f"{name or self.name}@{version}"

    def become(self, **changes):
        self.principal = unique("user")
        put(
            manifest(
                "Principal",
                self.principal,
                **{"tenant": self.name, "roles": ["a"], "attributes": {"site": "1"}} | changes,
            )
        )

    def bind_plugin(self):
        self.upstream.answer("/v1/process", {"result": {}})
        reference = {"name": self.name, "version": "1.0.0"}
        put(
            manifest("Plugin", self.name, endpoint=self.upstream.url),
            manifest("PluginBinding", self.name, pluginRef=reference, toolRef=reference),
        )

    def call(self):
        login = Impersonation(self.principal, "test", self.environment)
        call = call_as(self.runtime, login, "command", self.called, self.arguments, CallOptions())
        return self.runtime.portal.run(call).provenance


# The boundary, its stand-ins, and a step across it.
CROSSINGS = {
    "tenant": (["policy_version"], lambda scene: scene.become(tenant=f"{scene.name}-2")),
    "environment": ([], lambda scene: setattr(scene, "environment", "staging")),
    "region": (["source_revision"], lambda scene: scene.source(region="eu")),
    "scope": (["tool_revision", "subject"], lambda scene: scene.tool(scope="principal")),
    "subject": ([], lambda scene: scene.become(roles=["b"])),
    "module": (["tool_revision"], lambda scene: scene.tool(module="other")),
    "tool": (["tool_revision"], lambda scene: scene.tool(name=unique("other"))),
    "version": (["tool_revision"], lambda scene: scene.tool(version="2.0.0")),
    "tool_revision": ([], lambda scene: scene.tool(description="edited")),
    "source_revision": ([], lambda scene: scene.source(maxConcurrency=3)),
    "plugin_revisions": ([], Scene.bind_plugin),
    "policy_version": ([], lambda scene: put(manifest("Tenant", scene.name, attributes={"a": 1}))),
    "context": ([], lambda scene: scene.become(attributes={"site": "2"})),
    "schema_version": (["source_revision"], lambda scene: scene.source(schemaVersion="2")),
    "credential_version": (["source_revision"], lambda scene: scene.source(security={"credentialVersion": "2"})),
    "watermark": ([], lambda scene: scene.upstream.answer("/latest", 2)),
    "flush_stamps": ([], lambda scene: scene.runtime.operations.flusher.flush(FlushTarget(tool=scene.name), "test")),
    "arguments": ([], lambda scene: scene.arguments.update(page=2)),
}


def without(parts):
    def fingerprinter(secret, boundary):
        real = Fingerprinter(secret, boundary)
        weak = Fingerprinter(secret, msgspec.structs.replace(boundary, **dict.fromkeys(parts - {"arguments"}, "")))
        return lambda given: msgspec.structs.replace(
            weak(b"" if "arguments" in parts else given), arguments=real(given).arguments
        )

    return fingerprinter


def test_every_part_has_a_mutation():
    # A tool has one object class, so no step can cross it alone. test_fingerprint.py covers it.
    assert set(CROSSINGS) == {*Boundary.__struct_fields__, "arguments"} - {"object_class"}


@pytest.mark.parametrize("part", CROSSINGS)
@pytest.mark.parametrize("mutated", [False, True], ids=["intact", "removed"])
def test_a_result_crosses_a_boundary_only_when_it_is_removed_and_verify_reports_it(
    runtime, upstream, monkeypatch, part, mutated
):
    stand_ins, cross = CROSSINGS[part]
    if mutated:
        monkeypatch.setattr(plans, "Fingerprinter", without({part, *stand_ins}))
        # The purge would otherwise delete the weakened entries as orphans.
        monkeypatch.setattr(Sweeper, "_orphan_label", lambda *_: asyncio.sleep(0))
    scene = Scene(runtime, upstream)
    assert [scene.call()["outcome"], scene.call()["outcome"]] == ["miss", "hit"]
    cross(scene)
    crossed = scene.call()
    runtime.trail.drain()
    reported = [found["differs"] for found in verify().violations if found["requestId"] == crossed["requestId"]]
    if mutated:
        assert crossed["outcome"] == "hit"
        assert part.replace("_", "") in [name.lower() for name in reported[0]]
    else:
        assert (crossed["outcome"], reported) == ("miss", [])
