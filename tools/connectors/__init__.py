"""Each type of source has a connector: a class in the entry point group `toolplane.connectors`, under that name."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points

from tools.connectors.base import Connector
from tools.connectors.missing import MissingConnector


def installed_types() -> list[str]:
    return sorted(_entry_points().names)


@cache
def connector_for(source_type: str) -> Connector:
    """Imported on first use. A stored manifest can name one that is no longer installed."""
    if source_type not in _entry_points().names:
        return MissingConnector(source_type)
    connector: Connector = _entry_points()[source_type].load()()
    return connector


@cache
def _entry_points() -> EntryPoints:
    return entry_points(group="toolplane.connectors")
