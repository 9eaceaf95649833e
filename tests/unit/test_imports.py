"""What the modules import, inside functions too."""

from importlib.metadata import packages_distributions
from sys import stdlib_module_names

import grimp
import pytest
from packaging.utils import canonicalize_name

from tests.dependencies.lowest import minimums

PACKAGES = ("toolplane", "cachegov", "tools")
# Named in the settings of Django or of the server, or picked up by redis-py.
LOADED_BY_NAME = {"hiredis", "uvloop", "whitenoise"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def test_no_modules_import_each_other(graph):
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}
    partners = {module: {other for other in others if module in reached[other]} for module, others in reached.items()}
    cycles = {frozenset({module, *others}) for module, others in partners.items() if others}
    assert cycles == set()


def test_the_declared_dependencies_are_those_that_are_used(graph):
    outside = {module.partition(".")[0] for module in graph.modules} - {*PACKAGES, *stdlib_module_names}
    providers = packages_distributions()
    imported = {canonicalize_name(name) for module in outside for name in providers[module]}
    assert imported | LOADED_BY_NAME == set(minimums())
