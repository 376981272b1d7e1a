"""With no init system. The guest loses power as soon as this ends, with the cluster still up."""

import json
import os

from harness import eventually
from survivor import NOTES, assert_what_users_have, survivor, usage


def test_a_cluster_runs_on_cgroup_v2_without_systemd(tmp_path):
    assert_what_users_have(systemd=False)
    cluster = survivor().up()
    hog = cluster.cli("run", "--memory", "16M", "--", "sh", "-c", "head -c 64M /dev/zero | tail -c 64M", check=False)
    assert hog.returncode == 137

    _, token = cluster.new_tenant()
    cluster.cli("create", "kept", token=token)
    (tmp_path / "uploaded").write_text("acknowledged")
    cluster.cli("cp", tmp_path / "uploaded", "kept:", token=token)
    cluster.sh("kept", "echo synced >written && sync written .", token=token)
    cluster.env["BOTHY_TOKEN"] = token
    rows = eventually(lambda: usage(cluster, "--workspace", "kept")[:-1], "a whole second of usage")

    # Only these notes are synced: what the cluster acknowledged must be durable already.
    with NOTES.open("w") as notes:
        json.dump({"token": token, "rows": rows}, notes)
        notes.flush()
        os.fsync(notes.fileno())
