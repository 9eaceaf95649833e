import json

import pytest

from tests.support.manifests import unique
from tests.support.mcp_upstream import McpUpstream
from tools.importers.drafts import Destination
from tools.importers.openapi.importer import Selection, import_openapi
from tools.importers.policy import Policy


@pytest.fixture(scope="session")
def fastmcp():
    with McpUpstream() as server:
        yield server


@pytest.fixture(scope="session")
def draft_of():
    """Imports a document with these paths, as a source of its own."""

    def draft(paths, *, selection=None, destination=None, policy=None, **members):
        document = {"openapi": "3.0.3", "servers": [{"url": "https://api.test/v1"}], "paths": paths, **members}
        place = Destination(**{"source": unique("source"), "module": "shop", **(destination or {})})
        chosen = Policy(**{"roles": ["clerk"], **(policy or {})})
        return import_openapi(json.dumps(document).encode(), "api.json", place, chosen, selection or Selection())

    return draft
