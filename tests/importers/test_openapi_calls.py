"""Imported tools, really called."""

import json
from urllib.parse import unquote

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import manifest, unique

LIST, OBJECT = {"type": "array", "items": {"type": "string"}}, {"type": "object"}
COLOURS, RGB = ["blue", "black"], {"B": 150, "G": 200}


@pytest.fixture
def load(memory_gateway, upstream, draft_of):
    """Imports and applies, and gives a function that calls a tool by its operation id."""

    def load_document(paths, destination=None, interface="rest", **members):
        prefix = unique("p")
        draft = draft_of(paths, destination={"url": upstream.url, "prefix": prefix, **(destination or {})}, **members)
        assert not draft.skipped
        memory_gateway.apply(*draft.manifests)
        user = memory_gateway.user(roles=["clerk"]).on(interface=interface)
        return lambda name, arguments=None: user.call(prefix + name, arguments)

    return load_document


def body_of(schema, media_type="application/json", required=True, **media):
    return {"required": required, "content": {media_type: {"schema": schema, **media}}}


@pytest.mark.parametrize(
    ("location", "style", "explode", "value", "sent"),
    [
        ("path", None, None, "a/b c", "/x/a%2Fb%20c"),
        ("path", None, None, COLOURS, "/x/blue,black"),
        ("path", "simple", True, RGB, "/x/B=150,G=200"),
        ("path", "label", None, "blue", "/x/.blue"),
        ("path", "label", True, COLOURS, "/x/.blue.black"),
        ("path", "matrix", None, RGB, "/x/;c=B,150,G,200"),
        ("path", "matrix", True, COLOURS, "/x/;c=blue;c=black"),
        ("query", None, None, "a&b=1", "/x?c=a%26b%3D1"),
        ("query", None, None, COLOURS, "/x?c=blue&c=black"),
        ("query", None, None, RGB, "/x?B=150&G=200"),
        ("query", None, False, COLOURS, "/x?c=blue,black"),
        ("query", "form", False, RGB, "/x?c=B,150,G,200"),
        ("query", "spaceDelimited", None, COLOURS, "/x?c=blue%20black"),
        ("query", "pipeDelimited", None, COLOURS, "/x?c=blue%7Cblack"),
        ("query", "deepObject", True, RGB, "/x?c%5BB%5D=150&c%5BG%5D=200"),
        ("header", None, None, COLOURS, "blue,black"),
        ("header", None, True, RGB, "B=150,G=200"),
    ],
)
def test_each_style_is_written_as_the_standard_shows(load, upstream, location, style, explode, value, sent):
    schema = {list: LIST, dict: OBJECT, str: {"type": "string"}}[type(value)]
    parameter = {"name": "c", "in": location, "style": style, "explode": explode, "schema": schema}
    call = load({"/x/{c}" if location == "path" else "/x": {"get": {"operationId": "x", "parameters": [parameter]}}})
    assert call("x", {"c": value}).error is None
    assert (upstream.calls[0].headers["c"] if location == "header" else upstream.calls[0].target) == sent


def test_one_name_in_every_location_and_names_that_models_refuse(load, upstream):
    parameters = [{"name": "id", "in": place, "schema": {"type": "integer"}} for place in ("query", "header", "path")]
    parameters += [{"name": "$filter", "in": "query", "content": {"application/json": {"schema": OBJECT}}}]
    put = {"operationId": "put", "requestBody": body_of({"properties": {"id": {}, "@type": {}}})}
    call = load({"/things/{id}": {"parameters": parameters, "put": put}})
    assert call("put", {"id": 1, "id_query": 2, "id_header": 3, "id_body": 4, "filter": {"a": 1}, "type": "T"}).result
    seen = upstream.calls[0]
    assert unquote(seen.target) == '/things/1?$filter={"a":1}&id=2'
    assert (seen.headers["id"], seen.json) == ("3", {"id": 4, "@type": "T"})
    assert call("put", {"id": 1, "misspelt": 1}).error == "VALIDATION_FAILED"


