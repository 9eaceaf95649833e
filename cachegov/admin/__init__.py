"""The admin's pages about the cache: dashboard, tools, requests and flushes."""
