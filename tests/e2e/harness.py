"""Starts real clusters and talks to them as users do: through the Python SDK, the CLI and over TLS."""

import contextlib
import http.client
import importlib
import json
import os
import re
import shlex
import signal
import socket
import ssl
import subprocess
import sys
import time
import types
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BOTHY_BUILD", ROOT / "build")).resolve()
BOTHY = BUILD / "bin" / "bothy"
# Stretches every wait where the machine is emulated.
SLOWNESS = float(os.environ.get("BOTHY_TEST_SLOWNESS", "1"))


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(probe, what, seconds=15):
    """Returns the first true value of probe()."""
    deadline = time.monotonic() + seconds * SLOWNESS
    while not (value := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def crash_reports(logs):
    """What sanitizers and failed assertions wrote in these texts, under each one's name. Empty if there is nothing."""
    signs = {name: re.search("Sanitizer|runtime error:|Assertion `", text) for name, text in logs.items()}
    return "\n".join(f"--- {name}\n{logs[name][max(sign.start() - 600, 0):][:6000]}"
                     for name, sign in signs.items() if sign)


def run(*argv, check=True, timeout=60, text=True, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in argv], capture_output=True, timeout=timeout * SLOWNESS, text=text,
                            **options)
    assert not check or result.returncode == 0, f"{argv} exited {result.returncode}: {result.stderr}"
    return result


def use_sdk():
    """Makes `import bothy` find the installed wheel, and never the sources. Returns where that is."""
    installed = os.environ.get("BOTHY_PYTHON_SDK")
    if not installed:
        run(ROOT / "tools/sdk/python/make-wheel", BUILD / "python", timeout=300)
    site = Path(installed or BUILD / "python") / "site"
    sys.path.insert(0, str(site))
    return site


SDK_SITE = use_sdk()


def reason(error):
    """Of a grpc.RpcError."""
    return dict(error.trailing_metadata() or ()).get("bothy-reason")


class ApiError(Exception):
    def __init__(self, status, body, headers):
        super().__init__(f"{status} {body}")
        self.headers = headers
        self.status, self.code, self.reason, self.message = status, body["code"], body["reason"], body["message"]


class Cluster:
    def __init__(self, directory, nodes=1):
        self.dir, self.nodes, self.port = Path(directory), nodes, free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("BOTHY_")}
        # Keeps the profile that `up` saves away from that of whoever runs the tests.
        self.env.update(HOME=f"{self.dir}-home", XDG_CONFIG_HOME=f"{self.dir}-home/.config")
        self.env.pop("SUDO_USER", None)
        self.env.pop("SUDO_UID", None)
        self.connections = contextlib.ExitStack()

    def up(self):
        self.cli("up", "--dir", self.dir, "--port", self.port, "--nodes", self.nodes, timeout=300)
        for line in self.cli("env", "--dir", self.dir).stdout.splitlines():
            name, value = shlex.split(line)[1].split("=", 1)
            self.env[name] = value
        self.url, self.ca = self.env["BOTHY_URL"], self.env["BOTHY_CA"]
        self.token, self.admin_token = self.env["BOTHY_TOKEN"], self.env["BOTHY_ADMIN_TOKEN"]
        return self

    def down(self, purge=False):
        self.cli("down", "--dir", self.dir, *["--purge"] * purge, timeout=120)

    def client(self, **options):
        """A bothy.Client, closed after the cluster's last test."""
        return self.connections.enter_context(importlib.import_module("bothy").Client(**self.settings(**options)))

    def settings(self, **options):
        return {"url": self.url, "token": self.token, "admin_token": self.admin_token, "ca_file": self.ca,
                "timeout": 120 * SLOWNESS, "retry_for": 30 * SLOWNESS, **options}

    def stubs(self, token=None):
        """gRPC's own stubs, signed in: stubs().process.Run(...). For requests that the SDK would never send."""
        grpc = importlib.import_module("grpc")
        credentials = grpc.composite_channel_credentials(grpc.ssl_channel_credentials(Path(self.ca).read_bytes()),
                                                         grpc.access_token_call_credentials(token or self.token))
        channel = self.connections.enter_context(grpc.secure_channel(
            f"localhost:{self.port}", credentials,
            [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]))
        modules = [importlib.import_module(f"bothy.v1.{path.stem}") for path in SDK_SITE.glob("bothy/v1/*_grpc.py")]
        return types.SimpleNamespace(**{name.removesuffix("ServiceStub").lower(): stub(channel) for module in modules
                                        for name, stub in vars(module).items() if name.endswith("ServiceStub")})

    def cli(self, *argv, token=None, **options):
        return run(BOTHY, *argv, env={**self.env, "BOTHY_TOKEN": token} if token else self.env, **options)

    def cli_json(self, command, *argv, **options):
        return json.loads(self.cli(*command.split(), "--json", *argv, **options).stdout)

    def sh(self, workspace, script, user="user", **options):
        return self.cli("exec", workspace, "--user", user, "--", "sh", "-c", script, **options)

    def pid(self, program, node=None):
        """The pid of a supervised program, or None while it is being restarted."""
        for entry in self.cli_json("status", "--dir", self.dir, check=False)["programs"]:
            if entry["name"] == program and node in (None, entry.get("node")):
                return entry.get("pid") or None
        return None

    def spawner(self, node):
        """The pid of a node's bothy-spawner, whose root holds the pool at /pool."""
        return int(run("pgrep", "--parent", self.pid("nodelet", node), "--exact", "bothy-spawner").stdout)

    def redis(self, *command):
        return run("redis-cli", "-s", "redis.sock", *command, cwd=self.dir / "data" / "redis").stdout

    def restart(self, program):
        """Kills it, and waits for the supervisor to start another."""
        old = self.pid(program)
        os.kill(old, signal.SIGKILL)
        eventually(lambda: self.pid(program) not in (None, old), f"a new {program}")

    def refusal(self, *call, **options):
        """The ApiError of a call that must fail."""
        try:
            answer = self.api(*call, **options)
        except ApiError as error:
            return error
        raise AssertionError(f"{call[0]} was not refused: {answer}")

    def tls(self):
        return ssl.create_default_context(cafile=self.ca)

    def api(self, method, body=None, token=None, headers=()):
        """A unary Connect call such as api("WorkspaceService/Get", {...}). Raises ApiError."""
        connection = http.client.HTTPSConnection("localhost", self.port, context=self.tls(), timeout=60 * SLOWNESS)
        try:
            connection.request("POST", f"/bothy.v1.{method}", json.dumps(body or {}), {
                "Content-Type": "application/json", "Authorization": f"Bearer {token or self.token}", **dict(headers)})
            response = connection.getresponse()
            answer = json.loads(response.read())
        finally:
            connection.close()
        if response.status != 200:
            raise ApiError(response.status, answer, response.headers)
        return answer

    def curl(self, *argv, **options):
        return run("curl", "-sS", "--noproxy", "*", "--cacert", self.ca, *argv, **options)

    def new_tenant(self):
        """Returns the name of a new tenant, and its token."""
        name = unique("tenant")
        return name, self.api("TenantService/Create", {"name": name, "createKey": True}, self.admin_token)["secret"]

    def sanitizer_reports(self):
        return crash_reports({log.name: log.read_text(errors="replace") for log in self.dir.glob("logs/*.log")})
