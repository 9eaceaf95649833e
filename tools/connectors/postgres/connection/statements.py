"""Statements with bound parameters, and the connector's own SQL, which lives in `sql/`."""

import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from tools.values import jsonvalue


class Statement(NamedTuple):
    sql: str
    values: tuple[bytes | None, ...] = ()
    # The parameters' type ids. With none, or 0, the server infers them.
    types: tuple[int, ...] = ()
    # Worth keeping prepared on the connection.
    recurs: bool = False


@cache
def own_sql(name: str) -> str:
    """`{{other}}` stands for the text of another file."""
    text = files("tools.connectors.postgres").joinpath("sql").joinpath(f"{name}.sql").read_text()
    return re.sub(r"\{\{(\w+)\}\}", lambda match: own_sql(match[1]), text)


def own(name: str, *values: Any) -> Statement:
    """Each parameter is sent as JSON."""
    return Statement(own_sql(name), tuple(map(jsonvalue.encode, values)), recurs=True)
