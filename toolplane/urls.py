"""Every route."""

from django.templatetags.static import static
from django.urls import include, path
from django.views.generic import RedirectView

from toolplane.admin.site import site

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("favicon.ico", RedirectView.as_view(url=static("toolplane/icon.svg"))),
    path("admin/", site.urls),
    path("", include("toolplane.api.urls")),
]
