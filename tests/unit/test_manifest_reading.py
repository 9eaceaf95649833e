"""Files as people save them."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.manifests import manifest, tool
from tools.errors import ValidationFailed
from tools.manifests.applying import validate_all
from tools.manifests.documents import load, read_bytes, read_path
from tools.manifests.editors import manifest_schema
from tools.manifests.parsing import to_document
from tools.values import jsonvalue, yamltext

ROOT = Path(__file__).parents[2]
CLEAN = """\
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata: {name: orders, version: "1.10"}
spec:
  description: Café orders
  execution: {endpoint: /orders, method: GET}
  cache: {enabled: true}
"""
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False, min_value=-(10**9), max_value=10**9, places=3)
    | st.sampled_from(
        [Decimal("1E+3"), Decimal("1E-9"), "1e3", "007", "no", "null", "~", "2027-01-02", "<<", "1.10", "="]
    )
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text() | st.sampled_from(["<<", "1", "null"]), inner, max_size=3)
    ),
)


def read(data, origin="m.yaml"):
    return [
        each
        for each, _ in validate_all(read_bytes(data if isinstance(data, bytes) else data.encode(), origin)).values()
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n---\n# nothing\n---\n{CLEAN}---\n",
        CLEAN.replace('"1.10"', "1.10"),
        CLEAN.replace("GET", "get").replace("true", "yes"),
        CLEAN.replace("{enabled: true}", "{<<: &on {enabled: true, ttlSeconds: 5}, ttlSeconds: 0}"),
        CLEAN.replace("true", "true, ttlSeconds: 0.0").replace("GET", 'GET, timeoutMs: "30000"'),
        CLEAN + '  security: {credentialRef: "", allowedRoles: null}\n  rateLimit:\n',
        json.dumps(load(CLEAN.encode(), "m"), indent="\t").encode("utf-8-sig"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved):
    assert read(saved) == read(CLEAN)


def test_an_anchor_is_reused_and_an_unquoted_date_is_midnight_utc():
    text = """
- apiVersion: &v erpbridge.io/v1
  kind: Approval
  metadata: {name: a}
  spec: &s {principal: p, tool: t, expiresAt: 2030-01-02}
