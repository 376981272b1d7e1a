"""Plain TCP and SSH to a workspace, through the CLI and both SDKs."""

import asyncio
import hashlib
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import bothy.aio
import pytest
from bothy import errors
from edge_tools import MIB
from harness import BOTHY, SLOWNESS, eventually, run
from host import processes_with

PORT = 5000
# It speaks first, and answers only once its client has ended.
SERVER = f"""
import hashlib, socketserver
class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\\n")
        self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())
socketserver.ThreadingTCPServer(("127.0.0.1", {PORT}), Digest).serve_forever()
"""


@pytest.fixture(scope="module")
def home(client):
    with client.sandbox(env={"GREETING": 'a "b" \\c'}) as ws:
        ws.services.create("digest", ["python", "-c", SERVER], readiness=bothy.Readiness(port=PORT))
        yield ws


def digest(data):
    return hashlib.sha256(data).hexdigest().encode()


def test_forward_carries_many_connections_and_their_half_closes(cluster, home):
    def talk(data):
        with socket.create_connection(("127.0.0.1", local), 30 * SLOWNESS) as peer, peer.makefile("rb") as reader:
            assert reader.readline() == b"hello\n"
            peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)
            assert reader.read() == digest(data)

    with subprocess.Popen([BOTHY, "forward", home.id, f"0:{PORT}", "--json"], env=cluster.env,
                          stdout=subprocess.PIPE) as forward:
        try:
            local = json.loads(forward.stdout.readline())["localPort"]
            home.stop()
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(talk, [b"", *(os.urandom(size * MIB) for size in range(1, 8))]))
            with socket.create_connection(("127.0.0.1", local), 30 * SLOWNESS) as peer:
                assert peer.recv(100) == b"hello\n"
                forward.terminate()
                with pytest.raises(ConnectionResetError):
                    peer.recv(100)
        finally:
            forward.terminate()


def test_the_python_sdk_connects(cluster, home):
    data = os.urandom(3 * MIB)
    with home.connect(PORT) as connection:
        connection.send(data)
        connection.shutdown()
        assert b"".join(iter(connection.receive, b"")) == b"hello\n" + digest(data)
        with pytest.raises(BrokenPipeError):
            connection.send(b"late")

    async def greeting():
        async with bothy.aio.Client(**cluster.settings()) as client, client.workspace(home.id).connect(PORT) as peer:
            return await peer.receive()

    assert asyncio.run(greeting()) == b"hello\n"


def test_forwarded_bytes_are_metered(client, home):
    fork = home.fork()
    try:
        with fork.connect(PORT) as connection:
            connection.send(bytes(MIB))
            connection.shutdown()
            received = len(b"".join(iter(connection.receive, b"")))

        def totals():
            rows = list(client.usage.rows(workspace=fork.id))
            return [sum(int(row[column]) for row in rows) for column in ("ingress_bytes", "egress_bytes")]

        eventually(lambda: totals() == [MIB, received], "the bytes to reach billing")
    finally:
        fork.delete()


def test_a_port_that_is_closed_or_anothers_is_refused(cluster, client, home):
    with pytest.raises(errors.NothingListens, match="5001"):
        cluster.client(retry_for=3600).workspace(home.id).connect(5001)  # It is not tried again.
    with pytest.raises(errors.InvalidArgument):
        home.connect(65536)
    with pytest.raises(errors.WorkspaceNotFound):
        client.with_token(cluster.new_tenant()[1]).workspace(home.id).connect(PORT)


def test_ssh_runs_a_command_with_the_workspaces_environment(cluster, home):
    result = cluster.cli("ssh", home.name, "--", 'cat; echo "$USER $GREETING"; exit 3', input="in\n", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, 'in\nuser a "b" \\c\n', "")
    assert cluster.cli("ssh", home.name, "-u", "root", "--", "-tt", "id -u; tty").stdout.startswith("0\n/dev/pts/")
    refused = cluster.cli("ssh", "absent", "--", "true", check=False)
    assert refused.returncode == 255 and "absent" in refused.stderr


def test_scp_sftp_rsync_and_an_editors_tunnel_work_from_the_printed_config(cluster, home, tmp_path):
    config, source, host = tmp_path / "config", tmp_path / "a b", f"{home.name}.bothy"
    config.write_text(cluster.cli("ssh-config").stdout)
    source.write_bytes(data := os.urandom(5 * MIB))
    run("scp", "-F", config, source, f"{host}:/workspace/copied", env=cluster.env)
    run("rsync", "-e", f"ssh -F {config}", f"{host}:/workspace/copied", tmp_path / "back", env=cluster.env)
    assert home.files.read_bytes("copied") == (tmp_path / "back").read_bytes() == data
    assert "copied" in run("sftp", "-F", config, "-b", "-", host, input="ls /workspace\n", env=cluster.env).stdout
    # A remote editor starts its server, leaves it running, and reaches it through a forwarded port.
    run("ssh", "-F", config, host, "nohup sleep 987654 >/dev/null 2>&1 &", env=cluster.env)
    assert run("ssh", "-F", config, "-W", f"localhost:{PORT}", host, input=b"x", text=False,
               env=cluster.env).stdout == b"hello\n" + digest(b"x")
    eventually(lambda: home.run("pgrep sshd").exit_code == 1, "every sshd to end")
    assert processes_with("987654")
