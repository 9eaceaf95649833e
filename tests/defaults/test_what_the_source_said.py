"""What the source said reaches the caller."""

import json
import time
from email.utils import formatdate
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import CACHED, manifest, tool, unique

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
        ("/x", {}, {}, "/x/page/2?tags=a", None),
        ("/x", {}, {}, "/lists/7?page=2", {"page": 2}),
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


def hiding(field):
    return {"security": {"redact": [{"field": field}]}}


@pytest.mark.parametrize("spec", [{}, hiding("salary")])
def test_a_200_that_lacks_the_response_path_leaves_a_write_in_doubt(make, upstream, spec):
    upstream.answer("/x", {"success": False, "message": "only 3 left"})
    answer = make(spec=spec, method="POST", responsePath="data")()
    assert (answer.error, "not known" in answer.message) == ("RESULT_WITHHELD", True)
    assert ("only 3 left" in answer.message) is (not spec)


@pytest.mark.parametrize(
    ("body", "execution", "error"),
    [
        (b"<!-- sso --><html><form>", {}, "RESULT_WITHHELD"),
        (b"<html>Saved</html>", {"accept": "text/html"}, None),
        (b"OK", {}, None),
        (b"", {"responsePath": "data"}, None),
    ],
)
def test_only_a_real_and_unasked_page_leaves_a_write_in_doubt(make, upstream, body, execution, error):
    upstream.answer("/x", body, 200, {"Content-Type": "text/html"})
    assert make(method="POST", **execution)().error == error


@pytest.mark.parametrize(
    ("method", "status", "members"), [("GET", 200, {"data": {}}), ("POST", 200, {"data": {}}), ("POST", 201, {})]
)
@pytest.mark.parametrize("spec", [{}, hiding("salary")])
def test_an_error_that_the_response_path_leaves_out_is_noted(make, upstream, user, method, status, members, spec):
    upstream.answer("/x", members | {"errors": ["mail not sent"]}, status, {"Location": "/o/7"})
    answer = make(spec=spec, method=method, responsePath="data")()
    news = said(answer, user)
    assert (answer.error, news["location"], "reported an error" in news["note"]) == (None, "/o/7", True)
    assert ("mail not sent" in news["note"]) is (not spec)


@pytest.mark.parametrize(
    ("method", "status", "spec", "is_given"),
    [("POST", 302, {}, True), ("PUT", 412, {}, True), ("GET", 302, {}, False), ("PUT", 412, hiding("salary"), False)],
)
def test_a_failure_has_the_address_and_the_etag(make, upstream, method, status, spec, is_given):
    upstream.answer("/x", {}, status, {"Location": "/o/7", "ETag": '"v2"'})
    parts = {"location": "/o/7", "etag": '"v2"'} if is_given else {}
    assert make(spec=spec, method=method)().upstream == {"status": status, **parts}


def test_a_refusal_in_unlabelled_latin_1_keeps_its_reason(make, upstream):
    upstream.answer("/x", "nur 3 übrig".encode("latin-1"), 417, {"Content-Type": "text/plain"})
    assert "nur 3 übrig" in make()().message


def test_a_result_never_repeats_the_credential(make, upstream):
    upstream.answer("/x", {"value": [1], "@odata.nextLink": f"?access_token={UPSTREAM_SECRET}&page=2"})
    call = make(spec=taking(page=INTEGER) | BEARER)
    for outcome in ("miss", "hit"):
        answer = call()
        assert (answer.outcome, answer.upstream["next"]) == (outcome, {"page": 2})
        assert answer.result["@odata.nextLink"] == "?access_token=[redacted]&page=2"


@pytest.mark.parametrize(("secret", "is_replaced"), [('k3y/+="é9', True), ("test", False), ("password", False)])
def test_a_credential_is_replaced_in_any_spelling_unless_it_is_common(
    make, upstream, memory_gateway, secret, is_replaced
):
    reference = unique("KEY").replace("-", "_")
    (memory_gateway.installation.folder / "credentials" / reference).write_text(secret)
    spellings = [secret, quote(secret, safe=""), json.dumps(secret)[1:-1].replace("/", "\\/")]
    upstream.answer("/x", {"said": spellings})
    security = {"authType": "bearer", "credentialRef": reference, "credentialSource": "file"}
    assert make(spec={"security": security})().result["said"] == (["[redacted]"] * 3 if is_replaced else spellings)


