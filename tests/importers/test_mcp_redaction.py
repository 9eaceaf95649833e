import json

import pytest

from tools.connectors.mcp.results import redact_result
from tools.errors import UpstreamError


def block(value):
    return {"type": "text", "text": json.dumps(value)}


def result_with(text, **others):
    return {"structuredContent": {"body": text, **others}, "content": [block({"body": text, **others})]}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param('{"salary": 91000, "bonus": NaN}', id="not a number"),
        pytest.param('{"salary": 91000, "note": "cut \\ud83d"}', id="half a surrogate pair"),
        pytest.param(r'{"bonus": NaN, "body": "{\"salary\": 91000}"}', id="inside a string of such a text"),
        pytest.param(r'{"body": "{\"\\u0073alary\"\n: 91000}", "bonus": NaN}', id="escaped twice"),
        pytest.param('{"salary": 91000, "a":', id="cut short"),
        pytest.param('{"salary": 91000, "a":' + "[" * 200_000, id="too deep"),
        pytest.param('{"a": 1}\n{"salary": 91000}', id="a second line"),
        pytest.param('\ufeff{"salary": 91000}', id="after a byte order mark"),
        pytest.param(json.dumps('{"salary": 91000}'), id="encoded twice"),
        pytest.param('```json\n{"name": "Ann",\n "salary": 91000}\n```', id="in Markdown"),
        pytest.param(str({"salary": 91000}), id="Python"),
        pytest.param("{name: 'Ann', salary: 91000}", id="JavaScript"),
        pytest.param('{ // yearly\n "salary": 91000}', id="after a comment"),
        pytest.param('{"name": "Ann" "salary": 91000}', id="a missing comma"),
    ],
)
@pytest.mark.parametrize("others", [{}, {"salary": 1}], ids=["alone", "beside a member that is found"])
def test_a_field_in_text_that_cannot_be_parsed_fails_the_call(text, others):
    with pytest.raises(UpstreamError, match="must be redacted"):
        redact_result(result_with(text, **others), ("salary",))


@pytest.mark.parametrize(
    "text", ['{"pay": {"salary": 91000}, "pay": null}', r'{"pay": "{\"\\u0073alary\" : 91000}", "pay": null}']
)
def test_a_field_under_a_repeated_member_is_dropped_with_it(text):
    result, _ = redact_result(result_with(text), ("salary",))
    assert json.loads(result["structuredContent"]["body"]) == {"pay": None}
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]


@pytest.mark.parametrize(
    "text",
    [
        '{"bonus": NaN}',
        "[note] the salary is due",
        '[ "salary" ]',
        '{"a": 1, "a": 2}',
        'unknown sort key "salary": ignored',
        '[HR] Rename "salary": use {pay}',
        json.dumps({"note": 'Column "salary": yearly pay'}),
    ],
)
def test_text_without_the_field_is_left_as_it_is(text):
    assert redact_result(result_with(text), ("salary",)) == (result_with(text), set())


def test_one_block_that_has_the_field_does_not_vouch_for_another_in_a_different_shape():
    person, table = {"salary": 91000}, {"columns": ["salary"], "rows": [[91000]]}
    result, _ = redact_result({"structuredContent": person, "content": [block(person), block(table)]}, ("salary",))
    assert [json.loads(each["text"]) for each in result["content"]] == [{"salary": "[redacted]"}]


def test_a_blocks_annotations_are_redacted():
    annotated = block({}) | {"annotations": {"audience": ["user"], "salary": 91000}}
    result, _ = redact_result({"content": [annotated]}, ("salary",))
    assert result["content"][0]["annotations"] == {"audience": ["user"], "salary": "[redacted]"}
