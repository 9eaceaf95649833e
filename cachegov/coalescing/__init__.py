"""One computation for each key: within a process, and across processes."""
