"""Asks the database what the names in caller-written SQL mean for the acting role, before any of it runs."""

from tools.connectors.postgres.connection.failures import SqlRefused
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import own
from tools.connectors.postgres.query import allowed
from tools.connectors.postgres.query.queries import CheckedQuery, written

_REFUSALS = {
    # One text for a missing table and a forbidden one.
    "relation": "There is no table or view {} that you may read. Check its name and schema; catalogs are not open.",
    "type": "The type {} is not allowed. Cast to a built-in data type or an enum.",
    "function": "The database has a function of its own named {0}. Write pg_catalog.{0} to call the built-in one.",
    "operator": "The database has an operator of its own named {0}. Write OPERATOR(pg_catalog.{0}) in its place.",
    "field": "After a dot, {0} could call a function. Name the column without its table, or give it another alias.",
}


def check_names(session: Session, query: CheckedQuery, search_path: list[str]) -> bool:
    """Whether the query reads a table of which the role may see only some columns."""
    names = [
        *(("relation", *name) for name in query.relations),
        *(("type", *name) for name in query.types),
        *(("function", None, name) for name in query.functions),
        *(("operator", None, name) for name in query.operators),
        *(("scalar field" if owner in query.scalars else "field", None, name) for owner, name in query.fields),
    ]
    rules = {"path": search_path, "functions": allowed.FUNCTIONS, "types": allowed.TYPES}
    verdict = session.ask_aside(own("names", names, rules))
    if verdict["refused"]:
        kind, *name = verdict["refused"]
        raise SqlRefused(_REFUSALS[kind.removeprefix("scalar ")].format(written(name)))
    # PostgreSQL checks no privilege in a branch that it folds away, yet describes the columns that came from it.
    for schema, table in verdict["partlyHidden"]:
        if query.takes_whole((schema, table)):
            raise SqlRefused(
                f"You may read only some columns of {written((schema, table))}. Name each one that you need: "
                "do not use *, a list of column aliases, or the table's name or alias as a value."
            )
    return bool(verdict["partlyHidden"])
