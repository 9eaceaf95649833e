"""What the source said reaches the caller."""

import json
import time
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import CACHED

BEARER = {"security": {"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"}}
ROWS = list(range(38))
INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def taking(**properties):
    return {"inputSchema": {"properties": properties}, "cache": CACHED}


def said(answer, user):
    """As a program finds it over REST, and as a model sees it over MCP."""
    return json.loads(answer.texts[1]) if user.interface == "mcp" else answer.upstream


def linked(seen):
    query = dict(parse_qsl(urlsplit(seen.target).query))
    page = int(query.get("page", 1))
    links = [f'<https://public.example/x?page=1&state={query["state"]}>; rel="first"']
    if page * 15 < len(ROWS):
        links.append(f'<https://public.example/x?page={page + 1}&state={query["state"]}>; rel="next"')
    return 200, {"Link": ", ".join(links), "X-Total-Count": 38}, ROWS[(page - 1) * 15 : page * 15]


def odata(seen):
    start = int(dict(parse_qsl(urlsplit(seen.target).query)).get("$skiptoken", "'0'").strip("'"))
    more = {"@odata.nextLink": f"x?state=open&$skiptoken='{start + 15}'"} if start + 15 < len(ROWS) else {}
    return 200, {}, {"@odata.count": 38, "value": ROWS[start : start + 15], **more}


def older_odata(seen):
    _, _, body = odata(seen)
    return 200, {}, {"d": {"__count": "38", "results": body["value"], "__next": body.get("@odata.nextLink")}}


@pytest.mark.parametrize(("source", "path"), [(linked, None), (odata, "value"), (older_odata, "d.results")])
def test_a_list_can_be_walked_from_the_replies_alone_on_misses_and_on_hits(make, upstream, user, source, path):
    upstream.answer("/x", source)
    call = make(spec=taking(state=TEXT, page=INTEGER, token=TEXT), mapping={"token": "$skiptoken"}, responsePath=path)
    for outcome in ("miss", "hit"):
        rows, arguments = [], {"state": "open"}
        while arguments:
            answer = call(arguments)
            rows, arguments = rows + answer.result, said(answer, user).get("next")
            assert (answer.outcome, said(answer, user)["totalCount"]) == (outcome, 38)
            assert answer.provenance["evidence"]["truncated"] is (len(rows) < 38)
        assert rows == ROWS


@pytest.mark.parametrize(
    ("endpoint", "execution", "arguments", "link", "following"),
    [
        ("/x?company=a", {}, {}, "/x?company=a&page=2", {"page": 2}),
        ("/x", {}, {"page": 1, "tags": ["a", "b"]}, "?tags=a&tags=b&after=007", {"tags": ["a", "b"], "after": "007"}),
        ("/x/{page}", {}, {"page": 1}, "https://elsewhere.example/api/x/2", {"page": 2}),
        ("/x?p={page}", {}, {"page": 1}, "?p=2", {"page": 2}),
        ("/x", {"parameterStyles": {"at": {"style": "deepObject"}}}, {}, "?at[number]=2", {"at": {"number": 2}}),
        ("/x", {}, {}, "?after=a%2Bb%3D", {"after": "a+b="}),
        ("/x?company=a", {}, {}, "?company=b&page=2", None),
        ("/x", {}, {}, "?page=2&unknown=1", None),
        ("/x", {}, {}, "?page=last", None),
        ("/x", {}, {"page": 2}, "?page=2", None),
    ],
)
def test_next_is_given_only_if_the_tools_own_arguments_can_say_it(
    make, upstream, endpoint, execution, arguments, link, following
):
    for path in ("/x", "/x/1"):
        upstream.answer(path, [1], 200, {"Link": f"<{link}>; rel=next"})
    spec = taking(page=INTEGER, after=TEXT, tags={"type": "array"}, at={"type": "object"})
    answer = make(endpoint, spec, **execution)(arguments)
    assert (answer.upstream.get("next"), answer.provenance["evidence"]["truncated"]) == (following, True)


@pytest.mark.parametrize("headers", [{"X-Total-Count": 38}, {"Content-Range": "0-29/38"}])
def test_a_total_alone_shows_that_a_first_page_is_not_all(make, upstream, headers):
    upstream.answer("/x", ROWS[:30], 200, headers)
    answer = make()()
    assert (answer.provenance["evidence"]["truncated"], answer.upstream["totalCount"]) == (True, 38)


def test_an_etag_reaches_a_hit_and_never_the_audit(make, upstream, user, memory_gateway):
    upstream.answer("/x", {"a": 1}, 200, {"ETag": 'W/"marker"'})
    call = make(spec={"cache": CACHED})
    answers = call(), call()
    assert [(each.outcome, said(each, user)["etag"]) for each in answers] == [
        ("miss", 'W/"marker"'),
        ("hit", 'W/"marker"'),
    ]
    assert "marker" not in str([memory_gateway.audit(each.id) for each in answers])


