"""Which paths are the admin's. Only they need a known Host."""

import re

from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware

# Matches at the start of a path, after its slash.
ADMIN_PATHS = r"admin/|static/|(?:admin|favicon\.ico|)\Z"


def is_admin_path(path: str) -> bool:
    return re.match(ADMIN_PATHS, path.removeprefix("/")) is not None


class AdminHostMiddleware(CommonMiddleware):
    """Probes and proxies call the API under a Host of their own, and no cookie counts there."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return super().process_request(request) if is_admin_path(request.path_info) else None
