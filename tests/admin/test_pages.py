"""What the pages show, and what they never do."""

import csv
import html
import io
import re
from urllib.parse import quote

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.gateway import Client
from tests.support.manifests import CACHED, SHARED, manifest, tool, unique

REQUESTS = "/admin/cachegov/auditrecord/"
MARKUP = "<img src=x onerror=alert(1)>\"'</textarea></script>"


@pytest.fixture
def user(gateway):
    return gateway.user()


def ids(page):
    return re.findall(r'name="selected" value="(\w{32})"', page.markup)


def test_markup_in_a_description_or_a_name_stays_text(gateway, boss, make):
    name, principal = make(cache=CACHED, description=MARKUP), unique("p") + MARKUP
    saved = boss.submit(boss.get("/admin/tools/principal/add/"), name=principal, roles=MARKUP)
    caller = Client(gateway, gateway.token(principal)["token"])
    miss, hit = caller.call(name), caller.call(name)
    pages = [saved, *(boss.open("principal", principal, action) for action in ("edit", "delete"))]
    pages += [boss.open("tool", name, action) for action in ("change", "edit", "try")]
    paths = [f"/admin/tools/tool/?q={name}", "/admin/tools/token/", "/admin/tools/revision/", saved.link("#1 created")]
    paths += [
        f"{REQUESTS}?principal={quote(principal)}",
        f"{REQUESTS}{hit.id}/change/",
        f"{REQUESTS}compare/?a={miss.id}&b={hit.id}",
    ]
    for page in pages + [boss.get(path) for path in paths]:
        assert "&lt;img src=x" in page.markup and "<img src=x" not in page.markup, page.path


def test_a_formula_stays_text_in_the_csv(gateway, boss, make):
    name = make()
    principals = [f'{start}HYPERLINK("{unique("x")}";1)' for start in "=+-@"]
    for principal in principals:
        Client(gateway, gateway.token(principal)["token"]).call(name)
    export = boss.get(boss.get(f"{REQUESTS}?tool={name}").link("Export CSV"))
    assert export.headers["Content-Type"].startswith("text/csv")
    assert [row["principal"] for row in csv.DictReader(io.StringIO(export.markup))] == [
        f"'{p}" for p in principals[::-1]
    ]


def test_requests_are_filtered_found_and_paged(gateway, boss, make):
    tenant, name, trace = gateway.tenant(), make(cache=SHARED), "ab" * 12 + unique("")[1:]
    user = gateway.user(tenant=tenant)
    miss = user.call(name, headers={"traceparent": f"00-{trace}-{'1' * 16}-01"})
    hits = [user.call(name).id for _ in range(55)][::-1]
    for query in (f"q={miss.id}", f"q=+{trace.upper()}", f"outcome=miss&tenant={tenant}&tool={name}&period=1h"):
        assert ids(boss.get(f"{REQUESTS}?{query}")) == [miss.id]
    first = boss.get(f"{REQUESTS}?principal={user.name}&outcome=hit")
    assert ids(first) + ids(boss.get(REQUESTS + first.link("Older"))) == hits
    assert ids(boss.get(f"{REQUESTS}?origin={miss.id}")) == hits[:50]
    assert ids(boss.get(f"{REQUESTS}?tool={name}&until=2020-01-01T00:00")) == []


def test_two_requests_are_compared_by_the_parts_of_their_keys(boss, make, user):
    name = make(cache=CACHED)
    one, other = user.call(name, {"a": 1}), user.call(name, {"a": 2})
    boss.get(REQUESTS)
    assert (
        "Their keys differ in: arguments."
        in boss.post(f"{REQUESTS}bulk/", action="compare", selected=[one.id, other.id]).text
    )
    assert "Tick exactly two" in boss.post(f"{REQUESTS}bulk/", action="compare", selected=one.id).text
    refused = user.call("absent")
    assert "before a key was made" in boss.get(f"{REQUESTS}compare/?a={one.id}&b={refused.id}").text
    assert "Refused with RESOURCE_NOT_FOUND" in boss.get(f"{REQUESTS}{refused.id}/change/").text


def test_try_it_is_audited_under_both_names_and_shows_no_stored_result(gateway, boss, upstream, make, user):
    name = make(cache=SHARED)
    upstream.answer("/read", {"word": "marker-stored"})
    user.call(name, {"a": 1})
    upstream.answer("/read", {"word": "marker-fresh"})
    form = boss.open("tool", name, "try")
    hit = boss.submit(form, principal=user.name, arguments='{"a": 1}', recompute=None)
    assert "Outcome hit" in hit.text and "marker-" not in hit.markup
    assert "marker-fresh" in boss.submit(form, principal=user.name, arguments="a: 1").markup
    record = gateway.audit(re.search(r"<code>(\w{32})<", hit.markup)[1])
    assert (record["principal"], record["via"], record["interface"]) == (user.name, "admin:boss", "admin")
    assert "no active principal" in boss.submit(form, principal="absent").text


def test_trying_a_write_needs_a_tick(boss, upstream, make, user):
    form = boss.open("tool", make("/write", "POST"), "try")
    assert "required" in boss.submit(form, principal=user.name).text and not upstream.calls
    assert "Outcome bypass" in boss.submit(form, principal=user.name, writes="on").text and len(upstream.calls) == 1