def test_a_default_is_left_to_the_service_so_that_a_patch_resets_nothing(load, upstream):
    schema = {"type": "object", "properties": {"name": {"type": "string"}, "active": {"default": True}}}
    limit = {"name": "limit", "in": "query", "schema": {"default": 20}}
    call = load({"/u": {"patch": {"operationId": "u", "parameters": [limit], "requestBody": body_of(schema)}}})
    call("u", {"name": "Ann"})
    assert (upstream.calls[0].target, upstream.calls[0].json) == ("/u", {"name": "Ann"})


def test_a_form_follows_its_encoding(load, upstream):
    schema = {"properties": {"note": {"type": "string"}, "tags": LIST, "card": OBJECT, "extra": OBJECT}}
    body = body_of(schema, "application/x-www-form-urlencoded", encoding={"card": {"style": "deepObject"}})
    call = load({"/pay": {"post": {"operationId": "pay", "requestBody": body}}})
    call("pay", {"note": "a&b", "tags": COLOURS, "card": {"cvc": 1}, "extra": {"a": 1}})
    assert upstream.calls[0].headers["content-type"] == "application/x-www-form-urlencoded"
    assert upstream.calls[0].body == b"card%5Bcvc%5D=1&extra=%7B%22a%22%3A1%7D&note=a%26b&tags=blue&tags=black"


@pytest.mark.parametrize(
    ("body", "arguments", "sent"),
    [
        (body_of(LIST), {"body": COLOURS}, b'["blue","black"]'),
        (body_of({"oneOf": [LIST, OBJECT]}, "application/merge-patch+json"), {"body": {"a": None}}, b'{"a":null}'),
        (body_of({"properties": {"a": {}}, "required": ["a"]}, required=False), {}, b""),
        (body_of({"type": "string"}, "text/csv"), {"body": "a,b"}, b"a,b"),
        (body_of(OBJECT, "application/x-ndjson"), {"body": "{}\n"}, b"{}\n"),
    ],
)
def test_a_body_that_is_not_a_list_of_fields_is_one_argument(load, upstream, body, arguments, sent):
    assert load({"/b": {"post": {"operationId": "b", "requestBody": body}}})("b", arguments).error is None
    assert upstream.calls[0].body == sent
    assert upstream.calls[0].headers.get("content-type") == (next(iter(body["content"])) if sent else None)


def test_only_a_free_form_object_can_send_a_name_that_the_document_lacks(load, upstream):
    listed = {"type": "object", "properties": {"status": {}}}
    schemas = {
        "free": OBJECT,
        "open": listed | {"additionalProperties": True},
        "closed": {"$ref": "#/components/schemas/Listed"},
    }
    paths = {
        f"/{name}": {
            "get": {"operationId": f"get_{name}", "parameters": [{"name": "by", "in": "query", "schema": schema}]},
            "post": {"operationId": f"post_{name}", "requestBody": body_of(schema)},
        }
        for name, schema in schemas.items()
    }
    call, extra = load(paths, components={"schemas": {"Listed": listed}}), {"company": "b"}
    errors = [call(f"get_{name}", {"by": extra}).error for name in schemas]
    errors += [call(f"post_{name}", {"body": extra} if name == "free" else extra).error for name in schemas]
    assert errors == [None, None, "VALIDATION_FAILED"] * 2
    assert call("get_closed", {"by": {"status": "a"}}).error is None
    assert [seen.target for seen in upstream.calls] == [
        "/free?company=b",
        "/open?company=b",
        "/free",
        "/open",
        "/closed?status=a",
    ]


@pytest.mark.parametrize(
    "schema", [{}, OBJECT | {"properties": {}}, {"oneOf": [LIST, {"$ref": "#/components/schemas/Any"}]}]
)
def test_a_free_form_object_can_be_spread_into_a_query_or_a_form(load, upstream, schema):
    body = body_of(
        {"properties": {"more": schema}}, "application/x-www-form-urlencoded", encoding={"more": {"explode": True}}
    )
    post = {"operationId": "x", "parameters": [{"name": "by", "in": "query", "schema": schema}], "requestBody": body}
    call = load({"/x": {"post": post}}, components={"schemas": {"Any": OBJECT}})
    assert call("x", {"by": {"a": 1}, "more": {"b": 2}}).error is None
    assert (upstream.calls[0].target, upstream.calls[0].body) == ("/x?a=1", b"b=2")


