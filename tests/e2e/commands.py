"""Shell scripts run through the API, which is far quicker than the CLI on an emulated machine."""

import base64
import contextlib

from harness import unique
from host import cgroups_named

MIB = 1 << 20


class Answer:
    def __init__(self, answer):
        self.raw, self.code, self.why = answer, answer.get("exitCode", 0), answer.get("interruption") or {}
        self.ending = (self.code, self.why.get("reason"))
        self.stdout, self.stderr = (base64.b64decode(answer.get(name, "")).decode() for name in ("stdout", "stderr"))


def in_sandbox(cluster, script, **fields):
    return Answer(cluster.api("SandboxService/Run", {"argv": ["sh", "-c", script], **fields}))


class Workspace:
    def __init__(self, cluster, made):
        self.cluster, self.name, self.id = cluster, made["name"], made["id"]

    def call(self, method, **fields):
        return self.cluster.api(method, {"workspace": self.name, **fields})

    def refusal(self, method, **fields):
        return self.cluster.refusal(method, {"workspace": self.name, **fields})

    def run(self, script, **fields):
        return Answer(self.call("ProcessService/Run", argv=["sh", "-c", script], **fields))

    def start(self, script, **fields):
        return self.call("ProcessService/Start", argv=["sh", "-c", script], **fields)["processId"]

    def process(self, process_id):
        listed = self.call("ProcessService/List", pageSize=1000)["processes"]
        return next(process for process in listed if process["id"] == process_id)

    def wait(self, process_id):
        """Without polling: an init that allocates while the kernel is freeing a killed hog can be killed next."""
        return Answer(self.call("ProcessService/Wait", processId=process_id)["process"]["exited"])

    def reason(self):
        return self.call("WorkspaceService/Get")["workspace"]["stateReason"]

    def cgroup_values(self, *names):
        return [int(path.read_text()) for cgroup in cgroups_named(self.id) for name in names
                if (path := cgroup / name).exists()]


@contextlib.contextmanager
def limited(cluster, **resources):
    """A workspace whose limits on memory and processes the kernel is seen to have. It must let itself be deleted."""
    made = cluster.api("WorkspaceService/Create", {"name": unique("ws"), "resources": resources})["workspace"]
    workspace = Workspace(cluster, made)
    try:
        assert workspace.cgroup_values("memory.max", "memory.limit_in_bytes") == [int(made["resources"]["memoryBytes"])]
        assert workspace.cgroup_values("pids.max") == [made["resources"]["processes"]]
        yield workspace
    finally:
        workspace.call("WorkspaceService/Delete")
    assert not cgroups_named(workspace.id)
