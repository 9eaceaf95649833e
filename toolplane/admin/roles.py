"""The ready-made staff groups."""

from django.contrib.auth.models import Group, Permission
from django.db import transaction
from django.db.models import Q

_OURS = Q(content_type__app_label__in=["tools", "cachegov"])
_VIEWER = _OURS & Q(codename__startswith="view_")
GROUPS = {
    "Viewer": _VIEWER,
    "Cache operator": _VIEWER | (_OURS & Q(codename__in=["tune_tool", "add_flushjob", "check_source"])),
    "Administrator": _OURS | Q(content_type__app_label="auth"),
}


@transaction.atomic
def create_groups() -> None:
    """A group that exists is left as it is, since someone may have narrowed it on purpose."""
    for name, granted in GROUPS.items():
        group, created = Group.objects.get_or_create(name=name)
        if created:
            group.permissions.set(Permission.objects.filter(granted))