def test_no_page_shows_a_secret_an_argument_or_a_result(gateway, boss, upstream, make, user):
    name = make(cache=SHARED, security={"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"})
    upstream.answer("/read", {"word": "marker-result"})
    answers = [user.call(name, {"a": "marker-argument"}) for _ in range(2)]
    paths = {*re.findall(r'href="(/admin/[^"]*)"', boss.open("tool", name).markup), f"{REQUESTS}export/?tool={name}"}
    for path in paths | {f"{REQUESTS}{answer.id}/change/" for answer in answers}:
        page = boss.get(html.unescape(path))
        assert page.status == 200, path
        for secret in (
            UPSTREAM_SECRET,
            user.token,
            gateway.installation.admin_token,
            "marker-result",
            "marker-argument",
        ):
            assert secret not in page.markup, path


def test_the_dashboard_names_the_tool_that_would_gain_until_it_is_cached(gateway, operator, make):
    tenant, repeated, varied = gateway.tenant(), make(), make()
    user = gateway.user(tenant=tenant)
    for number in range(3):
        user.call(repeated), user.call(varied, {"n": number})
    for period in ("15m", "24h", "30d"):
        text = operator.get(f"/admin/?tenant={tenant}&period={period}").text
        assert f"{repeated} 3" in text and varied not in text and "0 miss, 6 bypass" in text
    operator.bulk("tool", "enable", repeated)
    assert repeated not in operator.get(f"/admin/?tenant={tenant}").text


def test_a_source_is_contacted_only_by_its_check_and_its_failures_are_counted(gateway, operator, upstream, user):
    source, name = unique("source"), unique("tool")
    gateway.apply(
        manifest("Source", source, url=upstream.url), tool(name, {"source": source, "endpoint": "/down"}, module=source)
    )
    page = operator.open("source", source)
    assert "Not checked" in page.text and not upstream.calls
    assert "HEAD answered 200" in operator.post(page.path.replace("change", "check")).text
    upstream.answer("/down", {}, 500)
    user.call(name), user.call(name)
    assert f"{source} 2 ok" in operator.get(f"/admin/?module={source}").text
    gateway.apply(manifest("Source", source, url=upstream.url, region="eu"))
    assert "Not checked" in operator.open("source", source).text


def test_the_latest_verify_is_shown(gateway, boss):
    gateway.installation.run("verify")
    assert "Latest verify passed" in boss.get("/admin/").text
    assert (
        "Violations None."
        in boss.get(re.search(r'"(/admin/cachegov/verification/\d[^"]*)', boss.get("/admin/").markup)[1]).text
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("?period=never&tenant=%00", 200),
        ("tools/tool/?page=-1&q=%00", 200),
        (f"tools/tool/{'9' * 30}/change/", 404),
        ("tools/tool/1/roll-back/0/", 404),
        ("cachegov/auditrecord/?q=x&since=soon&before=y", 200),
        ("cachegov/auditrecord/?since=0001-01-01T00:00&until=9999-12-31T23:59", 200),
        ("cachegov/auditrecord/?tool=a%01b", 400),
        ("cachegov/auditrecord/export/?since=soon", 400),
        ("cachegov/auditrecord/compare/?a=1", 200),
        (f"cachegov/auditrecord/{'0' * 32}/change/", 404),
    ],
)
def test_bad_input_gets_an_explanation(boss, path, status):
    page = boss.get(f"/admin/{path}")
    assert page.status == status
    assert "ToolPlane" in page.text


def test_a_running_flush_shows_its_progress_and_a_violation_its_requests(gateway, boss):
    script = """
from cachegov.models import *
job = FlushJob.objects.create(module="m", examined=40, total=100, updated_at=datetime(2999, 1, 1, tzinfo=UTC))
found = [{"requestId": "a" * 32, "originRequestId": "b" * 32, "differs": ["tenant"]}]
print(job.pk, Verification.objects.create(checked=9, unverifiable=0, violation_count=1, violations=found).pk)
"""
    job, run = gateway.installation.run("shell", "-v0", "-c", script).stdout.split()
    progress = boss.get(f"/admin/cachegov/flushjob/{job}/change/")
    assert "Job 40%" in progress.text and progress.headers["Refresh"]
    assert "Latest verify 1 violation " in boss.get("/admin/").text
    assert f"{'a' * 32} {'b' * 32} tenant" in boss.get(f"/admin/cachegov/verification/{run}/change/").text


def test_a_postgres_source_shows_whether_it_is_tracked(gateway, operator, control_postgres):
    source, url = unique("source"), control_postgres.new_database()
    gateway.apply(manifest("Source", source, type="postgres", url=url))
    check = operator.open("source", source).path.replace("change", "check")
    operator.post(check)
    assert "Not installed" in operator.get(f"/admin/tools/source/?q={source}").text
    gateway.installation.run("source", "track", source, "--admin-url", url)
    operator.post(check)
    assert "tables are tracked" in operator.get(f"/admin/tools/source/?q={source}").text
