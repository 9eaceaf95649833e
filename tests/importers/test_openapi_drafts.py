"""What the importer proposes, with no server."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.benchmarks import imports as benchmark
from tools.errors import ValidationFailed
from tools.importers.drafts import Destination
from tools.importers.openapi.importer import Selection, import_openapi
from tools.importers.policy import Policy
from tools.values import jsonvalue
from tools.values.schemas import compile_schema

TEXT = {"type": "string"}


def ref(name, **siblings):
    return {"$ref": f"#/components/schemas/{name}", **siblings}


def post(schema, **fields):
    return {"post": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}, **fields}}


def named(*ids):
    return {f"/{index}": {"get": {"operationId": each}} for index, each in enumerate(ids)}


def specs(draft):
    return {name: manifest["spec"] for name, manifest in draft.tools.items()}


@pytest.fixture
def schema_of(draft_of):
    def convert(schema, version="3.0.3", **schemas):
        draft = draft_of({"/a": post(schema)}, openapi=version, components={"schemas": schemas})
        return specs(draft)["post_a"]["inputSchema"]

    return convert


SHARED = {
    "Text": TEXT,
    "Node": {
        "type": "object",
        "properties": {"kids": {"type": "array", "items": ref("Node")}, "n": {"type": "integer"}},
    },
    "Stamped": {"properties": {"id": {"type": "string", "readOnly": True}}},
    "Needs": {"required": ["id", "name"]},
}


@pytest.mark.parametrize(
    ("version", "schema", "good", "bad"),
    [
        ("3.0.3", {"type": "string", "nullable": True}, [None, "a"], [1]),
        ("3.0.3", {"type": "string", "enum": ["a", 1], "nullable": True}, [None, "a", "1"], ["b", 1]),
        ("3.0.3", {"allOf": [ref("Text")], "nullable": True}, [None, "a"], [1]),
        ("3.0.3", {"minimum": 0, "exclusiveMinimum": True, "maximum": 5, "exclusiveMaximum": False}, [1, 5], [0, 6]),
        ("3.1.0", {"type": ["integer", "null"], "exclusiveMinimum": 0}, [1, None], [0, "a"]),
        ("3.0.3", ref("Text", maxLength=1), ["long"], [1]),
        ("3.1.0", ref("Text", maxLength=1), ["a"], ["long", 1]),
        ("3.1.0", {"prefixItems": [TEXT], "items": False}, [["a"]], [[1], ["a", "b"]]),
        ("3.0.3", ref("Node"), [{"kids": [{"kids": [{"n": 1}]}]}], [{"kids": [{"kids": [{"n": "x"}]}]}]),
        ("3.0.3", {"allOf": [ref("Stamped"), ref("Needs")]}, [{"name": "a"}], [{}]),
        ("3.0.3", {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"a": 1}], [{}, {"a": 1, "b": 1}]),
        (
            "3.0.3",
            {"oneOf": [ref("Node"), ref("Stamped")], "discriminator": {"propertyName": "t"}},
            [{"t": "Node"}],
            [],
        ),
        ("3.0.3", {"properties": {"nullable": TEXT, "$ref": TEXT}}, [{"$ref": "a"}], [{"$ref": 1}, {"nullable": 1}]),
        ("3.1.0", {"const": {"$ref": "data"}}, [{"$ref": "data"}], [{}]),
        ("3.0.3", {"type": "string", "pattern": "^a", "required": True}, ["ab"], ["b"]),
        ("3.0.3", {"type": "string", "pattern": "(unclosed"}, ["b"], [1]),
    ],
)
def test_a_schema_keeps_its_meaning(schema_of, version, schema, good, bad):
    validator = compile_schema(schema_of({"properties": {"v": schema}}, version, **SHARED))
    assert [validator.is_valid({"v": value}) for value in good + bad] == [True] * len(good) + [False] * len(bad)


def test_the_fields_of_a_composed_body_are_the_arguments(schema_of):
    schema = schema_of({"allOf": [ref("Stamped"), ref("Needs"), {"properties": {"name": ref("Text")}}]}, **SHARED)
    assert schema == {
        "type": "object",
        "properties": {"name": TEXT},
        "required": ["name"],
        "additionalProperties": False,
    }


def test_schemas_that_double_at_each_step_stay_small(schema_of):
    steps = {f"S{n}": {"properties": {"a": ref(f"S{n + 1}"), "b": ref(f"S{n + 1}")}} for n in range(60)}
    assert len(jsonvalue.encode(schema_of(ref("S0"), **steps, S60=TEXT))) < 10_000


def test_a_vast_graph_is_cut_without_refusing_a_good_value(schema_of):
    def step(n):
        return {
            "description": "x" * 1000,
            "oneOf": [TEXT, {"type": "array", "items": {"oneOf": [TEXT, ref(f"S{n + 1}")]}}],
        }

    schema = schema_of({"properties": {"v": ref("S0")}}, **{f"S{n}": step(n) for n in range(2000)})
    assert len(jsonvalue.encode(schema)) < 120_000 and b"oneOf" not in jsonvalue.encode(schema)
    assert [compile_schema(schema).is_valid({"v": value}) for value in ([["a"]], [1])] == [True, False]


def test_names_are_stable_distinct_and_acceptable_to_every_client(draft_of):
    ids = [
        "erp:orders.list",
        "erp_orders_list",
        "erp/orders/list",
        "x" * 79 + "1",
        "x" * 79 + "2",
        "same",
        "same",
        "注文",
        "-é",
    ]
    paths = named(*ids)

    def names(paths, **options):
        return {spec["execution"]["endpoint"]: name for name, spec in specs(draft_of(paths, **options)).items()}

    found = names(paths)
    assert len(found) == len(ids) and all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in found.values())
    assert found["/1"] == "erp_orders_list" and names(named(ids[0])) == {"/0": "erp_orders_list"}
    assert names(dict(reversed(paths.items()))) == found
    assert names(paths, selection=Selection(paths=["/5"])) == {"/5": found["/5"]}


def test_another_sources_tool_is_not_replaced(draft_of):
    place = {"source": "crm", "stored_tools": {"list": "erp", "own": "crm"}}
    assert list(draft_of(named("list", "own"), destination=place).tools) == ["crm_list", "own"]


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        (post({"$ref": "other.yaml#/Thing"}), "nothing is fetched"),
        ({"$ref": "paths.yaml"}, "nothing is fetched"),
        (post(ref("Missing")), "the document lacks"),
        ({"post": {"requestBody": {"content": {"multipart/form-data": {}}}}}, "multipart/form-data"),
        ({"get": post(TEXT)["post"]}, "needs a body"),
        ({"get": {"parameters": [{"name": "sid", "in": "cookie", "required": True}]}}, "cookie sid"),
        ({"get": {"parameters": [{"$ref": "#/paths/~1bad/get/parameters/0"}]}}, "refers to itself"),
        ({"get": {"servers": [{"url": "https://other.test"}]}}, "a server of its own"),
        ({"get": {"security": [{"query": []}]}}, "in a header"),
        ({"trace": {}}, "method"),
    ],
)
def test_an_operation_that_cannot_be_imported_is_reported_and_stops_no_other(draft_of, item, reason):
    schemes = {"securitySchemes": {"query": {"type": "apiKey", "in": "query", "name": "key"}}}
    draft = draft_of({"/bad": item, **named("good")}, components=schemes)
    [(subject, said)] = draft.skipped
    assert list(draft.tools) == ["good"] and subject.endswith("/bad") and reason in said


def test_a_malformed_scheme_or_optional_parameter_stops_nothing(draft_of):
    schemes = {"bad": {"type": "apiKey", "in": "header", "name": "Two words"}, "good": {"type": "oauth2"}}
    paths = {"/a": {"get": {"parameters": [{"name": "", "in": "header"}, {"name": "theme", "in": "cookie"}]}}}
    draft = draft_of(paths, security=[{"bad": []}, {"good": []}], components={"securitySchemes": schemes})
    assert (draft.source.security.auth_type, specs(draft)["get_a"]["inputSchema"]["properties"]) == ("bearer", {})
    assert "the cookie theme" in draft.notes[-1]


def test_a_remote_reference_is_not_fetched(draft_of, upstream):
    assert draft_of({"/a": post({"$ref": f"{upstream.url}/thing.json"})}).skipped and not upstream.calls


def test_filters_choose_by_tag_and_by_path(draft_of):
    tagged = {"/orders": "Sales", "/orders/{id}": "Audit", "/orders-old": "Sales"}
    paths = {path: {"get": {"tags": [tag]}} for path, tag in tagged.items()}

    def chosen(**selection):
        return list(draft_of(paths, selection=Selection(**selection)).tools)

    assert chosen(tags=["sales"]) == ["get_orders", "get_orders_old"]
    assert chosen(paths=["/orders"]) == ["get_orders", "get_orders_by_id"]
    assert chosen(paths=["/ord*"], tags=["Audit"]) == ["get_orders_by_id"]


def test_a_document_cannot_choose_the_variable_that_is_sent_to_it(draft_of):
    schemes = {name: {"type": "http", "scheme": "bearer"} for name in ("main", "token")}
    paths = named("a", "b") | {"/c": {"get": {"security": [{"token": []}]}}}
    servers = [{"url": "https://{host}/v2/", "variables": {"host": {"default": "api.test"}}}]
    draft = draft_of(
        paths,
        destination={"source": "git"},
        servers=servers,
        security=[{"main": []}],
        components={"securitySchemes": schemes},
    )
    assert (draft.source.url, draft.source.security.credential_ref) == ("https://api.test/v2", "GIT_CREDENTIAL")
    assert specs(draft)["get_c"]["security"]["credentialRef"] == "GIT_CREDENTIAL__TOKEN"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"swagger": "2.0"}', "Swagger 2.0"),
        ("[]", "not one OpenAPI"),
        ("", "not one OpenAPI"),
        ("openapi: 3.0", "--url"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(text, said):
    with pytest.raises(ValidationFailed) as refusal:
        import_openapi(text.encode(), "api.yaml", Destination("s", "m"), Policy(["m"]), Selection())
    assert said in f"{refusal.value.message} {refusal.value.suggestion}"


KEYWORDS = """$ref type properties required allOf oneOf items enum nullable name in schema content application/json
parameters requestBody security servers url query path header object string #/paths #/components/schemas/A style"""
WORDS = st.sampled_from(KEYWORDS.split())
JUNK = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(-1, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=150)
@given(JUNK, JUNK, JUNK)
def test_a_malformed_operation_is_imported_or_reported(draft_of, fields, schema, parameter):
    query = {"name": "q", "in": "query", **(parameter if isinstance(parameter, dict) else {})}
    paths = {"/a": {"put": fields}, "/b": post(schema), "/c": {"get": {"parameters": [query]}}}
    draft = draft_of(paths, components={"schemas": {"A": schema}})
    assert len(draft.tools) + len(draft.skipped) == 3


