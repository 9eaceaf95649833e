"""Pages for the people who sign in to the admin, and their groups."""

from typing import Any

from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import User
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultiple

from tools.admin import cells


class StaffAdmin(UserAdmin, ModelAdmin):  # type: ignore[type-arg,misc]
    icon, title = "person", "Users"
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("groups", "is_active")
    filter_horizontal = ("user_permissions",)
    readonly_fields = ("new_password", "last_login")
    # Django's own password field shows a part of the hash.
    fieldsets = (
        (None, {"fields": ("username", "new_password", "email", "last_login")}),
        ("Rights", {"fields": ("is_active", "is_staff", "is_superuser", "groups", "user_permissions")}),
    )
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2", "groups")}),)

    def new_password(self, user: User) -> str:
        return cells.link("Set a new password", cells.url("auth_user_password_change", user.pk))

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "groups":
            options["widget"] = UnfoldAdminCheckboxSelectMultiple
        return super().formfield_for_manytomany(db_field, request, **options)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        # A user here has no other purpose than to sign in.
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)


class StaffGroupAdmin(GroupAdmin, ModelAdmin):  # type: ignore[misc]
    icon, title = "shield_person", "Staff groups"
