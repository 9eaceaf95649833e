"""Checks a source in each of its environments, over connections of its own."""

import asyncio

from tools.access.grants import source_context
from tools.connectors import connector_for
from tools.connectors.base import Finding
from tools.manifests import kinds, stored


def get_source(name: str) -> kinds.SourceSpec:
    return stored.get("Source", name)[0].manifest_as(kinds.Source).spec


def check_source(name: str) -> dict[str, list[Finding]]:
    """It blocks, and needs no runtime."""
    return asyncio.run(_inspect(name, get_source(name)))


async def _inspect(name: str, source: kinds.SourceSpec) -> dict[str, list[Finding]]:
    client = connector_for(source.type).open(source)
    try:
        return {
            environment: await client.inspect(name, source, source_context(source, environment))
            for environment in (kinds.PRODUCTION, *source.environments)
        }
    finally:
        await client.close()
