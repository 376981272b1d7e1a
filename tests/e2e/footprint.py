"""All that a cluster of one node holds on the machine, and a reboot that takes it away."""

import contextlib
import hashlib
import os
import shutil
import signal
from pathlib import Path

from harness import eventually
from host import REGISTRY


def read(path):
    """The text of a file of the kernel's, or nothing if what it describes has gone."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def node_key(cluster):
    """What names the first node's cgroups, and its folder in the registry."""
    return hashlib.sha256(bytes(cluster.dir.resolve() / "data/n1/runtime")).hexdigest()[:16]


def processes(cluster):
    """Those that work in the cluster's directory, or in its containers."""
    found, key = [], node_key(cluster)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "cwd").startswith(str(cluster.dir)) or key in read(process / "cgroup"):
                found.append(int(process.name))
    return found


def cgroups(cluster):
    """Deepest first."""
    key = node_key(cluster)
    return [Path(path) for path, _, _ in os.walk("/sys/fs/cgroup", topdown=False) if key in path]


def registry_entries(cluster):
    entries = []
    for entry in REGISTRY.glob("*"):
        with contextlib.suppress(OSError):
            if entry.name == node_key(cluster) or os.readlink(entry).startswith(node_key(cluster)):
                entries.append(entry)
    return entries


def traces(cluster):
    """All that a running cluster holds on the machine, by kind. Kinds of which it holds nothing are left out."""
    found = {
        "processes": processes(cluster),
        "cgroups": cgroups(cluster),
        "registry": registry_entries(cluster),
        "loop devices": [file for file in Path("/sys/block").glob("loop*/loop/backing_file")
                         if str(cluster.dir) in read(file)],
        "mounts": [line for line in read("/proc/self/mountinfo").splitlines() if str(cluster.dir) in line],
    }
    return {kind: items for kind, items in found.items() if items}


def reboot(cluster):
    """Takes away what a reboot would: every process without warning, then the cgroups and what was in /run."""
    victims = processes(cluster)
    for number in (signal.SIGSTOP, signal.SIGKILL):  # Stopped first, so that none reacts to another's death.
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def remove_cgroups():
        for group in cgroups(cluster):
            with contextlib.suppress(OSError), open(group / "freezer.state", "r+") as freezer:
                freezer.write("THAWED")  # On cgroup v1 a frozen process dies only then.
            with contextlib.suppress(OSError):
                group.rmdir()
        return not cgroups(cluster)

    eventually(remove_cgroups, "the cgroups to empty")
    for entry in registry_entries(cluster):
        entry.unlink() if entry.is_symlink() else shutil.rmtree(entry)
    eventually(lambda: not traces(cluster), "the cluster to vanish", seconds=60)
