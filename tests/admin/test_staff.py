"""Who may do what, and signing in."""

import pytest

from tests.admin.staff import PASSWORD, Staff, create_staff
from tests.support.gateway import Installation
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import at_once


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """Two servers, set up as behind a TLS proxy."""
    with Installation(tmp_path_factory.mktemp("proxied"), TOOLPLANE_PUBLIC_URL="https://gateway.test") as installation:
        create_staff(installation)
        yield installation.serve(), installation.serve()


def through_proxy(server, address):
    return Staff(server, {"Host": "gateway.test", "Origin": "https://gateway.test", "X-Forwarded-For": address})


def test_a_viewer_changes_nothing(staff, make, user):
    viewer, name = staff("viewer"), make(cache=CACHED)
    user.call(name)
    page = viewer.open("tool", name)
    attempts = [
        viewer.submit(page, enabled=None),
        viewer.bulk("tool", "disable", name),
        viewer.bulk("principal", "deactivate", user.name),
        viewer.post(f"/admin/cachegov/flushjob/confirm/?tool={name}"),
        viewer.post(f"/admin/tools/token/{user.token_id}/revoke/"),
    ]
    assert page.status == 200 and [each.status for each in attempts] == [403] * 5
    assert user.call(name).outcome == "hit"


def test_a_cache_operator_cannot_alter_tools_access_or_staff(operator, make, user):
    base = operator.open("tool", make()).path.removesuffix("change/")
    principal = operator.open("principal", user.name).path.removesuffix("change/")
    paths = [f"{base}{action}/" for action in ("edit", "delete", "try", "serve")] + [f"{principal}edit/"]
    paths += [f"/admin/tools/{model}/add/" for model in ("tool", "token", "principal", "approval", "source", "plugin")]
    paths += [
        f"/admin/auth/{rest}"
        for rest in ("user/", "user/add/", "user/2/change/", "user/3/password/", "group/2/change/")
    ]
    assert {path: operator.post(path).status for path in paths} == dict.fromkeys(paths, 403)


def test_a_cache_operator_cannot_have_a_write_cached(operator, upstream, make, user):
    name = make("/write", "POST")
    refused = operator.submit(operator.open("tool", name), enabled="on", scope="shared", isReadOnly="on")
    assert "A tool that writes cannot be cached" in refused.text
    assert [user.call(name).outcome for _ in range(2)] == ["bypass"] * 2


@pytest.mark.parametrize("earlier", [{"security": {}}, {"cache": CACHED | {"isReadOnly": True}}])
def test_a_cache_operator_cannot_roll_back_security_or_the_claim_to_only_read(
    gateway, boss, operator, upstream, earlier
):
    name, execution = unique("tool"), {"endpoint": upstream.url, "method": "POST"}
    now = {"security": {"allowedRoles": ["hr"]}}
    gateway.apply(tool(name, execution, **now | earlier), tool(name, execution, **now))
    question = boss.get(boss.open("tool", name).link("Roll back"))
    assert "Roll back" not in operator.open("tool", name).text
    assert operator.post(question.path, revision_id=question.fields["revision_id"]).status == 403


def test_staff_in_no_group_see_nothing(staff):
    assert "You may not see the dashboard" in staff("newcomer").get("/admin/").text
    assert staff("newcomer").get("/admin/cachegov/auditrecord/export/").status == 403


def test_a_stranger_is_sent_to_the_login_and_a_session_opens_no_api(gateway, boss):
    assert Staff(gateway).get("/admin/cachegov/auditrecord/export/").path.startswith("/admin/login/")
    assert boss.get("/api/cache/stats").status == 401


def test_no_change_is_made_by_get_without_a_csrf_token_or_by_a_stock_action(boss, make, user):
    name, revoke = make(), f"/admin/tools/token/{user.token_id}/revoke/"
    assert boss.get(revoke).status == 405
    assert boss.post(revoke, csrfmiddlewaretoken="").status == 403
    assert boss.post("/admin/tools/tool/", action="delete_selected").status == 405
    assert boss.bulk("tool", "delete_selected", name).status == 400
    assert user.call(name).outcome == "bypass"


def test_an_administrator_adds_a_user_who_can_sign_in_and_whose_hash_is_not_shown(gateway, boss):
    name = unique("staff")
    added = boss.post("/admin/auth/user/add/", username=name, password1=PASSWORD, password2=PASSWORD, groups=1)
    assert "Set a new password" in added.text and "pbkdf2" not in added.markup
    assert "Hit rate" in Staff(gateway).log_in(name).text


def test_behind_a_tls_proxy_forms_work_and_cookies_are_secure(proxied):
    staff = through_proxy(proxied[0], "192.0.2.1")
    home = staff.log_in("boss")
    assert home.path == "/admin/" and "default-src 'self'" in home.headers["Content-Security-Policy"]
    assert all(staff.cookies[name]["secure"] for name in ("sessionid", "csrftoken", "toolplane_browser"))
    staff.headers["Origin"] = "https://elsewhere.test"
    assert staff.post("/admin/tools/tenant/add/", name="forged").status == 403


def test_parallel_guesses_at_two_servers_share_one_limit_that_locks_out_only_the_guesser(proxied):
    known = through_proxy(proxied[0], "192.0.2.2")
    known.log_in("viewer")
    known.post("/admin/logout/")
    guessers = [through_proxy(proxied[n % 2], f"198.51.100.{n}, 192.0.2.2") for n in range(12)]
    statuses = [each.result().status for each in at_once([lambda g=g: g.log_in("viewer", "wrong") for g in guessers])]
    statuses += [guesser.log_in("viewer", "wrong").status for guesser in guessers[:6]]
    assert (statuses.count(200), statuses.count(429)) == (5, 13)
    assert "Too many failed attempts" in guessers[0].log_in("viewer").text

    assert known.log_in("viewer").path == "/admin/"
    assert through_proxy(proxied[1], "192.0.2.3").log_in("viewer").path == "/admin/"
    age = "from toolplane.admin.throttle import *; LoginAttempt.objects.update(at=timezone.now() - WINDOW)"
    proxied[0].installation.run("shell", "-c", age)
    assert guessers[0].log_in("viewer").path == "/admin/"


def test_init_leaves_a_narrowed_group_alone_and_commands_do_not_load_the_admin(proxied):
    installation, groups = proxied[0].installation, "from django.contrib.auth.models import Group as G; import sys; "
    installation.run("shell", "-c", groups + "G.objects.get(name='Cache operator').permissions.clear()")
    installation.run("init")
    report = "print(G.objects.count(), G.objects.filter(permissions=None).count(), 'tools.admin' in sys.modules)"
    assert installation.run("shell", "-v0", "-c", groups + report).stdout.split() == ["3", "1", "False"]


def test_only_an_administrator_can_widen_the_scope_of_an_mcp_tool(gateway, boss, operator, upstream):
    name = unique("tool")
    gateway.apply(
        manifest("Source", name, type="mcp", url=upstream.url),
        tool(name, {"type": "mcp", "source": name, "tool": "basket"}, cache=CACHED, annotations={"readOnlyHint": True}),
    )
    assert operator.submit(operator.open("tool", name), ttlSeconds="5").status == 200
    assert operator.submit(operator.open("tool", name), scope="shared").status == 403
    assert boss.submit(boss.open("tool", name), scope="shared").fields["scope"] == "shared"
