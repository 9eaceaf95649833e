"""The limits themselves, without the cost of checking passwords."""

import pytest
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.test import RequestFactory, override_settings
from hypothesis import given
from hypothesis import strategies as st

from toolplane.admin import throttle
from toolplane.models import LoginAttempt


@pytest.fixture(autouse=True)
def no_attempts(database):
    LoginAttempt.objects.all().delete()


def admitted(name, address, **environ):
    return throttle.admit(RequestFactory().post("/", REMOTE_ADDR=address, **environ), name) is not None


def test_one_address_cannot_try_many_names():
    assert sum(admitted(f"name-{n}", "192.0.2.1") for n in range(40)) == 30


def test_many_addresses_cannot_try_one_name_nor_lock_out_its_browser():
    assert sum(admitted("ann", f"192.0.2.{n}") for n in range(60)) == 50
    for owner, expected in (("bob", 0), ("ann", 5)):
        response = HttpResponse()
        throttle.remember_browser(response, owner)
        cookie = f"{throttle.COOKIE}={response.cookies[throttle.COOKIE].value}"
        assert sum(admitted("ann", "192.0.2.1", HTTP_COOKIE=cookie) for _ in range(8)) == expected


def test_a_new_password_ends_the_allowance_of_known_browsers():
    user, response = User.objects.create(username="cay", password="old hash"), HttpResponse()
    throttle.remember_browser(response, "cay")
    cookie = f"{throttle.COOKIE}={response.cookies[throttle.COOKIE].value}"
    assert sum(admitted("cay", "192.0.2.1") for _ in range(8)) == 5
    assert admitted("cay", "192.0.2.1", HTTP_COOKIE=cookie)
    User.objects.filter(pk=user.pk).update(password="new hash")
    assert not admitted("cay", "192.0.2.1", HTTP_COOKIE=cookie)


def test_an_ipv6_subnet_is_one_address():
    assert sum(admitted("ann", f"2001:db8::{n}") for n in range(8)) == 5


def test_with_no_proxy_a_forwarded_address_is_ignored():
    assert sum(admitted("ann", "192.0.2.1", HTTP_X_FORWARDED_FOR=f"198.51.100.{n}") for n in range(8)) == 5


@given(st.text())
def test_nothing_that_a_client_puts_before_the_proxys_entry_escapes_the_limit(claimed):
    with override_settings(PROXY_COUNT=1):
        for _ in range(5):
            admitted("ann", "127.0.0.1", HTTP_X_FORWARDED_FOR="192.0.2.1")
        assert not admitted("ann", "127.0.0.1", HTTP_X_FORWARDED_FOR=f"{claimed},192.0.2.1")