- {apiVersion: *v, kind: Approval, metadata: {name: b}, spec: *s}
"""
    assert [each.spec.expires_at.isoformat() for each in read(text)] == ["2030-01-02T00:00:00+00:00"] * 2


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (CLEAN + "  cache: {}\n", r"m.yaml:8: the key 'cache' is also on line 7"),
        ('{"spec": {"a": 1, "a": 2}}', r"m.yaml: spec.a: this key appears twice"),
        (BOMB, r"m.yaml:\d+: aliases expand"),
        ("a: &a [*a]", r"m.yaml:1: the alias \*a"),
        ("[" * 5000, "nested more than|maximum nesting depth"),
        ("a: !!python/object:os.system x", "apiVersion"),
        (CLEAN.encode("latin-1"), "not readable text"),
        (CLEAN.replace("  cache", "\tcache"), r"m.yaml:7: not valid YAML"),
        (
            CLEAN + "  security: {allowedRole: [a]}\n",
            r"m.yaml:8: MCPTool orders: spec.security.allowedRole: .* nearest is allowedRoles",
        ),
        (CLEAN + "---\n" + CLEAN, r"m.yaml:11: .*also defined at m.yaml:1"),
        (CLEAN.replace("GET", "POST"), "a tool that writes cannot be cached"),
        (CLEAN + "  security: {authType: bearer, credentialRef: SECRET_KEY}\n", "belongs to the gateway"),
        (CLEAN + "  security: {dataClass: pii}\n", "allowedRoles: is required"),
        (CLEAN + "  inputSchema: {$ref: 'https://schemas.test/a'}\n", "never fetched"),
        (CLEAN.replace("method: GET", "sql: SELECT 1"), "does not apply to execution.type http"),
        (json.dumps(tool("t", {"type": "mcp", "source": "s"})), "spec.execution.tool: is required"),
        (
            json.dumps(
                manifest("Source", "s", type="mcp", url="https://a.test", identity={"headers": {"Mcp-Session-Id": "x"}})
            ),
            "protocol itself",
        ),
        (CLEAN.replace("true", "true, ttlSeconds: 0.5"), "ttlSeconds: expected `int`"),
        ("# only a comment\n", "no manifests"),
    ],
)
def test_a_fault_is_refused_with_its_place(saved, said):
    with pytest.raises(ValidationFailed, match=said):
        read(saved)


@given(VALUES)
def test_what_is_written_as_yaml_reads_back_the_same(value):
    [again] = load(yamltext.dump({"v": value}).encode(), "m.yaml")
    assert jsonvalue.encode(again) == jsonvalue.encode({"v": value})


@given(st.binary(max_size=40) | st.text("-?:,[]{}#&*!|>'\"%<a1 \n", max_size=30).map(str.encode))
def test_any_bytes_are_refused_with_a_sentence(data):
    with pytest.raises(ValidationFailed):
        read(data)


@given(
    st.sampled_from(["description", "inputSchema", "execution", "security", "cache", "rateLimit", "routing"]), VALUES
)
def test_any_value_of_a_field_is_refused_or_survives_an_export(field, value):
    with suppress(ValidationFailed):
        first = read(jsonvalue.encode(manifest("MCPTool", "t", **{field: value})))
        exported = yamltext.dump(to_document(first[0]))
        try:
            assert read(exported) == first
        except ValidationFailed as error:
            pytest.fail(error.message)


def test_a_folder_is_read_without_its_hidden_and_foreign_files(tmp_path):
    for name in ("a.yaml", "deep/b.YML", ".git/c.yaml", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(CLEAN)
    assert [Path(each.origin).name for each in read_path(tmp_path)] == ["a.yaml", "b.YML"]


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/manifest.schema.json").read_text()) == manifest_schema(), "Run `toolplane schema`."


def test_the_published_schema_accepts_the_fixtures_and_refuses_a_misspelling():
    validator = jsonschema_rs.validator_for(manifest_schema())
    documents = [each.value for folder in ROOT.glob("fixtures/*/manifests") for each in read_path(folder)]
    assert documents
    validator.validate(jsonvalue.decode(jsonvalue.encode(documents)))
    assert not validator.is_valid(tool("t", {}, security={"allowedRole": ["a"]}))


def test_the_reference_names_every_field_and_its_examples_are_valid():
    reference = (ROOT / "docs/manifests.md").read_text()
    shapes = list(manifest_schema()["definitions"].values())
    shapes += [case["then"] for shape in shapes for case in shape.get("allOf", ())]
    fields = {name for shape in shapes for name in shape.get("properties", ())}
    assert fields - set(re.findall(r"\w+", reference)) == set()
    examples = re.findall(r"```yaml\n(.*?)```", reference + (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    assert len(read("---\n".join(examples))) == 3


@pytest.mark.parametrize(
    ("kind", "plain", "foreign"),
    [
        ("MCPTool", {"endpoint": "/a"}, {"type": "HTTP", "mode": "Read", "sql": ""}),
        (
            "MCPTool",
            {"type": "mcp", "source": "s", "tool": "t"},
            {"method": "get", "mapping": {}, "approvedOrigins": []},
        ),
        ("Source", {"url": "https://a.test"}, {"type": "", "freshness": "exact", "maxAgeSeconds": 60}),
        ("Source", {"url": "https://a.test", "type": "mcp"}, {"watermark": None}),
    ],
)
def test_another_types_field_at_its_default_is_dropped(kind, plain, foreign):
    def spec_of(part):
        return {"execution": part} if kind == "MCPTool" else part

    [read_back] = read(json.dumps(manifest(kind, "m", **spec_of(plain | foreign))))
    assert to_document(read_back)["spec"] == spec_of(plain)
