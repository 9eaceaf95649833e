from functools import cache

import pytest

from tests.admin.staff import Staff, create_staff


@cache
def _with_staff(gateway):
    create_staff(gateway.installation)
    return gateway


@cache
def _signed_in(gateway, name):
    staff = Staff(_with_staff(gateway))
    assert staff.log_in(name).path == "/admin/"
    return staff


@pytest.fixture
def staff(gateway):
    return lambda name: _signed_in(gateway, name)


@pytest.fixture
def boss(staff):
    return staff("boss")


@pytest.fixture
def operator(staff):
    return staff("operator")


@pytest.fixture
def callee(gateway, request):
    """Where calls go: another server than the admin's, if the installation has several."""
    return request.getfixturevalue("redis_replica") if "REDIS_URL" in gateway.installation.environment else gateway


@pytest.fixture
def user(gateway, callee):
    return gateway.user().on(callee)
