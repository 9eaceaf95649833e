"""Finds the servers that the tests start. Run as a module, it installs the missing ones."""

import glob
import os
import shutil
import subprocess
import sys

# The package that brings each program, for each package manager.
PACKAGES = {
    "redis-server": {"apt-get": "redis-server", "dnf": "redis", "brew": "redis"},
    "initdb": {"apt-get": "postgresql", "dnf": "postgresql-server postgresql-contrib", "brew": "postgresql@17"},
    "pgbouncer": {"apt-get": "pgbouncer", "dnf": "pgbouncer", "brew": "pgbouncer"},
    "chromium": {"apt-get": "chromium", "dnf": "chromium", "brew": "chromium"},
    "npm": {"apt-get": "npm", "dnf": "npm", "brew": "node"},
    "curl": {"apt-get": "curl", "dnf": "curl", "brew": "curl"},
    "wrk": {"apt-get": "wrk", "dnf": "wrk", "brew": "wrk"},
}
NEEDED = {
    "test": ["redis-server", "initdb", "pgbouncer", "chromium", "npm", "curl"],
    "bench": ["redis-server", "initdb", "wrk"],
}


def locate(name):
    folders = sorted(glob.glob("/usr/lib/postgresql/*/bin") + glob.glob("/opt/homebrew/opt/postgresql*/bin"))[::-1]
    path = os.pathsep.join([*folders, os.environ.get("PATH", ""), "/usr/sbin"])
    return shutil.which(name, path=path) or (name == "chromium" and shutil.which("chromium-browser")) or None


def program(name):
    found = locate(name)
    if not found:
        raise RuntimeError(f"{name} is not installed. `make test` installs it.")
    return found


def install_missing(purpose):
    missing = [name for name in NEEDED[purpose] if not locate(name)]
    if not missing:
        return
    manager = next((name for name in ("apt-get", "dnf", "brew") if shutil.which(name)), None)
    if manager is None:
        sys.exit(f"Missing: {', '.join(missing)}. Install them, and run this again.")
    packages = " ".join(PACKAGES[name][manager] for name in missing).split()
    print(f"Missing: {', '.join(missing)}. Installing {' '.join(packages)} with {manager}.", flush=True)
    prefix = ["sudo"] * (os.geteuid() != 0 and manager != "brew") + ["env", "DEBIAN_FRONTEND=noninteractive", manager]
    if manager == "apt-get":
        subprocess.run([*prefix, "update", "-qq"], check=False)
    subprocess.run([*prefix, "install", *["-y", "-q"] * (manager != "brew"), *packages], check=True)


if __name__ == "__main__":
    install_missing(sys.argv[1])
