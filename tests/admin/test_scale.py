"""No page's work grows with the audit records."""

import re

import pytest

from tests.admin import large
from tests.admin.staff import Staff, create_staff
from tests.support.gateway import Installation


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def installation(request, tmp_path_factory):
    url = request.getfixturevalue("control_postgres").new_database() if request.param == "postgresql" else None
    with Installation(tmp_path_factory.mktemp("large"), DATABASE_URL=url) as installation:
        create_staff(installation)
        yield installation


@pytest.fixture(scope="module")
def surveys(installation):
    """Of every page, before and after the installation grows tenfold, to 20,000 records."""
    return [large.run_in(installation, "survey", large.run_in(installation, "fill", scale)) for scale in (0.002, 0.02)]


def test_no_page_makes_more_queries_for_more_rows(surveys):
    before, after = ({name: page["queries"] for name, page in survey.items()} for survey in surveys)
    assert {page["status"] for survey in surveys for page in survey.values()} == {200}
    assert {name: count for name, count in after.items() if count > before[name] or count > 25} == {}


def test_no_page_counts_or_scans_the_audit_records_or_the_roll_ups(surveys):
    plans = [(name, each["sql"], each["plan"]) for name, page in surveys[1].items() for each in page["plans"]]
    assert len(plans) > 30
    for name, sql, plan in plans:
        assert "COUNT(" not in sql and "DISTINCT" not in sql, name
        # With no filter, the newest rows are read from the end of the primary key.
        assert not re.search(r"SCAN cachegov|Seq Scan", plan) or ("WHERE" not in sql and "LIMIT" in sql), (name, plan)


def test_no_history_list_counts_its_rows(surveys):
    for model in ("tools/revision", "tools/policyversion", "tools/schemaversion", "cachegov/verification"):
        assert surveys[1][f"/admin/{model}/"]["counts"] == []


@pytest.mark.parametrize(
    ("query", "index"),
    [("outcome=hit&tool=tool-15", "audit_tool"), ("outcome=refused&tenant=tenant-1", "audit_outcome")],
)
def test_of_two_filters_the_rarer_one_leads(surveys, query, index):
    assert index in surveys[1][f"{large.REQUESTS}?{query}"]["plans"][-1]["plan"]


def test_the_dashboard_reads_only_the_days_and_outcomes_that_it_ranks(surveys):
    ranking = [each["plan"] for each in surveys[1]["/admin/"]["plans"] if "GROUP BY" in each["sql"]]
    assert ["rollup_outcome" in plan for plan in ranking] == [True, True]


def test_an_export_of_many_batches_has_each_record_once(installation, surveys):
    staff = Staff(installation.serve())
    staff.log_in("viewer")
    ids = [line.partition(",")[0] for line in staff.get(f"{large.REQUESTS}export/").markup.splitlines()[1:]]
    assert len(ids) == len(set(ids)) == 20_000
