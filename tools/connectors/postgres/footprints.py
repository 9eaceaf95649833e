"""Finds what a transaction has read, through views, functions and policies, and whether a check can vouch for it."""

from typing import NamedTuple

from tools.connectors.postgres import proofs
from tools.connectors.postgres.failures import Overtaken
from tools.connectors.postgres.link import Link
from tools.connectors.postgres.statements import own

# By the id of a table or an index.
Scans = dict[str, int]


class Footprint(NamedTuple):
    proof: bytes | None = None
    unstorable: str | None = None


def count_scans(link: Link) -> Scans:
    """The counters still hold the scans of the connection's earlier transactions."""
    return link.ask_aside(own("scans")) or {}


def footprint_of(link: Link, scans_before: Scans | None, *, reads_schema: bool) -> Footprint:
    """After the statement. With no `scans_before`, no proof is wanted."""
    locked = link.ask_aside(own("locks")) or []
    # A caught exception gives its locks back, and leaves its scans counted.
    scans = {} if scans_before is None else count_scans(link).items() - scans_before.items()
    # The log's record of DDL covers the catalogs, as far as a schema tool reads them.
    read = link.ask_aside(own("footprint", [] if reads_schema else [*locked, *(int(id) for id, _ in scans)]))
    if read["overtaken"]:
        raise Overtaken
    if scans_before is None:
        return Footprint()
    moment = proofs.read_moment(link)
    if moment.is_standby:
        return Footprint(unstorable="standby")
    if read["outside"]:
        return Footprint(unstorable=read["outside"])
    if read["secured"] and link.ask_aside(own("clocks", read["secured"], [])):
        return Footprint(unstorable="clock_policy")
    is_tracked = read["untracked"] is None and proofs.is_installed(link)
    return Footprint((proofs.prove(link, moment, read["tables"]) if is_tracked else proofs.Proof(moment)).encode())
