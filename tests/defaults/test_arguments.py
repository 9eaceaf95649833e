"""Only declared arguments are sent, and identity templates in an address are the gateway's."""

import pytest

from tests.support.manifests import CACHED, SHARED, manifest, tool, unique

STATUS = {"properties": {"status": {"type": "string"}}}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("schema", [{}, STATUS, STATUS | {"patternProperties": {"^x_": {}}}])
@pytest.mark.parametrize("name", ["company", "_method"])
def test_an_undeclared_argument_is_refused_by_name(make, upstream, method, schema, name):
    answer = make(spec={"inputSchema": schema}, method=method)({name: "other"})
    assert (answer.error, f"arguments.{name}:" in answer.message, upstream.calls) == ("VALIDATION_FAILED", True, [])


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": True},
        {"additionalProperties": {"type": "string"}},
        {"patternProperties": {"^sta": {}}},
        {"allOf": [{"$ref": "#/$defs/it"}], "$defs": {"it": STATUS}},
        {"$ref": "#it", "$defs": {"x": STATUS | {"$anchor": "it"}}},
        {"oneOf": [STATUS | {"required": ["status"]}, {"required": ["id"]}]},
    ],
)
def test_a_schema_may_declare_an_argument_in_any_of_its_ways(make, schema):
    assert make("/x/{slot}", {"inputSchema": schema})({"status": "a", "slot": "s"}).result["target"] == "/x/s?status=a"


def test_an_exploded_object_cannot_carry_an_undeclared_parameter(make, upstream):
    styles = {"filter": {"style": "form", "explode": True}}
    call = make(spec={"inputSchema": {"properties": {"filter": STATUS}}}, parameterStyles=styles)
    assert "arguments.filter.company:" in call({"filter": {"company": "other"}}).message
    assert call({"filter": {"status": "open"}}).result["target"] == "/x?status=open"


def test_a_form_cannot_carry_an_undeclared_field(make):
    call = make(
        spec={"inputSchema": {"properties": {"body": {"properties": {"status": {}, "meta": STATUS}}}}},
        method="POST",
        bodyArgument="body",
        contentType="application/x-www-form-urlencoded",
        parameterStyles={"meta": {"style": "form", "explode": True}},
    )
    assert "arguments.body._method:" in call({"body": {"_method": "DELETE"}}).message
    assert "arguments.body.meta._method:" in call({"body": {"meta": {"_method": "DELETE"}}}).message
    assert call({"body": {"status": "open"}}).result["body"] == "status=open"


@pytest.fixture
def addressed(gateway, upstream):
    def make_tool(base, endpoint, **spec):
        source, name = unique("source"), unique("tool")
        gateway.apply(manifest("Source", source, url=upstream.url + base))
        gateway.apply(tool(name, {"source": source, "endpoint": endpoint}, **spec))
        return name

    return make_tool


@pytest.mark.parametrize(("base", "endpoint"), [("", "/companies/{tenant}/orders"), ("/companies/{tenant}", "/orders")])
@pytest.mark.parametrize("schema", [{}, {"additionalProperties": False}])
def test_the_gateway_fills_the_tenant_and_a_caller_cannot(
    gateway, upstream, addressed, interface, base, endpoint, schema
):
    tenant = gateway.tenant()
    user, name = gateway.user(tenant=tenant).on(interface=interface), addressed(base, endpoint, inputSchema=schema)
    assert user.call(name, {"tenant": "b"}).error == "VALIDATION_FAILED"
    assert user.call(name).provenance["evidence"]["filters"] == ["tenant"]
    assert [seen.target for seen in upstream.calls] == [f"/companies/{tenant}/orders"]


def test_an_open_schema_does_not_open_the_gateways_slot(gateway, addressed):
    name = addressed("", "/x?company={tenant}", inputSchema={"additionalProperties": True})
    assert gateway.user().call(name, {"tenant": "b"}).error == "VALIDATION_FAILED"
    assert gateway.user().call(name).result["target"] == "/x?company=default"


def test_a_declared_argument_fills_the_endpoint_but_never_the_sources_url(gateway, addressed):
    name = addressed("/{tenant}", "/about/{tenant}", inputSchema={"properties": {"tenant": {}}})
    assert gateway.user().call(name, {"tenant": "b"}).result["target"] == "/default/about/b"


def test_a_filled_slot_is_one_segment_and_part_of_the_key(gateway, addressed):
    name = addressed("", "/{attributes.branch}/stock", cache=SHARED)
    users = [gateway.user(attributes={"branch": branch}) for branch in ("north", "../south?", "north")]
    assert [(answer.outcome, answer.result["target"]) for answer in (user.call(name) for user in users)] == [
        ("miss", "/north/stock"),
        ("miss", "/..%2Fsouth%3F/stock"),
        ("hit", "/north/stock"),
    ]


@pytest.mark.parametrize("attributes", [{}, {"branch": ".."}])
def test_a_caller_who_cannot_fill_a_slot_is_refused(gateway, upstream, addressed, attributes):
    name, user = addressed("/{attributes.branch}", "/stock", cache=CACHED), gateway.user(attributes=attributes)
    assert (user.call(name).error, upstream.calls) == ("AUTHORIZATION_DENIED", [])
    assert attributes or name not in user.tool_names()
