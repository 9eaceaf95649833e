"""The lists of changes, policy versions, schema versions and verifications."""

import html
import re

import pytest

from tests.support.manifests import manifest, unique

LISTS = ["tools/revision", "tools/policyversion", "tools/schemaversion", "cachegov/verification"]


@pytest.mark.parametrize("model", LISTS)
def test_history_is_for_viewers_and_nobody_changes_it(staff, model):
    base = f"/admin/{model}/"
    assert [staff(name).get(base).status for name in ("viewer", "newcomer")] == [200, 403]
    assert [staff("boss").post(base + rest).status for rest in ("add/", "1/change/", "1/delete/")] == [403] * 3


def test_changes_are_filtered_by_whole_values_and_paged_newest_first(gateway, boss):
    name = unique("tenant")
    gateway.apply(*(manifest("Tenant", name, attributes={"n": str(n)}) for n in range(52)))
    gateway.apply(manifest("Tenant", f"{name}-other"), manifest("Principal", name))
    first = boss.get(f"/admin/tools/revision/?kind=Tenant&name={name}&actor=")
    onward = html.unescape(re.search(r'href="([^"]*)"[^>]*>\s*Next', first.markup)[1])
    second = boss.get(f"/admin/tools/revision/{onward}")
    assert re.findall(r"#(\d+) (?:created|updated)", first.text + second.text) == [str(n) for n in range(52, 0, -1)]


def test_a_change_shows_its_difference_and_offers_a_roll_back_to_those_who_may(gateway, staff):
    name = unique("tenant")
    gateway.apply(*(manifest("Tenant", name, attributes={"plan": plan}) for plan in ("gold", "iron")))
    path = staff("boss").get(f"/admin/tools/revision/?name={name}").link("#1 created")
    assert "+ plan: gold" in staff("viewer").get(path).text
    assert ["Roll back to this" in staff(who).get(path).text for who in ("boss", "viewer")] == [True, False]


@pytest.mark.parametrize(
    "rest",
    ["?name=%00&kind=%00", "?q=%00&p=0", f"?p={'9' * 30}&o=2&all=", "?body__contains=%00", f"{'9' * 30}/", "%00/"],
)
def test_bad_input_breaks_no_history_page(boss, rest):
    assert boss.get(f"/admin/tools/revision/{rest}").status == 200