def test_a_reply_with_nothing_to_add_has_one_block(make, user):
    answer = make()()
    assert answer.upstream == {"status": 200}
    assert user.interface == "rest" or len(answer.texts) == 1


@pytest.mark.parametrize(
    ("status", "body", "execution"),
    [
        (204, b"", {}),
        (303, b"See other", {}),
        (201, {"id": 47}, {"responsePath": "data"}),
        (201, b"Created", {}),
        (201, ["x" * 2000], {"maxBytes": 1000}),
    ],
)
def test_a_write_that_succeeded_is_a_success_with_its_address(make, upstream, user, status, body, execution):
    upstream.answer("/x", body, status, {"Location": "/vendor/V-47"})
    answer = make(method="POST", **execution)()
    assert (answer.error, answer.result, len(upstream.calls)) == (None, None, 1)
    assert (said(answer, user)["status"], said(answer, user)["location"]) == (status, "/vendor/V-47")


def test_a_write_whose_result_breaks_its_schema_says_that_it_succeeded(make, upstream, user):
    upstream.answer("/x", {"id": "V-47"}, 201, {"Location": "/vendor/V-47"})
    answer = make(spec={"outputSchema": {"type": "object", "required": ["number"]}}, method="POST")()
    assert (answer.error, answer.message.startswith("The write succeeded")) == ("RESULT_WITHHELD", True)
    assert said(answer, user)["location"] == "/vendor/V-47"


@pytest.mark.parametrize(("status", "body"), [(302, b""), (200, b"<html>Sign in</html>")])
def test_a_write_that_may_have_met_a_login_page_is_no_success(make, upstream, status, body):
    upstream.answer("/x", body, status, {"Location": "/login"})
    answer = make(method="POST", responsePath="data")()
    assert (answer.error, "not known" in answer.message) == ("RESULT_WITHHELD", True)


@pytest.mark.parametrize(("status", "code"), [(403, 403), (405, 422), (412, 422), (417, 422), (429, 429)])
def test_a_refusal_gives_the_sources_reason(make, upstream, user, status, code):
    upstream.answer("/x", {"message": "only 3 left"}, status)
    answer = make(method="POST")()
    assert ("only 3 left" in answer.message, answer.upstream) == (True, {"status": status})
    assert "operator" not in answer.response.body.decode()
    assert "only 3 left" in answer.texts[0] if user.interface == "mcp" else answer.response.status == code


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_may_be_a_date(make, upstream, user, status):
    upstream.answer("/x", {}, status, {"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    answer = make()()
    wait = answer.texts[0].split()[-2] if user.interface == "mcp" else answer.response.headers["Retry-After"]
    assert 540 <= int(wait) <= 600


@pytest.mark.parametrize(
    ("status", "body"), [(200, [1]), (403, {"message": UPSTREAM_SECRET}), (200, {"error": f"bad {UPSTREAM_SECRET}"})]
)
def test_nothing_that_is_passed_on_quotes_the_credential(make, upstream, status, body):
    link = f"<?page=2&after={UPSTREAM_SECRET}>; rel=next"
    upstream.answer(
        "/x", body, status, {"Location": f"/a?key={UPSTREAM_SECRET}", "ETag": UPSTREAM_SECRET, "Link": link}
    )
    answer = make(spec=taking(page=INTEGER, after=TEXT) | BEARER)()
    assert (len(upstream.calls), UPSTREAM_SECRET in answer.response.body.decode()) == (1, False)


@pytest.mark.parametrize(
    ("location", "after", "kept"),
    [("/staff/7", "7", True), ("/staff/by-pay/91234", "91234", False), ("/staff?Salary=5", "salary-5", False)],
)
def test_nothing_that_is_passed_on_undoes_redaction(make, upstream, location, after, kept):
    headers = {"Location": location, "ETag": '"digest"', "Link": f"<?after={after}>; rel=next"}
    upstream.answer("/x", [{"id": 7, "salary": 91234}], 200, headers)
    answer = make(spec=taking(after=TEXT) | {"security": {"redact": [{"field": "salary"}]}})()
    assert [name in answer.upstream for name in ("location", "next", "etag")] == [kept, kept, False]
    assert b"91234" not in answer.response.body.partition(b"provenance")[0]


@pytest.mark.parametrize("path", ["data", "data.salary"])
def test_a_dotted_rule_may_begin_above_the_response_path(make, upstream, path):
    upstream.answer("/x", {"data": {"salary": 91234}})
    answer = make(spec={"security": {"redact": [{"field": "data.salary"}]}}, responsePath=path)()
    assert answer.result in ("[redacted]", {"salary": "[redacted]"})
