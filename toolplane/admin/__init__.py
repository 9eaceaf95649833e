"""The admin site: its menu, sign-in and staff, and the page that calls a tool."""
