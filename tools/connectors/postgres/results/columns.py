"""A result's columns, with a reader for each one's type."""

from dataclasses import dataclass
from typing import Any

from psycopg.pq.abc import PGresult

from tools.connectors.postgres.connection.failures import Overtaken
from tools.connectors.postgres.connection.session import Row, Session
from tools.connectors.postgres.connection.statements import own
from tools.connectors.postgres.results.values import SCALARS, Reader, array_reader, composite_reader
from tools.redaction import unredactable
from tools.values import jsonvalue

# These have members, which their text would carry past redaction.
_OPAQUE = ("record_out", "xml_out", "hstore_out")


@dataclass(frozen=True, slots=True)
class Columns:
    described: list[dict[str, str]]
    readers: list[Reader]

    def read(self, row: Row) -> list[Any]:
        return [None if cell is None else read(cell.decode()) for read, cell in zip(self.readers, row, strict=True)]


def columns_of(session: Session, description: PGresult, *, redacting: bool) -> Columns:
    names = [(description.fname(index) or b"").decode() for index in range(description.nfields)]
    ids = [description.ftype(index) for index in range(description.nfields)]
    types = session.ask_aside(own("types", ids)) if ids else {}

    def opaque(text: str) -> str:
        if redacting:
            raise unredactable()
        return text

    def read_json(text: str) -> Any:
        try:
            return jsonvalue.decode(text.encode())
        except jsonvalue.InvalidJson:
            return opaque(text)

    def reader(type_id: int) -> Reader:
        found = types.get(str(type_id))
        if found is None:
            raise Overtaken
        if found["base"]:
            return reader(found["base"])
        if found["output"] == "array_out":
            return array_reader(reader(found["element"]), found["delimiter"])
        if found["fields"] is not None:
            return composite_reader([(name, reader(inner)) for name, inner in found["fields"]])
        if found["output"] in ("json_out", "jsonb_out"):
            return read_json
        return opaque if found["output"] in _OPAQUE else SCALARS.get(found["output"], str)

    readers = list(map(reader, ids))
    return Columns(
        [{"name": name, "type": types[str(id)]["name"]} for name, id in zip(names, ids, strict=True)], readers
    )
