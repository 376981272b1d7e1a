"""Creating and deleting leaves nothing behind.

BOTHY_TEST_CHURN=1000,1000 sets the numbers of workspaces and of sandboxes.
"""

import json
import os
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from edge_tools import configure, reconfigure_edge
from harness import eventually, run
from host import REGISTRY, Container, cgroups_named, descriptors, members, pool_of, read

WORKSPACES, SANDBOXES = map(int, os.environ.get("BOTHY_TEST_CHURN", "200,800").split(","))
AT_ONCE = 8
SPARE_DISKS_MAX = 8
IDLE_LINKS_MAX = 32
# Usage, audit entries and events are meant to stay.
RECORDS = re.compile(r"billing:(pages|parts|trash|rollups|chunk|audit)\b|scheduler:events:")
LIST_REDIS = """local found = {}
    for _, key in ipairs(redis.call('KEYS', '*')) do
        local list = ({hash = {'HKEYS', key}, set = {'SMEMBERS', key}, zset = {'ZCARD', key}, list = {'LLEN', key}})
        list = list[redis.call('TYPE', key).ok]
        found[key] = list and redis.call(unpack(list)) or 1
    end
    return cjson.encode(found)"""


def use_what_lasts(cluster, name, other):
    """A volume, a snapshot and a fork; and the workspace is left asleep."""
    cluster.api("VolumeService/Create", {"name": other})
    cluster.api("VolumeService/Attach", {**name, "mount": {"path": "/data", "volume": other}})
    cluster.api("SnapshotService/Create", {**name, "name": other})
    cluster.api("WorkspaceService/Fork", {**name, "names": [other]})
    cluster.api("WorkspaceService/Stop", {"workspace": other})
    cluster.api("WorkspaceService/Delete", {"workspace": other})
    cluster.api("VolumeService/Detach", {**name, "volume": other})
    cluster.api("VolumeService/Delete", {"volume": other})
    cluster.api("WorkspaceService/Sleep", name)


def use_workspace(cluster, number):
    name = {"workspace": f"churn-{number}"}
    cluster.api("WorkspaceService/Create", {"name": name["workspace"], "resources": {"memoryBytes": 64 << 20}})
    cluster.api("RouteService/Create", {**name, "port": 80})
    assert cluster.api("ProcessService/Run", {**name, "argv": ["touch", "file"]})["exitCode"] == 0
    cluster.api("ProcessService/Start", {**name, "argv": ["sh", "-c", "echo output; exec sleep 600"]})
    if number % 8 == 0:
        use_what_lasts(cluster, name, f"kept-{number}")
    cluster.api("WorkspaceService/Delete", name)


def use_sandbox(cluster, number):
    """Some leave a process, some a disk too full to be reused, and some never start their command."""
    script = ["touch file", "sleep 600 >/dev/null 2>&1 &", "head -c 1M /dev/zero >file", "true", None][number % 5]
    request = {"argv": ["sh", "-c", script] if script else ["missing"], "resources": {"memoryBytes": 64 << 20}}
    if script:
        assert cluster.api("SandboxService/Run", request)["exitCode"] == 0
    else:
        assert cluster.refusal("SandboxService/Run", request).reason == "COMMAND_NOT_FOUND"


def churn(cluster, workspaces, sandboxes):
    jobs = [(number / count, use, number) for use, count in ((use_workspace, workspaces), (use_sandbox, sandboxes))
            for number in range(count)]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        list(threads.map(lambda job: job[1](cluster, job[2]), sorted(jobs, key=lambda job: job[0])))
    fill_the_edges_pool(cluster)


def fill_the_edges_pool(cluster):
    """The edge keeps up to so many connections to a node for reuse. That many calls at once leave exactly that many."""
    with ThreadPoolExecutor(IDLE_LINKS_MAX) as threads, Container(cluster) as container:
        def sleepers():
            return [pid for pid in members(container.id) if read(f"/proc/{pid}/comm") == "sleep\n"]

        # One by one: so many handshakes at once can outlast their time limit on an emulated machine.
        calls = []
        while len(calls) < IDLE_LINKS_MAX:
            calls.append(threads.submit(container.run, "sleep", "600", check=False))
            eventually(lambda: calls[-1].done() or len(sleepers()) == len(calls), "the call to be under way")
            assert not [call.result().stderr for call in calls if call.done()]
        for pid in sleepers():
            os.kill(pid, signal.SIGKILL)
        assert {call.result().returncode for call in calls} == {128 + signal.SIGKILL}


