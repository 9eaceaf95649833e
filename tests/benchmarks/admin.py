"""Every admin page over HTTP, with a million audit records, 5,000 tools and 200 tenants."""

import time
from pathlib import Path
from statistics import median

from tests.admin import large
from tests.admin.staff import Staff, create_staff
from tests.benchmarks.report import Row
from tests.support.gateway import Installation
from tests.support.servers import PostgresServer

LIMIT_MS = 300
REPEATS = 5


def run(folder: Path, scale: float):
    yield from _measure("SQLite", folder / "admin-sqlite", None, scale)
    with PostgresServer() as postgres:
        yield from _measure("PostgreSQL", folder / "admin-postgres", postgres.new_database(), scale)


def _measure(database, folder, url, scale):
    folder.mkdir(parents=True)
    with Installation(folder, DATABASE_URL=url) as installation:
        create_staff(installation)
        few = large.run_in(installation, "survey", large.run_in(installation, "fill", 0))
        paths = large.run_in(installation, "fill", scale)
        many = large.run_in(installation, "survey", paths)
        staff = Staff(installation.serve())
        staff.log_in("boss")
        times = {name: median(_milliseconds(staff, path) for _ in range(REPEATS)) for name, path in paths.items()}

    work, slowest = f"Admin on {database}", sorted(times, key=times.get, reverse=True)
    yield Row(f"{work}: median of {len(times)} pages", f"{median(times.values()):.0f} ms")
    for name in slowest[: max(3, sum(each >= LIMIT_MS for each in times.values()))]:
        yield Row(f"{work}, slowest: {name}", f"{times[name]:.0f} ms", f"under {LIMIT_MS} ms", times[name] < LIMIT_MS)
    grown = [name for name in many if many[name]["queries"] > few[name]["queries"]]
    most = max(page["queries"] for page in many.values())
    yield Row(f"{work}: pages whose query count grew", f"{len(grown)} (at most {most} queries)", "0", not grown)


def _milliseconds(staff, path):
    began = time.perf_counter()
    page = staff.get(path)
    elapsed = time.perf_counter() - began
    assert (page.status, page.path) == (200, path)
    return elapsed * 1000
