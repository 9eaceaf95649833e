"""May this result be reused, and why?"""
