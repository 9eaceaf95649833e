import pytest

from tests.support.manifests import tool, unique


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


@pytest.fixture
def tenant(gateway):
    return gateway.tenant()


@pytest.fixture
def user(gateway, tenant):
    return gateway.user(tenant=tenant).on(interface="mcp")


@pytest.fixture
def make(gateway, upstream, tenant):
    """Makes tools that only this test's tenant sees, in the module `desk` unless another is named."""

    def make_tool(path="/read", security=None, module="desk", **spec):
        name, limited = unique("tool"), {"tenants": [tenant], **(security or {})}
        gateway.apply(tool(name, {"endpoint": upstream.url + path}, security=limited, module=module, **spec))
        return name

    return make_tool
