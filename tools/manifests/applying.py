"""Stores a set of manifests, all or nothing."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from typing import Any, Literal

from django.db.models import Max
from django.utils import timezone
from msgspec.structs import replace

from tools.control.changes import change
from tools.errors import Conflict, ValidationFailed
from tools.manifests import kinds
from tools.manifests.checks import validate
from tools.manifests.documents import Document
from tools.manifests.history import History
from tools.manifests.parsing import FieldError, dump, to_document
from tools.manifests.references import check_references, references
from tools.models import Link, Resource, Revision, Tool, random_id
from tools.values import jsonvalue, yamltext

MAX_PROBLEMS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Step:
    manifest: kinds.Manifest
    row: Resource | None
    before: kinds.Manifest | None
    edited: bool
    starts_serving: bool

    @property
    def action(self) -> Literal["created", "updated", "unchanged"]:
        return "created" if self.before is None else "updated" if self.edited or self.starts_serving else "unchanged"

    @property
    def difference(self) -> str:
        return difference(self.before, self.manifest) + ("+  isServing: true\n" if self.starts_serving else "")


@dataclass(frozen=True, slots=True)
class Report:
    steps: list[Step]
    warnings: list[str]


def apply(
    documents: Sequence[Document], actor: str, *, dry_run: bool = False, expected: Mapping[str, str] | None = None
) -> Report:
    """`expected` maps addresses to the revision ids that an editor saw, with "" for one that must not exist yet."""
    # Validation is the slow part, so it stays outside the transaction and its lock.
    batch = validate_all(documents)
    if dry_run:
        return _plan(batch, expected or {})
    with change() as draft:
        report = _plan(batch, expected or {})
        history = History(draft, actor)
        _write([step for step in report.steps if step.action != "unchanged"], history)
        history.save()
    return report


def validate_all(documents: Sequence[Document]) -> dict[str, tuple[kinds.Manifest, Document]]:
    if not documents:
        raise ValidationFailed("There are no manifests to apply.")
    batch: dict[str, tuple[kinds.Manifest, Document]] = {}
    problems: list[FieldError] = []
    for document in documents:
        try:
            manifest = validate(document.value)
            if manifest.address in batch:
                raise FieldError("metadata.name", f"also defined at {batch[manifest.address][1].place()}.")
            batch[manifest.address] = manifest, document
        except FieldError as error:
            problems.append(error.within(document))
    _raise_all(problems)
    return batch


def difference(before: kinds.Manifest | None, after: kinds.Manifest | None) -> str:
    old, new = (yamltext.dump(to_document(side)).splitlines(keepends=True) if side else [] for side in (before, after))
    return "".join(list(difflib.unified_diff(old, new))[2:])


def _plan(batch: Mapping[str, tuple[kinds.Manifest, Document]], expected: Mapping[str, str]) -> Report:
    manifests = [manifest for manifest, _ in batch.values()]
    dependents = [
        row.manifest
        for chunk in _chunks(list(batch))
        for row in Resource.objects.filter(links__target__in=chunk)
        if row.address not in batch
    ]
    named = {target for manifest in manifests + dependents for target in references(manifest)}
    rows = {row.address: row for row in _rows_named(named | set(batch))}
    for address, revision_id in expected.items():
        if (rows[address].revision_id if address in rows else "") != revision_id:
            what = "was changed by someone else in the meantime" if revision_id else "already exists"
            raise Conflict(f"{address} {what}.")

    world: dict[str, Any] = {}
    for manifest in [row.manifest for row in rows.values()] + manifests:
        world[manifest.address] = world[kinds.address(manifest.kind, manifest.name)] = manifest
    problems = []
    for manifest in manifests + dependents:
        try:
            check_references(manifest, world)
        except FieldError as error:
            stored = Document(to_document(manifest), "already stored")
            problems.append(error.within(batch[manifest.address][1] if manifest.address in batch else stored))
    _raise_all(problems)

    serving = _serving_versions(manifests, rows.values())
    return Report(
        [_step(manifest, rows.get(manifest.address), serving) for manifest in manifests], _warnings(manifests)
    )


def _rows_named(addresses: set[str]) -> Iterator[Resource]:
    """Every version of each of these, and every identity provider."""
    yield from Resource.objects.filter(kind="IdentityProvider")
    for kind in kinds.KINDS:
        names = {name for found, _, name in (address.partition("/") for address in addresses) if found == kind}
        if kind in ("MCPTool", "Plugin"):
            names = {name.partition("@")[0] for name in names}
        for chunk in _chunks(list(names)):
            yield from Resource.objects.filter(kind=kind, name__in=chunk)


def _serving_versions(manifests: list[kinds.Manifest], rows: Iterable[Resource]) -> dict[str, str]:
    serving = {row.name: row.version for row in rows if row.serving}
    claimed: set[str] = set()
    for tool in manifests:
        if isinstance(tool, kinds.MCPTool):
            serving.setdefault(tool.name, tool.version)
            if tool.metadata.is_serving:
                if tool.name in claimed:
                    raise ValidationFailed(f"Two versions of {tool.name} say isServing: true.")
                claimed.add(tool.name)
                serving[tool.name] = tool.version
    return serving


def _step(manifest: kinds.Manifest, row: Resource | None, serving: Mapping[str, str]) -> Step:
    serves = False
    if isinstance(manifest, kinds.MCPTool):
        serves = serving[manifest.name] == manifest.version
        manifest = replace(manifest, metadata=replace(manifest.metadata, is_serving=False))
    if row is None:
        return Step(manifest, None, None, True, serves)
    # Python says True == 1 and 1.0 == 1, so equal manifests must also encode alike.
    same = row.manifest == manifest and jsonvalue.canonical(row.manifest) == jsonvalue.canonical(manifest)
    return Step(manifest, row, row.manifest, not same, serves and not row.serving)


def _warnings(manifests: list[kinds.Manifest]) -> list[str]:
    tools = [manifest for manifest in manifests if isinstance(manifest, kinds.MCPTool)]
    patterns = {pattern for tool in tools for pattern in tool.spec.cache.flush_on or ()}
    if not patterns:
        return []
    names = {tool.name for tool in tools} | set(Tool.objects.values_list("name", flat=True))
    unknown = {pattern for pattern in patterns - names if "*" not in pattern or not matching(names, pattern)}
    return [
        f"{tool.address}: flushOn names {pattern}, which matches no tool."
        for tool in tools
        for pattern in tool.spec.cache.flush_on or ()
        if pattern in unknown
    ]


def _write(steps: list[Step], history: History) -> None:
    for chunk in _chunks([step.manifest.name for step in steps if step.starts_serving]):
        Tool.objects.filter(name__in=chunk, serving=True).update(serving=False)
    # A name that was deleted and comes back continues its numbering.
    numbers = {
        (kind, name, version): last
        for chunk in _chunks([step.manifest.name for step in steps if step.row is None])
        for kind, name, version, last in Revision.objects.filter(kind__in=kinds.KINDS, name__in=chunk)
        .values_list("kind", "name", "version")
        .annotate(last=Max("number"))
    }
    rows = []
    for step in steps:
        manifest = step.manifest
        identity = manifest.kind, manifest.name, manifest.version
        row = Resource(kind=manifest.kind, name=manifest.name, version=manifest.version, body=dump(manifest))
        row.revision = (step.row.revision if step.row else numbers.get(identity, 0)) + step.edited
        row.revision_id = step.row.revision_id if step.row and not step.edited else random_id()
        row.updated_at = timezone.now()
        if isinstance(manifest, kinds.MCPTool):
            row.module, row.cached = manifest.metadata.module, manifest.spec.cache.enabled
        elif isinstance(manifest, kinds.Group | kinds.Principal):
            row.tenant = manifest.spec.tenant
        rows.append(row)
        history.note(row, step.action if step.edited else "made serving", step.before, manifest)
    Resource.objects.bulk_create(
        rows,
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["kind", "name", "version"],
        update_fields=["body", "revision", "revision_id", "updated_at", "tenant", "module", "cached"],
    )
    for ids in _chunks([row.pk for row, step in zip(rows, steps, strict=True) if step.starts_serving]):
        Resource.objects.filter(pk__in=ids).update(serving=True)
    for ids in _chunks([step.row.pk for step in steps if step.row]):
        Link.objects.filter(resource_id__in=ids).delete()
    Link.objects.bulk_create(
        Link(resource_id=row.pk, target=target)
        for row, step in zip(rows, steps, strict=True)
        for target in references(step.manifest)
    )


def _chunks(items: list[Any]) -> Iterator[list[Any]]:
    """Lists short enough to be a query's parameters."""
    return (items[start : start + 5000] for start in range(0, len(items), 5000))


def _raise_all(problems: list[FieldError]) -> None:
    if len(problems) == 1:
        raise problems[0]
    if problems:
        lines = [problem.message for problem in problems[:MAX_PROBLEMS_SHOWN]]
        raise ValidationFailed("\n".join([f"{len(problems)} manifests are not valid:", *lines]))
