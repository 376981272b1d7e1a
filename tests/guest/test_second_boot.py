"""Under systemd, after the first boot's power cut."""

import json
from pathlib import Path

from harness import run
from survivor import NOTES, assert_what_users_have, survivor, usage


def test_a_power_cut_keeps_tenants_tokens_files_and_usage_and_a_purge_leaves_nothing():
    assert_what_users_have(systemd=True)
    notes = json.loads(NOTES.read_text())
    cluster = survivor().up()
    cluster.env["BOTHY_TOKEN"] = notes["token"]
    assert cluster.sh("kept", "cat uploaded written").stdout == "acknowledgedsynced\n"
    assert usage(cluster, "--workspace", "kept")[:len(notes["rows"])] == notes["rows"]

    def cgroups():
        return list(Path("/sys/fs/cgroup").rglob("bothy-*"))

    scopes = [cgroup.name for cgroup in cgroups() if cgroup.suffix == ".scope"]
    assert scopes and "yes" in run("systemctl", "show", "--property=Delegate", *scopes).stdout
    cluster.down(purge=True)
    assert cgroups() == []
    assert run("losetup", "--list").stdout == ""
    assert "survivor" not in Path("/proc/mounts").read_text()
