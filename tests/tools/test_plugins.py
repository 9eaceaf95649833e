import base64

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import CACHED, manifest, tool, unique


@pytest.fixture
def scene(memory_gateway, upstream):
    class Scene:
        name, user = unique("tool"), memory_gateway.user()

        def tool(self, spec=None, **execution):
            memory_gateway.apply(
                tool(self.name, {"endpoint": upstream.url + "/x", **execution}, cache=CACHED, **(spec or {}))
            )

        def bind(self, plugin, process, auth=None, **binding):
            """`process` maps the plugin's request to its result."""
            name = f"{self.name}-{plugin}"
            upstream.answer(f"/{plugin}/v1/process", lambda seen: (200, {}, {"result": process(seen.json)}))
            refs = {"pluginRef": {"name": name, "version": "1.0.0"}, "toolRef": {"name": self.name, "version": "1.0.0"}}
            memory_gateway.apply(
                manifest("Plugin", name, endpoint=f"{upstream.url}/{plugin}", auth=auth),
                manifest("PluginBinding", name, **refs, **binding),
            )

        def call(self):
            return self.user.call(self.name)

    upstream.answer("/x", {"data": ["source"]})
    return Scene()


def test_both_phases_run_in_priority_order_on_a_miss_and_their_output_is_stored(scene, upstream):
    scene.tool(responsePath="wrapped")
    scene.bind("a", lambda request: [*request["result"], "late"], priority=20)
    scene.bind(
        "b", lambda request: [*request["result"], request["config"]["word"]], priority=10, config={"word": "early"}
    )
    scene.bind(
        "raw", lambda request: {"wrapped": request["rawResponse"]["body"]["value"]["data"]}, phase="raw_response"
    )
    miss, hit = scene.call(), scene.call()
    assert (miss.result, hit.result, hit.outcome) == (["source", "early", "late"], miss.result, "hit")
    (request,) = (seen.json for seen in upstream.seen("/raw/v1/process"))
    assert (request["protocolVersion"], request["tool"]) == ("v1", {"name": scene.name, "version": "1.0.0"})
    assert (request["rawResponse"]["status"], request["rawResponse"]["contentType"]) == (200, "application/json")


def test_a_raw_plugin_gets_other_media_as_base64(scene, upstream):
    upstream.answer("/x", b"\x89PNG", headers={"Content-Type": "image/png"})
    scene.tool()
    scene.bind("raw", lambda request: request["rawResponse"]["body"], phase="raw_response")
    assert scene.call().result == {"encoding": "base64", "value": base64.b64encode(b"\x89PNG").decode()}


def test_adding_changing_or_removing_a_plugin_makes_old_entries_unreachable(scene, memory_gateway, upstream):
    scene.tool()
    scene.call()
    scene.bind("p", lambda request: request["config"], config={"v": 1})
    assert scene.call().result == {"v": 1}
    scene.bind("p", lambda request: request["config"], config={"v": 2})
    assert scene.call().result == {"v": 2}
    memory_gateway.apply(manifest("Plugin", f"{scene.name}-p", endpoint=f"{upstream.url}/p/v1/process"))
    assert (scene.call().outcome, scene.call().result) == ("miss", {"v": 2})
    memory_gateway.delete("pluginbindings", f"{scene.name}-p")
    assert scene.call().result == {"data": ["source"]}


@pytest.mark.parametrize("phase", ["raw_response", "after_response"])
@pytest.mark.parametrize(
    "reply", [(500, {}, {}), (200, {}, b"not json"), (200, {}, {}), (200, {}, {"result": "x" * 2**20})]
)
def test_a_failure_fails_the_call_by_default_and_is_not_retried(scene, upstream, phase, reply):
    scene.tool()
    scene.bind("p", None, phase=phase)
    upstream.answer("/p/v1/process", lambda seen: reply)
    assert (scene.call().error, len(upstream.seen("/p/v1/process"))) == ("PLUGIN_FAILED", 1)


@pytest.mark.parametrize("phase", ["raw_response", "after_response"])
def test_under_continue_the_unprocessed_result_is_returned_but_not_stored(scene, upstream, phase):
    scene.tool()
    scene.bind("p", None, phase=phase, failurePolicy="continue")
    upstream.answer("/p/v1/process", {}, 500)
    answer = scene.call()
    assert (answer.result, answer.outcome, answer.provenance["reason"]) == (
        {"data": ["source"]},
        "bypass",
        "plugin_failed",
    )
    upstream.answer("/p/v1/process", {"result": "processed"})
    assert scene.call().result == "processed"


def test_plugin_credentials_and_a_file_one_bypasses_the_cache(scene, memory_gateway, upstream):
    (memory_gateway.installation.folder / "credentials" / "PLUGIN_KEY").write_text("from-file\n")
    scene.tool()
    scene.bind("p", lambda request: 1, {"type": "api-key", "credentialRef": "UPSTREAM_SECRET"})
    assert [scene.call().outcome, scene.call().outcome] == ["miss", "hit"]
    scene.bind("p", lambda request: 1, {"type": "bearer", "credentialRef": "PLUGIN_KEY", "credentialSource": "file"})
    assert [scene.call().outcome, scene.call().outcome] == ["bypass", "bypass"]
    first, second, _ = upstream.seen("/p/v1/process")
    assert (first.headers["x-api-key"], second.headers["authorization"]) == (UPSTREAM_SECRET, "Bearer from-file")


def test_a_plugin_cannot_carry_a_redacted_field_out_under_another_name(scene, upstream):
    upstream.answer("/x", {"salary": 9000})
    scene.tool({"security": {"redact": [{"field": "salary"}]}})
    scene.bind("p", lambda request: {"pay": request["result"]["salary"], "salary": 1})
    assert scene.call().result == {"pay": "[redacted]", "salary": "[redacted]"}
