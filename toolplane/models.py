"""The admin's own table."""

from django.db import models
from django.utils import timezone


class LoginAttempt(models.Model):
    """A sign-in that has not succeeded, counted against one of the throttle's limits."""

    bucket = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.bucket
