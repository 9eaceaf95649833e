from collections import Counter

from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from cachegov.audit.record import Record, first_id_at
from cachegov.models import Rollup, Tally
from cachegov.stats import rollups

START = 20_000 * rollups.DAY
calls = st.tuples(
    st.sampled_from([0, 61, 3700, 90_000]),
    st.sampled_from(["", "t1", "t2"]),
    st.sampled_from([("", ""), ("m1", "a"), ("m1", "b"), ("m2", "c")]),
    st.sampled_from(["hit", "miss"]),
)


@settings(max_examples=30)
@given(batches=st.lists(st.lists(calls, min_size=1, max_size=6), min_size=1, max_size=3))
def test_every_rollup_counts_exactly_the_calls_that_it_covers(database, batches):
    expected = Counter()
    with transaction.atomic():
        Tally.objects.all().delete(), Rollup.objects.all().delete()
        for number, batch in enumerate(batches):
            records = []
            for offset, tenant, (module, tool), outcome in batch:
                at = START + offset
                fields = {"outcome": outcome, "tenant": tenant, "module": module, "tool": tool}
                records.append(Record(first_id_at(at), "rest", "call", **fields))
                cells = {(0, 0, "", "", ""), *([(0, 0, "", module, tool)] * bool(tool))}
                for whose in ("", tenant):
                    cells |= {(s, at // s * s, whose, which, "") for s in (60, 3600, 86_400) for which in ("", module)}
                    cells.add((86_400, at // 86_400 * 86_400, whose, module, tool))
                expected.update((*cell, outcome) for cell in cells)
            rollups.tally(records, {}).save()
            if number != 1:
                rollups.fold()
        rollups.fold()
        rows = list(Rollup.objects.values_list("span", "start", "tenant", "module", "tool", "outcome", "calls"))
        transaction.set_rollback(True)
    assert {row[:-1]: row[-1] for row in rows} == expected


def test_a_tally_that_another_fold_takes_meanwhile_is_counted_once(database, monkeypatch):
    def overtaken(batches):
        monkeypatch.undo()
        rollups.fold()
        return rollups._cell_rows(batches)

    with transaction.atomic():
        Tally.objects.all().delete(), Rollup.objects.all().delete()
        rollups.tally([Record(first_id_at(START), "rest", "call", "hit")], {}).save()
        monkeypatch.setattr(rollups, "_cell_rows", overtaken)
        rollups.fold()
        counts = set(Rollup.objects.values_list("calls", flat=True))
        transaction.set_rollback(True)
    assert counts == {1}
