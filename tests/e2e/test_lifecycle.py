"""`bothy up`, `down`, `status`, `env` and `doctor`."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from footprint import read, reboot, traces
from harness import BOTHY, eventually, free_port, run

EDGE_UID, CONTROL_UID, GATEWAY_UID, WORKER_UID = range(0x70000001, 0x70000005)


def status(cluster):
    return cluster.cli_json("status", "--dir", cluster.dir, check=False)


def sentence(result):
    assert result.returncode == 125 and result.stderr.count("\n") == 1, result
    return result.stderr


def in_dir(cluster, *argv, **options):
    return cluster.cli(*argv, "--dir", cluster.dir, timeout=300, **options)


@pytest.mark.parametrize("interrupt", [lambda cluster: cluster.down(), reboot], ids=["down", "reboot"])
def test_tenants_tokens_files_and_usage_outlast(own_cluster, interrupt):
    cluster = own_cluster.up()
    variables = in_dir(cluster, "env").stdout
    tenant, token = cluster.new_tenant()
    cluster.cli("create", "kept", token=token)
    cluster.sh("kept", "echo mine > file; echo root\\'s | sudo tee /etc/file", token=token)

    def usage():
        return cluster.cli("usage", "export", token=token).stdout.splitlines()

    before = eventually(lambda: (rows := usage())[2:] and rows[:-1], "two seconds of usage")
    interrupt(cluster)
    assert not traces(cluster)
    assert status(cluster)["state"] == "down"

    in_dir(cluster, "up")  # It remembers the port.
    assert in_dir(cluster, "env").stdout == variables
    assert cluster.sh("kept", "cat file /etc/file", token=token).stdout == "mine\nroot's\n"
    tenants = cluster.api("TenantService/List", token=cluster.admin_token)["tenants"]
    assert [entry["name"] for entry in tenants] == ["default", tenant]
    assert usage()[:len(before)] == before
    cluster.cli("run", "--", "true")


def test_purge_leaves_nothing(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "busy")
    cluster.cli("exec", "busy", "-d", "--", "sleep", "1000")
    profile = Path(cluster.env["XDG_CONFIG_HOME"], "bothy/profile.json")
    assert traces(cluster).keys() >= {"processes", "cgroups", "registry", "loop devices"} and profile.exists()
    cluster.down(purge=True)
    assert not traces(cluster)
    assert not cluster.dir.exists() and not list(profile.parent.iterdir())
    assert "no cluster" in in_dir(cluster, "down", "--purge").stdout
    assert "bothy up" in sentence(in_dir(cluster, "status", check=False))


def test_down_ends_every_program_gently_even_a_paused_one(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "idle")
    os.kill(cluster.pid("edge"), signal.SIGSTOP)
    cluster.down()
    log = (cluster.dir / "logs/supervisor.log").read_text()
    assert log.endswith("stopped\n") and " warn " not in log


def test_purge_that_was_cut_short_can_be_finished(own_cluster):
    own_cluster.up().down()
    shutil.rmtree(own_cluster.dir / "config")
    own_cluster.down(purge=True)
    assert not own_cluster.dir.exists()


def test_supervisor_restarts_programs_and_is_itself_replaceable(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "steady")
    sleeper = cluster.cli_json("exec", "steady", "-d", "--", "sleep", "1000")["pid"]

    for entry in status(cluster)["programs"]:
        os.kill(entry["pid"], signal.SIGKILL)
        eventually(lambda: cluster.pid(entry["name"]) not in (None, entry["pid"]), f"a new {entry['name']}")
    assert "edge died (Killed)" in (cluster.dir / "logs/supervisor.log").read_text()
    assert "already up" in in_dir(cluster, "up").stdout

    def kill_supervisor():
        os.kill(status(cluster)["supervisorPid"], signal.SIGKILL)
        eventually(lambda: status(cluster)["supervisorPid"] is None, "the supervisor's end")
        assert status(cluster)["state"] == "degraded"

    kill_supervisor()
    cluster.cli("run", "--", "true")
    in_dir(cluster, "up")
    assert status(cluster)["state"] == "up"
    cluster.sh("steady", f"kill -0 {sleeper}")

    kill_supervisor()
    cluster.down()
    assert not traces(cluster)


def test_only_nodelets_are_root_and_each_user_reads_only_its_own_secrets(cluster):
    owners = {}
    for entry in status(cluster)["programs"]:
        fields = dict(line.split(":", 1) for line in read(f"/proc/{entry['pid']}/status").splitlines())
        owners[entry["name"]] = {int(word) for name in ("Uid", "Gid") for word in fields[name].split()}
        assert entry["name"] == "nodelet" or (int(fields["CapEff"], 16), fields["Groups"].split()) == (0, [])
    assert owners == {"redis": {CONTROL_UID}, "scheduler": {CONTROL_UID}, "billing": {CONTROL_UID},
                      "nodelet": {0}, "edge": {EDGE_UID}, "gateway": {GATEWAY_UID}, "worker": {WORKER_UID}}

    def readable(uid):
        paths = [f"secrets/{path.name}" for path in (cluster.dir / "secrets").iterdir()] + ["data/redis", "data/edge"]
        script = 'for path; do if [ -r "$path" ]; then echo "$path"; fi; done'
        return set(run("setpriv", "--reuid", uid, "--regid", uid, "--clear-groups", "sh", "-c", script, "sh", *paths,
                       cwd=cluster.dir).stdout.split())

    assert readable(EDGE_UID) == {"secrets/edge.key", "secrets/edge-tls.key", "data/edge"}
    assert readable(CONTROL_UID) == {"secrets/scheduler.key", "secrets/billing.key", "secrets/secrets.key",
                                     "data/redis"}
    assert readable(WORKER_UID) == {"secrets/worker.key"}
    assert readable(GATEWAY_UID) == readable(65534) == set()


def test_restart_takes_new_options_and_keeps_edits_and_workspaces(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "steady")
    sleeper = cluster.cli_json("exec", "steady", "-d", "--", "sleep", "1000")["pid"]
    with open(cluster.dir / "config/scheduler.yaml", "a") as config:
        config.write("cpu_overcommit: 32\n")

    cluster.port, cluster.nodes = free_port(), 2
    assert "--restart" in sentence(in_dir(cluster, "up", "--nodes", 2, check=False))
    in_dir(cluster, "up", "--restart", "--nodes", 2, "--port", cluster.port)
    cluster.up()
    assert "cpu_overcommit: 32\n" in (cluster.dir / "config/scheduler.yaml").read_text()
    nodes = cluster.api("NodeService/List", token=cluster.admin_token)["nodes"]
    assert [node["name"] for node in nodes] == ["n1", "n2"]
    cluster.sh("steady", f"kill -0 {sleeper}")
    assert f".bothy.localhost:{cluster.port}" in cluster.cli("expose", "steady", "80").stdout
    assert "strand" in sentence(in_dir(cluster, "up", "--restart", "--nodes", 1, check=False))

    with open(cluster.dir / "config/edge.yaml", "a") as config:
        config.write("colour: blue\n")
    assert "config/edge.yaml" in sentence(in_dir(cluster, "up", "--restart", check=False))
    cluster.down()
    assert not traces(cluster)


def test_low_port_on_every_address_and_a_lost_certificate(own_cluster):
    cluster = own_cluster
    cluster.port = 443
    in_dir(cluster, "up", "--port", 443, "--listen", "0.0.0.0")
    assert cluster.up().url == "https://localhost"
    authority = Path(cluster.ca).read_text()
    (cluster.dir / "edge.pem").unlink()
    assert "Renewing the certificate" in in_dir(cluster, "up").stderr
    assert Path(cluster.ca).read_text() == authority
    with cluster.tls().wrap_socket(socket.create_connection(("127.0.0.2", 443)), server_hostname="localhost") as peer:
        assert ("DNS", "*.bothy.localhost") in peer.getpeercert()["subjectAltName"]


def test_profile_of_another_cluster_is_kept_and_mentioned(own_cluster):
    profile = Path(own_cluster.env["XDG_CONFIG_HOME"], "bothy/profile.json")
    profile.parent.mkdir(parents=True)
    other = json.dumps({"version": 1, "url": "https://elsewhere.invalid", "token": "theirs"})
    profile.write_text(other)
    assert f"kept as {profile}.1" in in_dir(own_cluster, "up", "--port", own_cluster.port).stderr
    assert in_dir(own_cluster, "up").stderr == ""
    assert Path(f"{profile}.1").read_text() == other
    assert own_cluster.cli("run", "--", "echo", "by the profile").stdout == "by the profile\n"


def test_two_ups_at_once_make_one_cluster_in_an_awkward_place(own_cluster):
    own_cluster.dir = own_cluster.dir.with_name("it's a $long `name` " + "x" * 120)
    command = [BOTHY, "up", "--json", "--dir", own_cluster.dir, "--port", str(own_cluster.port)]
    ups = [subprocess.Popen(command, env=own_cluster.env, stdout=subprocess.PIPE, umask=0o077) for _ in range(2)]
    assert sorted(json.loads(up.communicate()[0])["started"] for up in ups) == [False, True]
    script = 'eval "$("$0" env --dir "$1")" && test "$BOTHY_CA" = "$1/ca.pem" && "$0" run -- true'
    run("sh", "-c", script, BOTHY, own_cluster.dir)


def test_taken_port_gets_one_sentence(own_cluster):
    with socket.create_server(("127.0.0.1", own_cluster.port)):
        said = sentence(in_dir(own_cluster, "up", "--port", own_cluster.port, check=False))
        doctor = in_dir(own_cluster, "doctor", "--port", own_cluster.port, "--json", check=False)
    assert f"port {own_cluster.port} is in use" in said and "--port" in said
    assert [check["name"] for check in json.loads(doctor.stdout)["checks"] if not check["ok"]] == ["port"]
    assert doctor.returncode == 1 and not own_cluster.dir.exists()


def test_missing_kernel_feature_gets_one_sentence(own_cluster):
    def without_cgroups(command):
        script = 'umount --recursive --lazy /sys/fs/cgroup && exec "$@"'
        return run("unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh", BOTHY, command,
                   "--dir", own_cluster.dir, "--port", own_cluster.port, env=own_cluster.env, check=False)

    said = sentence(without_cgroups("up"))
    assert "cgroup" in said and "mount" in said
    assert f"FAIL  cgroups: {said.removeprefix('bothy: ')}" in without_cgroups("doctor").stdout
    assert not own_cluster.dir.exists()


def test_doctor_passes_beside_a_running_cluster(cluster):
    lines = in_dir(cluster, "doctor").stdout.splitlines()
    assert {"ok    port", "ok    image", "ok    cgroups"} <= set(lines) and len(set(lines)) == len(lines)


def test_directory_that_is_not_a_cluster_is_left_alone(tmp_path):
    (tmp_path / "precious").write_text("mine")
    for command in (["up"], ["down", "--purge"]):
        assert "no cluster" in sentence(run(BOTHY, *command, "--dir", tmp_path, check=False))
    (tmp_path / "bothy-cluster.yaml").write_text("version: 2\nfuture: yes\n")
    for command in (["up"], ["down", "--purge"]):
        assert "format 2" in sentence(run(BOTHY, *command, "--dir", tmp_path, check=False))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bothy-cluster.yaml", "precious"]


@pytest.mark.parametrize("option, value", [("--port", "0"), ("--port", "65536"), ("--nodes", "33"), ("--listen", "x")])
def test_bad_option_gets_one_sentence_and_makes_nothing(own_cluster, option, value):
    assert option in sentence(in_dir(own_cluster, "up", option, value, check=False))
    assert not own_cluster.dir.exists()


def test_up_outlasts_whatever_the_operator_does_to_tenant_default(own_cluster):
    cluster = own_cluster.up()
    cluster.api("TenantService/Update", {"tenant": "default", "quota": {"workspaces": 1}}, cluster.admin_token)
    cluster.api("TokenService/Revoke", {"token": cluster.token})
    cluster.up().api("WorkspaceService/List")
    for method in "Suspend", "Delete":
        cluster.api(f"TenantService/{method}", {"tenant": "default"}, cluster.admin_token)
        assert "BOTHY_TOKEN, which is for tenant" in cluster.cli("up", "--dir", cluster.dir, "--restart").stderr
        cluster.api("TenantService/List", {}, cluster.admin_token)


def test_a_restart_that_fails_ends_no_tenants_process(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "dev")
    pid = cluster.api("ProcessService/Start", {"workspace": "dev", "argv": ["sleep", "600"]})["pid"]
    config = cluster.dir / "config" / "scheduler.yaml"
    rest = "".join(line for line in config.read_text().splitlines(True) if not line.startswith("operator_token"))
    config.write_text(f"{rest}operator_token_sha256: {'a' * 64}\n")
    failed = cluster.cli("up", "--dir", cluster.dir, "--restart", check=False)
    assert failed.returncode != 0 and "remove `operator_token_sha256`" in failed.stderr
    config.write_text(rest)
    assert cluster.up().sh("dev", f"cat /proc/{pid}/comm").stdout == "sleep\n"
