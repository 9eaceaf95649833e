"""The control database's tables. Write to them only inside `tools.control.changes.change`."""

import secrets
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from django.db import models
from django.utils import timezone

from tools.manifests import kinds, parsing

M = TypeVar("M", bound=kinds.Manifest)
R = TypeVar("R", bound="Resource")


def random_id() -> str:
    """Random, so that a new or restored database cannot repeat one."""
    return secrets.token_hex(8)


# The name by which migrations import it.
new_stamp = random_id


class Counter(models.Model):
    """One row. Raising it takes its lock, so changes commit in the order of their numbers."""

    value = models.BigIntegerField(default=0)
    # New with each change, so that a restored database is not mistaken for one that has the same number.
    nonce = models.CharField(max_length=16, default=random_id, db_column="stamp")

    def __str__(self) -> str:
        return str(self.value)


class Change(models.Model):
    """What one transaction touched, so that workers reload only that."""

    number = models.BigIntegerField(primary_key=True)
    previous_nonce = models.CharField(max_length=16, db_column="previous_stamp")
    touched = models.JSONField()
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return str(self.number)


class Resource(models.Model):
    """The current manifest of a tool, source, principal or any other kind."""

    KIND: ClassVar[str] = ""

    kind = models.CharField(max_length=20)
    name = models.CharField(max_length=200)
    version = models.CharField(max_length=64, blank=True)
    body = models.TextField()
    revision = models.PositiveIntegerField(default=1)
    # In cache keys. It changes with every edit, so going back to an earlier manifest revives no entry.
    revision_id = models.CharField(max_length=16, default=random_id, db_column="stamp")
    updated_at = models.DateTimeField(default=timezone.now)
    # The version that a tool's bare name means.
    serving = models.BooleanField(default=False)
    # Copied from the body, for filters.
    tenant = models.CharField(max_length=128, blank=True)
    module = models.CharField(max_length=128, blank=True)
    cached = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "name", "version"], name="resource_address")]

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def address(self) -> str:
        return kinds.address(self.kind, self.name, self.version)

    @cached_property
    def manifest(self) -> kinds.Manifest:
        return parsing.restore(kinds.KINDS[self.kind], self.body)

    def manifest_as(self, kind: type[M]) -> M:
        """For a row that was not read through the model of its kind."""
        assert isinstance(self.manifest, kind)
        return self.manifest

    def document(self) -> dict[str, Any]:
        document = parsing.document_of(self.kind, self.body)
        if self.serving:
            document["metadata"]["isServing"] = True
        return document


class KindManager(models.Manager[R]):
    def get_queryset(self) -> models.QuerySet[R]:
        return super().get_queryset().filter(kind=self.model.KIND)


class OneKind(Resource):
    objects: ClassVar[KindManager[Self]] = KindManager()

    class Meta:
        proxy = True
        default_permissions = ()


class Tenant(OneKind):
    KIND = "Tenant"
    manifest: kinds.Tenant

    class Meta:
        proxy = True


class Group(OneKind):
    KIND = "Group"
    manifest: kinds.Group

    class Meta:
        proxy = True


class Principal(OneKind):
    KIND = "Principal"
    manifest: kinds.Principal

    class Meta:
        proxy = True


class Approval(OneKind):
    KIND = "Approval"
    manifest: kinds.Approval

    class Meta:
        proxy = True


class IdentityProvider(OneKind):
    KIND = "IdentityProvider"
    manifest: kinds.IdentityProvider

    class Meta:
        proxy = True


class Source(OneKind):
    KIND = "Source"
    manifest: kinds.Source

    class Meta:
        proxy = True
        permissions = [("check_source", "Can check a source's connection")]


class Tool(OneKind):
    KIND = "MCPTool"
    manifest: kinds.MCPTool

    class Meta:
        proxy = True
        permissions = [
            ("try_tool", "Can call a tool as any principal"),
            ("tune_tool", "Can change a tool's cache settings"),
        ]


class Plugin(OneKind):
    KIND = "Plugin"
    manifest: kinds.Plugin

    class Meta:
        proxy = True


class PluginBinding(OneKind):
    KIND = "PluginBinding"
    manifest: kinds.PluginBinding

    class Meta:
        proxy = True


class Link(models.Model):
    """`resource` names the resource at the address `target`."""

    resource = models.ForeignKey(Resource, models.CASCADE, related_name="links")
    target = models.CharField(max_length=300, db_index=True)

    def __str__(self) -> str:
        return self.target


class Revision(models.Model):
    """Who changed what, and when. Rows outlive what they describe."""

    kind = models.CharField(max_length=20)
    name = models.CharField(max_length=300)
    version = models.CharField(max_length=64, blank=True)
    number = models.PositiveIntegerField(default=1)
    action = models.CharField(max_length=16)
    # The manifest after the change; empty for a deletion, a token or a revocation.
    body = models.TextField(blank=True)
    actor = models.CharField(max_length=300)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["kind", "name", "version", "id"], name="revision_history")]

    def __str__(self) -> str:
        return f"{kinds.address(self.kind, self.name, self.version)} {self.action}"


class PolicyVersion(models.Model):
    """A tenant's newest row is in the key of each of its entries."""

    tenant = models.CharField(max_length=128)
    version = models.CharField(max_length=16, default=random_id)
    summary = models.TextField()
    actor = models.CharField(max_length=300)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["tenant", "id"], name="policy_history")]

    def __str__(self) -> str:
        return f"{self.tenant} {self.version}"


class SchemaVersion(models.Model):
    """A source's schema as declared (HTTP) or observed (PostgreSQL)."""

    source = models.CharField(max_length=128)
    environment = models.CharField(max_length=128, default=kinds.PRODUCTION)
    version = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["source", "environment", "id"], name="schema_history")]

    def __str__(self) -> str:
        return f"{self.source} {self.version}"


class SourceCheck(models.Model):
    """The admin's last check of a source, so that no list has to connect to it. Workers never read it."""

    source = models.OneToOneField(Resource, models.CASCADE, primary_key=True, related_name="+")
    # The source's at the time.
    revision_id = models.CharField(max_length=16, db_column="stamp")
    # Each is `{environment, level, subject, message}`.
    findings = models.JSONField()
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.pk} {self.at}"


class Token(models.Model):
    id = models.CharField(primary_key=True, max_length=16, default=random_id)
    digest = models.CharField(max_length=64, unique=True)
    principal = models.CharField(max_length=200, db_index=True)
    environment = models.CharField(max_length=128, default=kinds.PRODUCTION)
    scopes = models.JSONField()
    # Unless empty, the token has only these of its principal's roles.
    roles = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.id


class Revocation(models.Model):
    """JWTs whose `claim` has this value are refused. `tools.identity.revocations` says of which providers."""

    provider = models.CharField(max_length=128)
    # The provider's issuer at the time.
    issuer = models.TextField()
    claim = models.CharField(max_length=3, choices=[("sid", "Login (sid)"), ("sub", "Subject")])
    value = models.CharField(max_length=255)
    actor = models.CharField(max_length=300)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "claim", "value"], name="revocation_once")]
        indexes = [models.Index(fields=["value", "claim"], name="revocation_lookup")]

    def __str__(self) -> str:
        return f"{self.provider} {self.claim} {self.value}"
