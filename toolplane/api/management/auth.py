"""Who is asking, and whether their token's scopes open the route."""

from typing import Any

from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from toolplane.web import access
from tools.identity.callers import Caller, Login


class BearerAuthentication(BaseAuthentication):
    """An API token or a JWT. It is the only authentication, so a cookie or session never authorizes a route."""

    def authenticate(self, request: Request) -> tuple[Caller, Login]:
        access.check_origin(request.headers.get("Origin"))
        assert request.parser_context
        view = request.parser_context["view"]
        login = access.bearer_login(request.headers.get("Authorization"), view.runtime.verifier)
        return view.runtime.portal.run(view.runtime.pipeline.sign_in(login, view.record)), login


class HasScope(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        if view.scope:
            view.caller.check_scope(view.scope)
        return True
