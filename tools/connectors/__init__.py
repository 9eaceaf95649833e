"""One module for each type of source, each with a `connector`."""

from importlib import import_module

from tools.connectors.base import Connector
from tools.manifests.kinds import SourceType


def connector_for(source_type: SourceType) -> Connector:
    """Imported on first use, so that a process pays only for the drivers that it needs."""
    connector: Connector = import_module(f"tools.connectors.{source_type}.connector").connector
    return connector
