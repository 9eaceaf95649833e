"""Checks a source in each of its environments."""

from tools.access.grants import source_context
from tools.connectors import connector_for
from tools.connectors.base import Finding
from tools.manifests import kinds, stored


def get_source(name: str) -> kinds.SourceSpec:
    return stored.get("Source", name)[0].manifest_as(kinds.Source).spec


def check_source(name: str) -> dict[str, list[Finding]]:
    source = get_source(name)
    return {
        environment: connector_for(source.type).inspect(name, source, environment, source_context(source, environment))
        for environment in (kinds.PRODUCTION, *source.environments)
    }
