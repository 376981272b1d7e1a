"""What a cluster has on the host, as the kernel shows it."""

import base64
import contextlib
import os
import re
from pathlib import Path
from subprocess import CompletedProcess

from harness import run, unique

CGROUPS = Path("/sys/fs/cgroup")
V2 = (CGROUPS / "cgroup.controllers").exists()
REGISTRY = Path("/run/bothy-containers")
MIB = 1 << 20


def read(path):
    """The text of a file of /proc, or "" if its process has gone."""
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def processes_with(marker):
    """The pids of the processes that have the marker in an argument."""
    return [int(pid) for pid in filter(str.isdigit, os.listdir("/proc")) if marker in read(f"/proc/{pid}/cmdline")]


def members(name):
    """The live processes with `name` in their cgroup's path."""
    return [int(pid) for pid in filter(str.isdigit, os.listdir("/proc"))
            if name in read(f"/proc/{pid}/cgroup") and read(f"/proc/{pid}/cmdline")]


def descriptors(pid):
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def cgroups_named(workspace_id):
    return [Path(path) for path, _, _ in os.walk(CGROUPS) if workspace_id in os.path.basename(path)]


def init_of(workspace_id):
    """The host's pid of the process that is pid 1 in that workspace, or None."""
    for pid in (pid for cgroup in cgroups_named(workspace_id) for path, _, _ in os.walk(cgroup)
                for pid in read(f"{path}/cgroup.procs").split()):
        if re.search(r"^NSpid:.*\t1$", read(f"/proc/{pid}/status"), re.MULTILINE):
            return int(pid)
    return None


def pool_of(cluster, node):
    """The pool is in no mount table of the host's, but the node's spawner has it."""
    return Path(f"/proc/{cluster.spawner(node)}/root/pool")


class Container:
    """A new workspace, with what the host knows of its container. `with` deletes it afterwards."""

    def __init__(self, cluster, name=None, token=None, image=None, **resources):
        self.cluster, self.name, self.token = cluster, name or unique("box"), token
        request = {"name": self.name, "image": image or "default", "resources": resources}
        made = cluster.api("WorkspaceService/Create", request, token)["workspace"]
        self.id, self.node = made["id"], made["node"]
        self.pid = init_of(self.id)
        self.first_uid = int(read(f"/proc/{self.pid}/uid_map").split()[1])
        self.cgroups = {}
        for line in read(f"/proc/{self.pid}/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in ("cpu", "memory", "pids"):
                if V2 or controller in controllers.split(","):
                    self.cgroups[controller] = CGROUPS / ("" if V2 else controller) / path.lstrip("/")
        self.key = re.search(r"/bothy-(\w{16})/tenant-", str(self.cgroups["pids"]))[1]

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.cluster.api("WorkspaceService/Delete", {"workspace": self.id}, self.token)

    def run(self, *argv, user="user", check=True):
        answer = self.cluster.api("ProcessService/Run", {"workspace": self.id, "argv": argv, "user": user}, self.token)
        result = CompletedProcess(argv, answer["exitCode"],
                                  *(base64.b64decode(answer[stream]).decode() for stream in ("stdout", "stderr")))
        assert not check or result.returncode == 0, result
        return result

    def sh(self, script, user="user"):
        return self.run("sh", "-c", script, user=user).stdout

    def setting(self, v2_file, v1_file=None):
        file = v2_file if V2 else v1_file or v2_file
        return (self.cgroups[file.split(".")[0]] / file).read_text().strip()

    def disk(self):
        return pool_of(self.cluster, self.node) / "disks" / self.id

    def disk_limit(self):
        return int(run("btrfs", "qgroup", "show", "--raw", "-rf", self.disk()).stdout.splitlines()[-1].split()[3])

    def traces(self):
        paths = [*self.cgroups.values(), *REGISTRY.glob(f"*/{self.id}.*")]
        claim = REGISTRY / f"uid-{self.first_uid}"
        held = [claim] if os.path.realpath(claim).endswith(self.id) else []
        return [path for path in paths if path.exists()] + held + members(self.id)