class Census:
    """Counts what one node's cluster holds, and nothing of any other on the machine."""

    def __init__(self, cluster, key):
        self.cluster, self.key, self.pool = cluster, key, pool_of(cluster, "n1")
        self.pids = {each["name"]: each["pid"] for each in cluster.cli_json("status", "--dir", cluster.dir)["programs"]}
        self.pids["spawner"] = cluster.spawner("n1")
        self.cgroups = cgroups_named(f"bothy-{key}")

    def programs(self):
        for name, pid in self.pids.items():
            yield from (f"{name} holds a {'file' if target[0] == '/' else target.split(':[')[0]}"
                        for target in descriptors(pid))
            mounts = read(f"/proc/{pid}/mountinfo").splitlines()
            yield from (f"{name} sees {line}" for line in mounts
                        if name == "spawner" or self.key in line or str(self.cluster.dir) in line)
        yield from ("a process in a container" for _ in members(f"bothy-{self.key}/"))

    def machine(self):
        yield from (f"cgroup {path}" for top in self.cgroups for path, _, _ in os.walk(top))
        yield from (f"file {path}" for top in (REGISTRY / self.key, self.cluster.dir / "run")
                    for path in top.rglob("*"))
        yield from (f"uid range {path.name}" for path in REGISTRY.glob("uid-*") if self.key in os.path.realpath(path))

    def disks(self):
        """The emptied disks that wait for the next sandbox are left out, up to their bound, as is the gauge."""
        run("btrfs", "filesystem", "sync", self.pool)  # Wakes the kernel's cleaner of deleted subvolumes.
        subvolumes = dict(re.findall(r"ID (\d+) .* path (.*)", run("btrfs", "subvolume", "list", self.pool).stdout))
        spares = {number: path for number, path in subvolumes.items()
                  if path.startswith("sandboxes/") and not list(self.pool.glob(f"{path}/upper/*"))}
        spares = dict(list(spares.items())[:SPARE_DISKS_MAX])
        groups = re.findall(r"(?m)^0/(\d+)", run("btrfs", "qgroup", "show", self.pool).stdout)
        spares.update({number: path for number, path in subvolumes.items() if path == "gauge"})
        yield from (f"subvolume {path}" for number, path in subvolumes.items() if number not in spares)
        yield from (f"qgroup {number}" for number in groups if number not in spares)
        yield from (f"pool entry {name}" for path in self.pool.glob("*/*")
                    if (name := str(path.relative_to(self.pool))) not in spares.values())

    def redis(self):
        for key, content in json.loads(self.cluster.redis("EVAL", LIST_REDIS, "0")).items():
            if not RECORDS.match(key):
                yield from (f"redis {key} {part}" for part in (content if isinstance(content, list) else [content]))

    def take(self):
        return Counter([*self.programs(), *self.machine(), *self.disks(), *self.redis()])


def test_a_thousand_creates_and_deletes_leave_everything_where_it_began(own_cluster):
    cluster = own_cluster.up()
    configure(cluster, "nodelet-n1", ready_sandbox_lifetime="1s")
    cluster.down()
    cluster.up()
    reconfigure_edge(cluster, workers=1)  # Each keeps idle links to the node, as many as it happened to need at once.
    with Container(cluster) as first:
        census = Census(cluster, first.key)
        in_use = census.take()
    # What programs open on first use, such as journals, is there to stay.
    churn(cluster, AT_ONCE, AT_ONCE)

    def at_rest():
        held = census.take()
        waiting = ("tenant-", "life:", "progress:", "subvolume", "scheduler:workspaces", "scheduler:volumes")
        return sum("qgroup" in item for item in held) == 1 and \
            not any(word in item for item in held for word in waiting) and held

    before = eventually(at_rest, "the cluster to come to rest", seconds=60)
    # The census can see each kind of thing that a workspace holds.
    for kind in ("nodelet holds", "a process", "cgroup", "file /run", "uid range", "subvolume", "qgroup", "pool entry",
                 "redis scheduler"):
        assert any(item.startswith(kind) for item in in_use - before), kind

    churn(cluster, WORKSPACES, SANDBOXES)
    try:
        eventually(lambda: census.take() == before, "everything to be released", seconds=60)
    finally:
        after = census.take()
        print("left behind:", list((after - before).items())[:50], "\ngone:", before - after)