def test_the_benchmark_runs_at_a_small_scale(tmp_path):
    [row] = benchmark.run(tmp_path, 0.01)
    assert "10 operations" in row.work


def test_schemas_that_would_be_copied_exponentially_are_skipped(draft_of):
    schemas = {f"s{n}": {"allOf": [ref(f"s{n + 1}"), ref(f"s{n + 1}")]} for n in range(40)} | {
        "s40": {"required": ["id"]}
    }
    body = {"allOf": [ref("s0")], "properties": {"id": {"readOnly": True}}}
    draft = draft_of({"/a": post(body), **named("fine")}, components={"schemas": schemas})
    assert (list(draft.tools), "copied too often" in draft.skipped[0][1]) == (["fine"], True)


@pytest.mark.parametrize(
    ("declared", "added"),
    [
        (["$top"], {"skip": "$skip", "skiptoken": "$skiptoken"}),
        (["$skip"], {"skiptoken": "$skiptoken"}),
        (["$top", "$skip", "$skipToken"], {}),
        (["$top", "skip"], {"skip_query": "$skip", "skiptoken": "$skiptoken"}),
        (["$select", "top"], {}),
    ],
)
def test_an_odata_collection_has_the_arguments_that_its_next_link_uses(draft_of, declared, added):
    draft = draft_of({"/Parts": {"get": {"parameters": [{"name": name, "in": "query"} for name in declared]}}})
    [spec] = specs(draft).values()
    assert {own: name for own, name in spec["execution"]["mapping"].items() if name not in declared} == added
    assert len(spec["inputSchema"]["properties"]) == len(declared) + len(added)


@pytest.mark.parametrize(
    ("responses", "accept"),
    [
        ({"200": ["text/html"], "404": ["application/json"]}, "text/html"),
        ({"200": ["text/csv; charset=utf-8"], "2XX": ["text/csv", "application/xml"]}, "text/csv, application/xml"),
        ({"default": ["text/plain"]}, "text/plain"),
        ({"204": [], "default": ["text/html"]}, None),
        ({"200": ["text/html", "application/hal+json"]}, None),
        ({"200": ["*/*", "text/html"]}, None),
        ({"200": ["not a\ntype"]}, None),
        ({"200": [f"image/kind{n}" for n in range(50)]}, None),
    ],
)
def test_an_operation_that_yields_no_json_asks_for_what_it_yields(draft_of, responses, accept):
    described = {status: {"content": {name: {} for name in types}} for status, types in responses.items()}
    assert specs(draft_of({"/a": {"get": {"responses": described}}}))["get_a"]["execution"].get("accept") == accept


def test_a_response_that_is_described_elsewhere_stops_nothing(draft_of):
    assert draft_of({"/a": {"get": {"responses": {"200": {"$ref": "other.yaml"}}}}}).tools
