import pytest
from playwright.sync_api import expect

from tests.admin.staff import chromium, sign_in_with_browser
from tests.support.manifests import SHARED, manifest, unique
from tests.support.waiting import eventually, in_background


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, gateway, boss):
    """Signed in. The test fails on a console error, or on a request to any other server."""
    with browser.new_context(base_url=gateway.url, viewport={"width": 1400, "height": 1000}) as context:
        page, problems = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith((gateway.url, "data:")) or problems.append(sent.url))
        sign_in_with_browser(page, gateway, "boss")
        yield page
        assert problems == []


def go(page, name):
    page.locator("#nav-sidebar").get_by_text(name, exact=True).click()


def test_a_changed_ttl_gives_a_miss_and_then_a_hit(page, make, user):
    name = make(cache=SHARED | {"ttlSeconds": 60})
    assert [user.call(name).outcome for _ in range(2)] == ["miss", "hit"]
    go(page, "Tools")
    page.get_by_label("Search").fill(name)
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("link", name=name).click()
    page.get_by_label("Time to live").fill("7200")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The change holds from the next call.")).to_be_visible()
    miss, hit = user.call(name), user.call(name)
    assert (miss.outcome, hit.outcome) == ("miss", "hit")
    assert int(hit.response.headers["Cache-Status"].partition("ttl=")[2]) > 60


def test_a_coalesced_request_leads_to_its_origin_and_back(page, gateway, upstream, make):
    name, first, second = make(cache=SHARED), gateway.user(), gateway.user()
    with upstream.holding("/read"):
        leading = in_background(first.call, name)
        eventually(lambda: upstream.calls)
        following = in_background(second.call, name)
        waiting = (
            "from cachegov.stats.workers import live_workers; from toolplane.runtime import running\n"
            "with running() as runtime: runtime.operations.roll_call(); print(live_workers().get().waiting)"
        )
        eventually(lambda: gateway.installation.run("shell", "-v0", "-c", waiting).stdout.strip() == "2")
    origin, follower = leading.result(), following.result()

    go(page, "Requests")
    page.get_by_label("Outcome").select_option("coalesced")
    page.get_by_label("Tool", exact=True).fill(name)
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url("**outcome=coalesced*")
    page.locator("tbody a").click()
    expect(page.locator("h1")).to_contain_text(follower.id)
    page.locator("section", has_text="The request that computed the result").locator("tbody a").click()
    expect(page.locator("h1")).to_contain_text(origin.id)
    expect(page.locator("section", has_text="Requests that reused the result")).to_contain_text(second.name)


def test_flushing_a_module_asks_first_and_spares_other_modules(page, make, user):
    module = unique("module")
    inside, outside = make(cache=SHARED, module=module), make(cache=SHARED)
    assert [user.call(name).outcome for name in (inside, outside)] == ["miss", "miss"]
    go(page, "Flushes")
    page.get_by_role("link", name="Flush…").click()
    page.get_by_label("Or one module").fill(module)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text(f"Flush module {module}, for every tenant?")).to_be_visible()
    assert user.call(inside).outcome == "hit"
    page.get_by_role("button", name="Flush now").click()
    expect(page.locator(".tp-facts")).to_contain_text("admin:boss")
    assert [user.call(name).outcome for name in (inside, outside)] == ["miss", "hit"]


def test_one_click_revokes_a_token(page, make, user):
    name = make(cache=SHARED)
    assert user.call(name).outcome == "miss"
    go(page, "Tokens")
    row = page.get_by_role("row").filter(has_text=user.token_id)
    row.get_by_role("button", name="Revoke").click()
    expect(row).to_contain_text("revoked")
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"


def test_the_dashboard_charts_the_calls_of_the_chosen_module(page, make, user):
    module = unique("module")
    name = make(cache=SHARED, module=module)
    for _ in range(4):
        user.call(name)
    page.goto(f"/admin/?module={module}")
    expect(page.locator(".tp-figures")).to_contain_text("75.0%")
    drawn = page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets.map(d => [d.label, d.data])")
    assert {label: sum(data) for label, data in drawn if any(data)} == {"hit": 3, "miss": 1}


def test_every_menu_entry_and_form_opens_and_fits_a_phone(page):
    lists = page.locator("#nav-sidebar-apps a").evaluate_all("links => links.map(link => link.pathname)")
    assert len(lists) == 20
    page.set_viewport_size({"width": 390, "height": 800})
    for path in [*lists, "/admin/tools/tool/add/", "/admin/tools/token/add/", "/admin/auth/user/1/change/"]:
        assert page.goto(path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_a_change_is_found_by_its_filters_and_rolled_back(page, gateway):
    name = gateway.tenant(attributes={"plan": "gold"})
    gateway.apply(manifest("Tenant", name), manifest("Principal", name))
    go(page, "Changes")
    page.locator("a", has_text="Filters").click()
    page.get_by_label("By name").fill(name)
    page.get_by_role("radio", name="Tenant").check()
    page.get_by_role("button", name="Apply Filters").click()
    page.wait_for_url("**kind=Tenant*")
    page.get_by_role("link", name="#1 created").click()
    page.get_by_role("link", name="Roll back to this").click()
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator(".tp-code")).to_contain_text("plan: gold")