def test_an_argument_does_not_fill_the_identity_template_of_the_sources_url(load, upstream):
    post = {"operationId": "x", "requestBody": body_of({"properties": {"tenant": {}}})}
    assert load({"/x": {"post": post}}, {"url": f"{upstream.url}/{{tenant}}"})("x", {"tenant": "b"}).error is None
    assert (upstream.calls[0].target, upstream.calls[0].json) == ("/default/x", {"tenant": "b"})


@pytest.mark.parametrize(("query", "position"), [("$skiptoken=12", {"skiptoken": "12"}), ("$skip=2", {"skip": 2})])
def test_an_odata_next_link_can_be_followed_though_the_document_lists_only_top(load, upstream, query, position):
    upstream.answer("/Parts", lambda seen: (200, {}, {"value": [1, 2], "@odata.nextLink": f"Parts?{query}"}))
    call = load({"/Parts": {"get": {"operationId": "x", "parameters": [{"name": "$top", "in": "query"}]}}})
    assert call("x").response.json["upstream"]["next"] == position
    assert call("x", position).error is None
    assert unquote(upstream.calls[1].target) == f"/Parts?{query}"


@pytest.mark.parametrize("slot", ["tenant", "principal", "role", "environment", "attributes.site"])
def test_a_path_parameter_named_like_an_identity_template_is_the_callers(load, upstream, slot, interface):
    call = load({f"/x/{{{slot}}}": {"get": {"operationId": "x"}}}, interface=interface)
    assert call("x", {slot: "given"}).error is None
    assert upstream.calls[0].target == "/x/given"


@pytest.mark.parametrize(
    ("scheme", "header", "prefix"),
    [
        ({"type": "http", "scheme": "Bearer"}, "authorization", "Bearer "),
        ({"type": "http", "scheme": "basic"}, "authorization", "Basic "),
        ({"type": "oauth2", "flows": {}}, "authorization", "Bearer "),
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, "x-key", ""),
        ({"type": "apiKey", "in": "cookie", "name": "sid"}, "cookie", ""),
    ],
)
def test_a_security_scheme_becomes_the_sources_credential(load, upstream, scheme, header, prefix):
    paths = {"/a": {"get": {"operationId": "a"}}, "/open": {"get": {"operationId": "open", "security": []}}}
    call = load(
        paths,
        {"credential_ref": "UPSTREAM_SECRET"},
        security=[{"s": []}],
        components={"securitySchemes": {"s": scheme}},
    )
    call("a"), call("open")
    assert [seen.headers.get(header) for seen in upstream.calls] == [prefix + UPSTREAM_SECRET, None]


def test_a_stored_source_is_kept_and_no_argument_can_set_its_identity(memory_gateway, upstream):
    source, name, installation = unique("source"), unique("read"), memory_gateway.installation
    memory_gateway.apply(manifest("Source", source, url=upstream.url, identity={"headers": {"X-Tenant": "{tenant}"}}))
    read = {"operationId": name, "parameters": [{"name": "x-tenant", "in": "header", "required": True}]}
    document = json.dumps({"openapi": "3.1.0", "paths": {"/r": {"get": read}}})
    options = "import", "openapi", "-", "--source", source, "--module", "m"
    printed = installation.run(*options, input=document)
    assert "kind: Source" not in printed.stdout and "1 imported, 0 skipped" in printed.stderr
    installation.run("apply", "-f", "-", input=printed.stdout)
    user = memory_gateway.user(roles=["m"])
    assert user.call(name).result["as"] == {"x-tenant": "default"}
    assert user.call(name, {"x-tenant": "other"}).error == "VALIDATION_FAILED"
    assert "exists" in installation.run(*options, "--url", f"{upstream.url}/2", input=document, check=False).stderr


def test_a_form_that_lists_no_fields_takes_any(load, upstream):
    content = {"application/x-www-form-urlencoded": {"schema": {"type": "object"}}}
    load({"/a": {"post": {"operationId": "a", "requestBody": {"content": content}}}})("a", {"body": {"any": 1}})
    assert upstream.calls[0].body == b"any=1"
