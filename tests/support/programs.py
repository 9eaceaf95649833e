"""Finds the servers that the tests start. Run as a module, it installs the missing ones."""

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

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
    "lowest": ["redis-server", "initdb"],
    "bench": ["redis-server", "initdb", "wrk"],
}
NEWEST_POSTGRES = 18
# Root runs PostgreSQL as `nobody`, who cannot read root's home.
CONDA_PREFIX = Path("/opt" if os.geteuid() == 0 else Path.home() / ".cache") / f"toolplane-postgresql-{NEWEST_POSTGRES}"


def locate(name):
    folders = sorted(glob.glob("/usr/lib/postgresql/*/bin") + glob.glob("/opt/homebrew/opt/postgresql*/bin"))[::-1]
    path = os.pathsep.join([*folders, os.environ.get("PATH", ""), "/usr/sbin"])
    return shutil.which(name, path=path) or (name == "chromium" and shutil.which("chromium-browser")) or None


def program(name):
    found = locate(name)
    if not found:
        raise RuntimeError(f"{name} is not installed. `make test` installs it.")
    return found


def locate_newest_postgres():
    """The folder of its programs."""
    homes = ["/usr/lib/postgresql/{}", "/usr/pgsql-{}", "/opt/homebrew/opt/postgresql@{}", "/usr"]
    for home in [*(Path(each.format(NEWEST_POSTGRES)) for each in homes), CONDA_PREFIX]:
        if (server := home / "bin/postgres").exists():
            version = subprocess.run([server, "--version"], capture_output=True, text=True).stdout
            if f"(PostgreSQL) {NEWEST_POSTGRES}" in version:
                return server.parent
    return None


def install_missing(purpose):
    missing = [name for name in NEEDED[purpose] if not locate(name)]
    if not missing:
        return
    manager = package_manager()
    if manager is None:
        sys.exit(f"Missing: {', '.join(missing)}. Install them, and run this again.")
    packages = " ".join(PACKAGES[name][manager] for name in missing).split()
    print(f"Missing: {', '.join(missing)}. Installing {' '.join(packages)} with {manager}.", flush=True)
    install(manager, packages, check=True)


def install_newest_postgres():
    if locate_newest_postgres():
        return
    print(f"Missing: PostgreSQL {NEWEST_POSTGRES}. Installing it.", flush=True)
    packages = {"apt-get": f"postgresql-{NEWEST_POSTGRES}", "brew": f"postgresql@{NEWEST_POSTGRES}"}
    if (manager := package_manager()) in packages:
        install(manager, [packages[manager]], check=False)
    if not locate_newest_postgres() and shutil.which("micromamba"):
        print(f"The system has no such package. Installing conda-forge's in {CONDA_PREFIX}.", flush=True)
        create = ["micromamba", "create", "-y", "-q", "-p", CONDA_PREFIX, "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, f"postgresql={NEWEST_POSTGRES}"], check=True, umask=0o022)
    if not locate_newest_postgres():
        sys.exit(f"No package of PostgreSQL {NEWEST_POSTGRES} was found. Install it or micromamba, and run this again.")


def package_manager():
    return next((name for name in ("apt-get", "dnf", "brew") if shutil.which(name)), None)


def install(manager, packages, *, check):
    prefix = ["sudo"] * (os.geteuid() != 0 and manager != "brew") + ["env", "DEBIAN_FRONTEND=noninteractive", manager]
    if manager == "apt-get":
        subprocess.run([*prefix, "update", "-qq"], check=False)
    subprocess.run([*prefix, "install", *["-y", "-q"] * (manager != "brew"), *packages], check=check)


if __name__ == "__main__":
    install_missing(sys.argv[1])
    if sys.argv[1] == "test":
        install_newest_postgres()
