"""The cluster that the first boot leaves running, and the second finds."""

import json
from pathlib import Path

from harness import Cluster

NOTES = Path("/var/tmp/survivor.json")


def survivor():
    return Cluster("/var/tmp/survivor")


def usage(cluster, *options):
    return [json.loads(line) for line in cluster.cli("usage", "export", "--format=jsonl", *options).stdout.splitlines()]


def assert_what_users_have(systemd):
    assert Path("/proc/sys/kernel/osrelease").read_text().startswith("6.1.")
    assert "memory" in Path("/sys/fs/cgroup/cgroup.controllers").read_text()
    assert Path("/run/systemd/system").exists() == systemd
