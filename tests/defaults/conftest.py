import pytest

from tests.support.manifests import manifest, tool, unique


@pytest.fixture
def user(memory_gateway, interface):
    return memory_gateway.user().on(interface=interface)


@pytest.fixture
def make(memory_gateway, upstream, user):
    """Gives a function that calls a new tool of the test's source."""
    source = unique("source")
    memory_gateway.apply(manifest("Source", source, url=upstream.url))

    def make_tool(endpoint="/x", spec=None, **execution):
        name = unique("tool")
        memory_gateway.apply(tool(name, {"source": source, "endpoint": endpoint, **execution}, **(spec or {})))
        return lambda arguments=None: user.call(name, arguments)

    return make_tool
