"""Staff accounts, and a client that uses the admin as a browser without scripts would."""

import html
import re
from contextlib import contextmanager
from dataclasses import dataclass
from html.parser import HTMLParser
from http.cookies import SimpleCookie
from urllib.parse import urlencode

from tests.support.programs import program

PASSWORD = "correct-horse-battery"
GROUPS = {"viewer": "Viewer", "operator": "Cache operator", "boss": "Administrator", "newcomer": None}


def create_staff(installation):
    script = f"""
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
password = make_password({PASSWORD!r})
for name, group in {GROUPS!r}.items():
    User.objects.create(username=name, password=password, is_staff=True).groups.set(Group.objects.filter(name=group))
"""
    installation.run("shell", "-c", script)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # `make test-lowest` does not install it.

    quiet = ["--disable-background-networking", "--disable-component-update", "--no-pings", "--no-proxy-server"]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[*quiet, only_loopback])


def sign_in_with_browser(page, server, name):
    page.goto(server.url)
    page.get_by_label("Username").fill(name)
    page.locator("#id_password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{server.url}/admin/")


class _Fields(HTMLParser):
    """The values that a page's fields start with."""

    def __init__(self, markup):
        super().__init__()
        self.values, self._select, self._area = {}, None, None
        self.feed(markup)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        name = attributes.get("name")
        if tag == "input" and name and ("checked" in attributes or attributes["type"] not in ("checkbox", "radio")):
            self.values[name] = attributes.get("value", "on" if "checked" in attributes else "")
        elif tag == "select":
            self._select = name
        elif tag == "option" and "selected" in attributes:
            self.values[self._select] = attributes["value"]
        self._area = name if tag == "textarea" else None

    def handle_data(self, data):
        if self._area:
            self.values[self._area], self._area = data, None


@dataclass
class Page:
    path: str
    status: int
    headers: object
    markup: str

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.markup)).split())

    @property
    def fields(self):
        return _Fields(self.markup).values

    def link(self, text):
        return html.unescape(re.search(rf'href="([^"]*)">{re.escape(html.escape(text))}</a>', self.markup)[1])


class Staff:
    def __init__(self, server, headers=None):
        self.server, self.headers, self.cookies = server, headers or {}, SimpleCookie()

    def log_in(self, name, password=PASSWORD):
        return self.submit(self.get("/admin/login/"), username=name, password=password)

    def get(self, path):
        return self._send("GET", path, None)

    def post(self, path, **fields):
        """A field that is None is left out, as an unticked box is."""
        given = {name: value for name, value in fields.items() if value is not None}
        return self._send(
            "POST", path, urlencode({"csrfmiddlewaretoken": self.cookies["csrftoken"].value} | given, True)
        )

    def submit(self, page, **changes):
        return self.post(page.path, **page.fields | changes)

    def open(self, model, name, action="change"):
        listing = self.get(f"/admin/tools/{model}/?{urlencode({'q': name.partition('@')[0]})}")
        label = f"{name}@1.0.0" if model in ("tool", "plugin") and "@" not in name else name
        return self.get(listing.link(label).replace("/change/", f"/{action}/"))

    def bulk(self, model, action, *names):
        selected = [self.open(model, name).path.split("/")[4] for name in names]
        return self.post(f"/admin/tools/{model}/bulk/", action=action, selected=selected)

    def _send(self, method, path, body):
        cookies = "; ".join(f"{name}={each.coded_value}" for name, each in self.cookies.items())
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": cookies, **self.headers}
        response = self.server.request(method, path, body, headers=headers)
        for cookie in response.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        if response.status in (301, 302):
            return self.get(response.headers["Location"])
        return Page(path, response.status, response.headers, response.body.decode())
