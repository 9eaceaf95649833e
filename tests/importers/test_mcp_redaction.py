import json

import pytest

from tools.connectors.mcp.results import redact_result
from tools.errors import UpstreamError


def result_with(text):
    return {"structuredContent": {"body": text}, "content": [{"type": "text", "text": json.dumps({"body": text})}]}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param('{"salary": 91000, "bonus": NaN}', id="not a number"),
        pytest.param('{"salary": 91000, "note": "cut \\ud83d"}', id="half a surrogate pair"),
        pytest.param('{"pay": {"salary": 91000}, "pay": null}', id="a repeated member"),
        pytest.param(r'{"bonus": NaN, "body": "{\"salary\": 91000}"}', id="inside a string of such a text"),
        pytest.param(r'{"body": "{\"\\u0073alary\" : 91000}", "body": null}', id="escaped twice"),
        pytest.param('{"salary": 91000, "a":', id="cut short"),
        pytest.param('{"salary": 91000, "a":' + "[" * 200_000, id="too deep"),
        pytest.param('{"a": 1}\n{"salary": 91000}', id="a second line"),
    ],
)
def test_a_field_in_json_text_that_our_parser_refuses_or_drops_fails_the_call(text):
    with pytest.raises(UpstreamError, match="must be redacted"):
        redact_result(result_with(text), ("salary",))


@pytest.mark.parametrize("text", ['{"bonus": NaN}', "[note] the salary is due", '[ "salary" ]', '{"a": 1, "a": 2}'])
def test_text_without_the_field_is_left_as_it_is(text):
    assert redact_result(result_with(text), ("salary",)) == (result_with(text), set())