@pytest.mark.parametrize(
    ("body", "path", "location", "is_kept"),
    [
        ({"name": "Ann Lee", "site": "corp.com", "email": "ann.lee@corp.com"}, None, "/u/ann.lee%40corp.com", False),
        ({"data": {"id": 1}, "email": "ann@corp.com"}, "data", "/u/ann@corp.com", False),
        ({"email": "ann@corp.com"}, "data", "/u/ann@corp.com", False),
        ({"email": "ann@corp.com"}, None, "https://corp.com/u/7", True),
        ({"email": "ann@corp.com"}, None, "http://[erp-host]/o/7", True),
    ],
)
def test_an_address_is_tested_against_the_values_that_were_hidden(make, upstream, body, path, location, is_kept):
    upstream.answer("/x", body, 201, {"Location": location, "ETag": '"digest"'})
    answer = make(spec=hiding("email"), method="POST", responsePath=path)()
    assert (answer.error, "location" in answer.upstream, "etag" in answer.upstream) == (None, is_kept, False)


@pytest.mark.parametrize(("name", "following"), [("page", {"page": 2}), ("after", None)])
def test_a_page_number_is_no_hidden_value_and_the_note_stays_true(make, upstream, name, following):
    upstream.answer("/x", [{"grade": 2}], 200, {"Link": f"<?{name}=2>; rel=next"})
    news = make(spec=taking(page=INTEGER, after=INTEGER) | hiding("grade"))().upstream
    assert (news.get("next"), "`next`" in news["note"]) == (following, bool(following))


def test_columns_outside_the_response_path_are_redacted_after_the_schema_is_checked(make, upstream):
    spec = hiding("salary") | {"outputSchema": {"type": "array", "items": {"items": INTEGER}}}
    call = make(spec=spec, responsePath="rows")
    upstream.answer("/x", {"columns": ["id", "salary"], "rows": [[7, 91234]], "debug": "<salary>1</salary>"})
    assert call().result == [[7, "[redacted]"]]
    upstream.answer("/x", {"columns": ["id", "salary"], "rows": [["seven", 91234]]})
    assert "outputSchema" in call().message


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("arguments", "rows", "headers", "is_truncated"),
    [
        ({}, 30, {"Content-Range": "items 30-59/100"}, True),
        ({}, 10, {"Content-Range": "items 90-99/100"}, False),
        ({"page": 2, "limit": 10}, 10, {"X-Total-Count": 90}, True),
        ({"page": 9, "limit": 10}, 10, {"X-Total-Count": 90}, False),
        ({"page": 2, "limit": 30}, 8, {"X-Total-Count": 38}, False),
        ({"page": 2, "limit": 100}, 50, {"X-Total-Count": 120}, True),
        ({"page": 2}, 30, {"X-Total-Count": 100}, True),
        ({"page": 2}, 8, {"X-Total-Count": 38}, False),
        ({"offset": 1}, 30, {"X-Total-Count": 38}, True),
        ({"offset": 30}, 8, {"X-Total-Count": 38}, False),
        ({"cursor": "abc"}, 8, {"X-Total-Count": 38}, True),
        ({"cursor": "abc"}, 8, {"X-Total-Count": 38, "Link": "<?cursor=a>; rel=prev"}, False),
        ({"p": 3}, 0, {"X-Total-Count": 38}, False),
    ],
)
def test_a_total_and_a_position_show_whether_a_list_goes_on(
    make, upstream, method, arguments, rows, headers, is_truncated
):
    upstream.answer("/x", list(range(rows)), 200, headers)
    spec = {"inputSchema": {"additionalProperties": True}, "annotations": {"readOnlyHint": True}}
    assert make(spec=spec, method=method)(arguments).provenance["evidence"]["truncated"] is is_truncated


@pytest.mark.parametrize(
    ("link", "members"),
    [
        ('<?page=2>; Rel="Next"', {}),
        ('<http://[x>; rel=help, junk, <?page=2>; title="a; rel=b, <c>"; rel="last next"', {}),
        (None, {"count": 38, "next": "https://public.example/x?page=2", "results": [1]}),
        (None, {"links": {"next": "/x?page=2"}}),
        (None, {"links": {"next": {"href": "/x?page=2"}}}),
    ],
)
def test_a_next_link_is_found_in_each_of_its_forms(make, upstream, link, members):
    upstream.answer("/x", {"data": [1], **members}, 200, {"Link": link})
    assert make(spec=taking(page=INTEGER), responsePath="data")().upstream["next"] == {"page": 2}


def test_a_position_is_not_taken_for_an_identity_value_that_it_equals(memory_gateway, upstream):
    source, name, identity = unique("source"), unique("tool"), {"headers": {"X-Company": "{attributes.company}"}}
    memory_gateway.apply(manifest("Source", source, url=upstream.url, identity=identity))
    memory_gateway.apply(tool(name, {"source": source, "endpoint": "/x"}, inputSchema={"properties": {"limit": {}}}))
    upstream.answer("/x", [1], 200, {"Link": "<?limit=30&page=2>; rel=next"})
    assert "next" not in memory_gateway.user(attributes={"company": 2}).call(name).upstream
