"""The rules, shapes and texts of redaction, with no server."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.manifests import tool
from tools.connectors import connector_for
from tools.errors import UpstreamError
from tools.manifests.checks import validate
from tools.manifests.parsing import FieldError
from tools.redaction import REDACTED, Redactor, mentions, redact
from tools.values import jsonpath

MARKER = 7654321
PATHS = [
    *("staff.salary", "STAFF.Salary", "$.staff.salary", "$..staff..salary", "staff[*].salary", "staff[].salary"),
    *("staff[0].salary", "staff.0.salary", "staff.*.salary", "/staff/0/salary", "$['staff'][1:3][\"salary\"]"),
]
# Each puts a value under a name.
SHAPES = {
    "object": lambda name, value: {"other": 1, name: value},
    "array": lambda name, value: [None, {name: value}],
    "flat name": lambda name, value: {f"{name}[0].part": value},
    "named columns": lambda name, value: {"columns": ["other", name], "rows": [[1, value]]},
    "typed columns": lambda name, value: {"rows": [[value]], "columns": [{"name": name, "type": "int4"}]},
    "labelled columns": lambda name, value: {"Columns": [{"id": "c1", "label": name, "width": 3}], "Data": [[value]]},
    "keys and values": lambda name, value: {"keys": ["other", name], "values": [[1, value]]},
    "fields": lambda name, value: {"fields": [name], "headers": ["other"], "rows": [[value]]},
    "schema": lambda name, value: {"schema": {"fields": [{"name": name}]}, "data": [[value]]},
    "header row": lambda name, value: [["other", name, "last"], [1, value], []],
    "pair": lambda name, value: [{"Name": name, "Value": value}, {"Name": "other", "Value": 1}],
    "pair with an id": lambda name, value: {"id": "f1", "name": name, "value": value},
    "annotation": lambda name, value: {f"{name}@OData.Community.Display.V1.FormattedValue": value},
    "attribute": lambda name, value: {f"@{name}": value},
    "pair with another name": lambda name, value: {"gid": "7", "name": name, "type": "number", "number_value": value},
    "title row": lambda name, value: [["Payroll"], [], ["other", name, "last"], [1, value, 2]],
    "labelled rows": lambda name, value: [["other", "a", "b"], [name, value]],
    "index": lambda name, value: {"columns": [0], "index": ["other", name], "data": [[1], [value]]},
    "pair as a list": lambda name, value: [["other", 1], [name, value]],
    "pair as a row": lambda name, value: {"columns": ["key", "value"], "rows": [["other", 1], [name, value]]},
}


def redacted(value, *fields):
    return redact(copy.deepcopy(value), fields)


def manifest_with(field):
    return tool("t", {"endpoint": "https://api.test/x"}, security={"redact": [{"field": field}]})


@pytest.mark.parametrize("rule", ["salary", "employees.salary"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_only_the_fields_value_is_hidden_in_each_shape(shape, rule):
    assert redacted(shape("SALARY", MARKER), rule) == (shape("SALARY", REDACTED), {rule})
    assert redacted(shape("salary_band", MARKER), rule) == (shape("salary_band", MARKER), set())


def test_letter_case_is_folded_beyond_ascii():
    assert redacted({"STRASSE": 1, "a": '{"Straße": 1}'}, "straße")[0] == {
        "STRASSE": REDACTED,
        "a": '{"Straße":"[redacted]"}',
    }


@pytest.mark.parametrize("rule", PATHS)
def test_every_spelling_of_a_path_hides_the_same_values(rule):
    def result(pay):
        staff = [{"salary": pay}, {"items": [{"salary": pay}]}]
        return {"salary": 1, "budget": {"salary": 2}, "staff": staff, "old": {"Staff.Salary": pay, "salary": 3}}

    validate(manifest_with(rule))
    assert redacted(result(MARKER), rule) == (result(REDACTED), {rule})


def test_a_paths_first_names_are_optional_only_at_the_top():
    def result(pay):
        return {"data": [{"salary": pay, "budget": {"salary": 1}}]}

    assert redacted(result(MARKER), "hr.staff.salary")[0] == result(REDACTED)


@pytest.mark.parametrize("rule", [".", "*", "$.sal*", "staff[?(@.boss)].salary", "salary,bonus", "salary|bonus"])
def test_apply_refuses_a_rule_that_would_match_nothing(rule):
    with pytest.raises(FieldError, match=r"redact\[0\]\.field"):
        validate(manifest_with(rule))


def test_a_quoted_name_may_have_any_character():
    validate(manifest_with("['Salary, gross*']"))
    assert redacted({"Salary, gross*": 1}, "['Salary, gross*']")[0] == {"Salary, gross*": REDACTED}


@given(st.text("aß.$*[]'/:0, ", min_size=1, max_size=8))
def test_any_stored_rule_hides_the_member_that_is_spelt_like_it(rule):
    assert redacted({"x": [{rule: MARKER}]}, rule) == ({"x": [{rule: REDACTED}]}, {rule})


def redacted_part(document, path, rule):
    redactor = Redactor((rule,))
    return redactor.redact_part(jsonpath.select(document, path), document, path), redactor.found


@pytest.mark.parametrize(
    ("rule", "path", "document", "expected"),
    [
        ("data.salary", "data", {"data": {"x": {"salary": 1}}}, {"x": {"salary": REDACTED}}),
        ("data.salary", "Data.Salary", {"Data": {"Salary": 1}}, REDACTED),
        ("salary", "salary.base", {"salary": {"base": "text"}}, REDACTED),
        ("staff.salary", "d", {"d": '[{"salary": 1}]'}, '[{"salary":"[redacted]"}]'),
        ("salary", "rows", {"columns": ["name", "salary"], "rows": [["Ann", 1]]}, [["Ann", REDACTED]]),
        ("salary", "values[1]", {"values": [["name", "salary"], ["Ann", 1]]}, ["Ann", REDACTED]),
    ],
)
def test_what_stands_outside_a_result_names_its_values(rule, path, document, expected):
    assert redacted_part(document, path, rule) == (expected, {rule})


@pytest.mark.parametrize("part", ["<salary>1</salary>", {"columns": ["salary"], "rows": [[1, 2]]}])
def test_what_cannot_be_redacted_fails_the_call_only_inside_the_result(part):
    document = {"a": copy.deepcopy(part), "data": [1], "salary": 1}
    assert redacted_part(document, "data", "salary") == ([1], set())
    with pytest.raises(UpstreamError, match="must be redacted"):
        redacted_part({"data": [part]}, "data", "salary")


COLUMNS = [{"name": "name", "type": "string"}, {"name": "salary", "type": "number"}]


@pytest.mark.parametrize(
    "value",
    [
        {"schema": {"fields": COLUMNS}, "data": {"values": [["Ann"], [MARKER]]}},
        {"manifest": {"schema": {"columns": COLUMNS}}, "result": {"data_array": [["Ann", str(MARKER)]]}},
        {"columns": ["name", "salary"], "data": {"rows": [["Ann", MARKER]]}},
    ],
)
def test_a_header_apart_from_its_rows_fails_the_call(value):
    with pytest.raises(UpstreamError, match="must be redacted"):
        redacted(value, "salary")


@pytest.mark.parametrize(
    "value",
    [
        {"fields": ["name", "salary"]},
        {"table": "staff", "columns": COLUMNS, "unique": [["name", "salary"]]},
        [["id", "kind"], ["1", "salary"], ["2", "rent"]],
    ],
)
def test_a_fields_name_with_no_values_is_left_as_it_is(value):
    assert redacted(value, "salary") == (value, set())


def test_a_name_is_mentioned_only_as_a_word():
    rules = ("staff.salary", "unitCost")
    assert all(mentions(text, rules) for text in ("SALARY", "min_salary", "minSalary", "?s=id%2Csalary", "UNITCOST"))
    assert not any(mentions(text, rules) for text in ("", "salaryman", "/staff?page=2", "unit"))


def test_a_columns_description_is_not_data():
    def table(name):
        return {"columns": [{"name": "name", "type": "text"}], "rows": [[name]]}

    assert redacted(table("Ann"), "name", "type")[0] == table(REDACTED)


def test_a_postgresql_page_keeps_its_own_members():
    def page(cell):
        return {"columns": [{"name": "rows", "type": "int4"}], "rows": [[cell]], "truncated": False}

    assert connector_for("postgres").redact(page(1), ("rows", "truncated")) == (page(REDACTED), {"rows"})


@pytest.mark.parametrize(
    "value",
    [
        {"columns": ["id", "salary"], "values": [1, MARKER]},
        {"columns": [{"field": "c2", "title": "Salary"}], "rows": [{"c2": MARKER}]},
        {"fields": ["a"], "values": [["name", "salary"], ["Ann", MARKER]]},
        [["salary", "name"], [str(MARKER), "Ann"]],
        [["salary", str(MARKER)], ["name", "Ann"]],
        [["salary", str(MARKER)]],
        [["salary", MARKER, 5], ["name", "Ann", "Bob"]],
        [["Salary", ""], ["name", "salary"], ["Ann", MARKER]],
        {"majorDimension": "COLUMNS", "values": [["salary", "low", f"x{MARKER}"], ["name", "Ann", "Bob"]]},
        {"field": "salary", "fromString": "1", "toString": str(MARKER)},
        {"name": "salary", "value": MARKER, "displayValue": str(MARKER)},
        {"text": f'{{"t": {{"columns": ["salary"], "rows": [[{MARKER}]]}}, "t": null}}'},
    ],
)
def test_an_unclear_table_keeps_no_value_of_the_field(value):
    assert str(MARKER) not in json.dumps(redacted(value, "salary")[0])


@pytest.mark.parametrize("row", [[1], [1, 2, 3], "Ann,1", {"f": [{"v": "Ann"}, {"v": 1}]}])
def test_a_row_that_does_not_fit_fails_the_call_only_if_a_column_is_hidden(row):
    table = {"columns": ["name", "salary"], "rows": [["Bob", 2], row]}
    assert redacted(table, "bonus") == (table, set())
    with pytest.raises(UpstreamError, match="must be redacted"):
        redacted(table, "salary")


@pytest.mark.parametrize(
    "text",
    [
        '{"Salary": NaN}',
        '{"staff.salary": 1,',
        '{"columns": ["name", "salary"], "rows": [["Ann", NaN]]}',
        "[('name', 'Ann'), ('salary', 1)]",
        "{'name': 'salary', 'value': 1}",
        "Person(name='Ann', salary=1)",
        "{name=Ann, salary=1}",
        '"name"=>"Ann", "salary"=>"1"',
        "<p><Salary>high</Salary></p>",
        "<p><hr:salary>1",
        '<p name="Ann" salary="1"/>',
        '<field name="salary">1</field>',
        "<tr><th>Salary</th></tr><tr><td>1</td></tr>",
        "name,salary\nAnn,1",
        "name, salary\nAnn, 1",
        '\ufeff"Salary";"Name"\r\n1;"Ann"\r\n',
        "Report\n\nname\tsalary\tnote\nAnn\t1",
        "name,Ann\nsalary,1",
        "salary\n91000\n",
        "| Name | **Salary** |\n|---|---|\n| Ann | 1 |",
        "│ Name │ Salary │\n├──────┼────────┤\n│ Ann  │ high   │",
        "  Name  Salary Dept\n0  Ann   91000    a",
        "- name: Ann\n  salary: high",
        "Salary: $91,000",
    ],
)
def test_text_that_shows_the_field_and_cannot_be_parsed_fails_the_call(text):
    for rule, value in [("salary", {"a": text}), ("staff.salary", {"staff": [text]}), ("staff.salary", [text])]:
        with pytest.raises(UpstreamError, match="must be redacted"):
            redacted(value, rule)
    assert redacted({"a": text}, "a", "salary")[0] == {"a": REDACTED}
    assert redacted({"a": text}, "board.salary") == ({"a": text}, set())


@pytest.mark.parametrize(
    "text",
    [
        "Salary",
        "Ann asked about her salary.",
        "Salary: what to expect",
        "Salary\nWe pay well.",
        "We spoke of hours, salary, and leave.\nThen we left, tired, and hungry.",
        "Hello,\nplease send your title, salary, start date\nThanks, Bob",
        "It covers, among others,\nhours, salary, leave, pension\nrights, travel, meals, and more.",
        "We agreed on the\nsalary. Then, as planned\nshe signed, and left.",
        "Dear <name>, your <salary> is due",
        "<p>The <b>salary</b> is paid monthly.</p>",
        "Use {name} in the letter (salary, leave and so on).",
        "https://hr.test/staff/salary?sort=salary",
        "C:\\reports\\salary.xlsx",
    ],
)
def test_prose_that_has_the_word_is_left_as_it_is(text):
    assert redacted({"note": text}, "salary") == ({"note": text}, set())


def test_depth_needs_no_stack_and_layers_of_text_have_a_limit():
    value = innermost = {"salary": 1}
    for _ in range(10_000):
        value = [{"columns": ["a"], "rows": [[value]]}]
    assert (redact(value, ("salary",))[1], innermost) == ({"salary"}, {"salary": REDACTED})
    value = {"salary": 1}
    for _ in range(8):
        value = [json.dumps(value)]
    assert redacted(value, "salary")[1] == {"salary"}
    with pytest.raises(UpstreamError):
        redacted([json.dumps(value)], "salary")


@pytest.mark.parametrize("piece", [" ", "{ ", "[ ", "\n", "\\", "<a", ",salary", "salary ", "a(", '"salary.'])
def test_long_repetitive_text_is_read_to_its_end(piece):
    text = "{<a salary " + piece * 200_000
    assert redacted([text], "salary") == ([text], set())


def as_text(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


NAMES = st.sampled_from(["a", "name", "value", "columns", "rows", "data", "salaries", "staffing", "é"])
UNRELATED = st.recursive(
    st.none() | st.integers(0, 99) | NAMES | st.text('ab{}[]\\",:<\n', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3) | inner.map(as_text),
    max_leaves=8,
)
STEPS = st.tuples(st.sampled_from(list(SHAPES)), st.booleans())


@st.composite
def plantings(draw):
    """A rule, and a function that puts a value where the rule names it, among unrelated values."""
    spelt = [draw(st.sampled_from([name, name.upper(), name.title()])) for name in ("salary", "staff")]
    names = [spelt[0], *draw(st.lists(st.just("x"), max_size=1)), spelt[1], *draw(st.lists(st.just("y"), max_size=1))]
    steps, beside = [draw(STEPS) for _ in names], draw(UNRELATED)

    def plant(value):
        for name, (shape, in_text) in zip(names, steps, strict=True):
            value = SHAPES[shape](name, value)
            value = as_text(value) if in_text else value
        return {"planted": value, "beside": copy.deepcopy(beside)}

    return draw(st.sampled_from(["salary", *PATHS])), plant


@settings(max_examples=300)
@given(plantings())
def test_a_planted_value_is_hidden_and_nothing_else_changes_even_on_a_second_pass(planting):
    rule, plant = planting
    assert redact(plant(MARKER), (rule,)) == (plant(REDACTED), {rule})
    assert redact(plant(REDACTED), (rule,))[0] == plant(REDACTED)


@given(plantings())
def test_the_three_kinds_of_source_agree(planting):
    rule, plant = planting
    carriers = {
        "http": lambda value: value,
        "mcp": lambda value: {"structuredContent": value, "content": [{"type": "text", "text": as_text(value)}]},
        "postgres": lambda value: {
            "columns": [{"name": "doc", "type": "jsonb"}, {"name": "copy", "type": "text"}],
            "rows": [[value, as_text(value)]],
        },
    }
    for kind, carry in carriers.items():
        assert connector_for(kind).redact(carry(plant(MARKER)), (rule,)) == (carry(plant(REDACTED)), {rule})
