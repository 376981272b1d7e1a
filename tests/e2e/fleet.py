"""A cluster of many machines, set up as docs/operations.md says. Each machine is a network namespace on one bridge."""

import contextlib
import datetime
import hashlib
import http.client
import ipaddress
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import BOTHY, BUILD, ROOT, SLOWNESS, ApiError, crash_reports, eventually, run, unique
from web_tools import PEM, need

import bothy

HUB, PORT, DOMAIN = "198.51.100.1", 7443, "ws.test"
S3_URL = f"http://{HUB}:8333"
CONTROL = ("redis", "sentinel", "scheduler", "billing", "edge", "worker")
METRICS_PORTS = {"scheduler": 7411, "billing": 7412, "edge": 7413, "nodelet": 7414, "gateway": 7415, "worker": 7416}
SMALL = {"cpu_millicores": 500, "memory_bytes": 64 << 20, "disk_bytes": 256 << 20}
FORGED = "forged"  # In the names of what a test makes up.


def find_weed():
    weed = ROOT / "tests/weed/bin/weed"
    return weed if weed.exists() else need("weed", "SeaweedFS comes from conda-forge; install micromamba")


def write_certificate(path, addresses):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fleet")])
    names = [x509.DNSName(f"*.{DOMAIN}"), *(x509.IPAddress(ipaddress.ip_address(each)) for each in addresses)]
    made = (x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1)).not_valid_after(now + datetime.timedelta(days=2))
            .add_extension(x509.SubjectAlternativeName(names), critical=False).sign(key, hashes.SHA256()))
    path.with_suffix(".crt").write_bytes(made.public_bytes(PEM))
    path.with_suffix(".key").write_bytes(
        key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


def make_small_image(directory):
    """BusyBox alone, as the image `default`."""
    layer = directory / "layers" / ("b" * 64)
    for folder in ("bin", "etc", "workspace", "root", "tmp", "dev", "proc", "sys", "../../manifests", "../../names"):
        (layer / folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", layer / "bin")
    for name in set(run("/bin/busybox", "--list").stdout.split()) - {"busybox"}:
        (layer / "bin" / name).symlink_to("busybox")
    (layer / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (layer / "etc/group").write_text("root:x:0:\n")
    manifest = json.dumps({"version": 1, "layers": [f"sha256:{layer.name}"], "env": ["PATH=/bin"], "user": "root",
                           "workdir": "/workspace"})
    digest = hashlib.sha256(manifest.encode()).hexdigest()
    (directory / "manifests" / f"{digest}.json").write_text(manifest)
    (directory / "names/default").write_text(f"sha256:{digest}\n")


class Machine:
    def __init__(self, fleet, name, address):
        self.fleet, self.name, self.address, self.dir = fleet, name, address, fleet.dir / name
        self.etc, self.programs, self.link = self.dir / "etc", {}, unique("v")
        self.dir.mkdir()
        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE)
        self.holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]
        run("ip", "link", "add", self.link, "up", "master", fleet.bridge, "type", "veth", "peer", "eth0", "netns",
            self.holder.pid)
        run(*self.enter, "ip", "-batch", "-",
            input=f"link set lo up\nlink set eth0 up\naddress add {address}/24 dev eth0\n")

    def configure(self, program, **settings):
        file = self.etc / program / f"{program}.yaml"
        kept = re.sub(f"(?m)^({'|'.join(settings)}):.*\n", "", file.read_text()) if settings else file.read_text()
        file.write_text(kept + "".join(f"{key}: {value}\n" for key, value in settings.items()))

    def command(self, program):
        if program in ("redis", "sentinel"):
            return ["redis-server", self.etc / "redis" / f"{program}.conf", *["--sentinel"] * (program == "sentinel")]
        return [self.fleet.binaries.get(program, BUILD / "bin" / f"bothy-{program}"), "--config", f"{program}.yaml"]

    def start(self, *programs):
        for program in programs:
            with (self.dir / f"{program}.log").open("ab") as log:
                self.programs[program] = subprocess.Popen(
                    [*self.enter, *self.command(program)], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                    cwd=self.etc / program.replace("sentinel", "redis"), start_new_session=True)

    def send(self, number, *programs):
        for program in programs or self.programs:
            self.programs[program].send_signal(number)

    def stop(self, *programs, how=signal.SIGKILL):
        for program in programs or list(self.programs):
            self.send(signal.SIGCONT, program)
            self.send(how, program)
            self.programs.pop(program).wait(60 * SLOWNESS)

    def power_off(self):
        """Of a node: its containers end too, and its disks stay."""
        self.stop()
        run(BUILD / "bin/bothy-nodelet", "--halt", "--config", "nodelet.yaml", cwd=self.etc / "nodelet", timeout=120)

    def cut_off(self, *others):
        """Drops what passes between it and those machines, or all."""
        match = f"ip saddr {{ {', '.join(other.address for other in others)} }}" if others else "iif eth0"
        rules = "".join(f"chain {hook} {{ type filter hook {hook} priority 0; {each} drop; }}\n" for hook, each in (
            ("input", match), ("output", match.replace("saddr", "daddr").replace("iif", "oif"))))
        run(*self.enter, "nft", "-f", "-", input=f"table ip cut {{\n{rules}}}\n")

    def cut_off_from_schedulers(self):
        run(*self.enter, "nft", "-f", "-",
            input="table ip cut {\nchain output { type filter hook output priority 0; tcp dport 7401 drop; }\n}\n")

    def reconnect(self):
        run(*self.enter, "nft", "flush", "ruleset")

    def log(self, program):
        return (self.dir / f"{program}.log").read_text(errors="replace")

    def scrape(self, program):
        """Empty if it does not answer."""
        with contextlib.closing(http.client.HTTPConnection(self.address, METRICS_PORTS[program], timeout=2)) as link:
            with contextlib.suppress(OSError, http.client.HTTPException):
                link.request("GET", "/metrics")
                return link.getresponse().read().decode()
        return ""

    def metric(self, program, name):
        found = re.search(f"(?m)^{re.escape(name)} (.*)$", self.scrape(program))
        return float(found[1]) if found else None

    def connect(self, host=None, timeout=60):
        """To its edge."""
        connection = http.client.HTTPSConnection(host or self.address, PORT, context=self.fleet.tls, timeout=timeout)
        dial = connection._create_connection
        connection._create_connection = lambda _, *more: dial((self.address, PORT), *more)
        return contextlib.closing(connection)

    def api(self, method, body=None, token=None, headers=(), timeout=60):
        """One try, through its edge."""
        with self.connect(timeout=timeout) as connection:
            connection.request("POST", f"/bothy.v1.{method}", json.dumps(body or {}), {
                "Content-Type": "application/json", "Authorization": f"Bearer {token or self.fleet.token}",
                **dict(headers)})
            response = connection.getresponse()
            answer = json.loads(response.read())
        if response.status != 200:
            raise ApiError(response.status, answer, response.headers)
        return answer

    def fetch(self, url, timeout=60):
        """The status and the text of a route's URL, through its edge."""
        host, path = re.fullmatch(r"https://([^:/]+)[^/]*(.*)", url).groups()
        with self.connect(host, timeout) as connection:
            connection.request("GET", path or "/")
            response = connection.getresponse()
            return response.status, response.read().decode()

    def close(self):
        try:
            self.power_off() if (self.etc / "nodelet").exists() else self.stop()
        finally:
            run("ip", "link", "delete", self.link)
            self.holder.communicate()


class Fleet:
    """Control machines c1..., nodes n1..., and SeaweedFS. Only n1 is given the image."""

    def __init__(self, controls=3, nodes=3, binaries=None, scheduler=None, nodelet=None):
        self.counts, self.binaries, self.nodelet_settings = (controls, nodes), binaries or {}, nodelet or {}
        self.scheduler_settings = {"node_loss_delay": "5s", **(scheduler or {})}
        self.controls, self.nodes, self.token, self.bridge = [], {}, None, unique("br")

    def __enter__(self):
        self.weed = find_weed()
        with contextlib.ExitStack() as self.undo:
            self.dir = Path(tempfile.mkdtemp(prefix="bothy-fleet-", dir="/var/tmp"))
            self.undo.callback(self.check_and_remove)
            run("ip", "link", "add", self.bridge, "up", "address", "02:00:00:00:00:01", "type", "bridge")
            self.undo.callback(run, "ip", "link", "delete", self.bridge)
            run("ip", "address", "add", f"{HUB}/24", "dev", self.bridge)
            self.start_store()
            self.undo.callback(lambda: (self.store.kill(), self.store.wait()))
            self.start_controls()
            for number in range(1, self.counts[1] + 1):
                self.add_node(f"n{number}")
            self.await_health()
            self.undo = self.undo.pop_all()
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.print_logs()
        self.undo.close()

    def print_logs(self):
        lines = [f"{line[9:]} {log.parent.name}" for log in self.dir.glob("*/*.log")
                 for line in log.read_text(errors="replace").splitlines() if line.startswith('{"time"')
                 and '"request_id"' not in line]
        print("\n".join(sorted(lines)[-150:]))

    def check_and_remove(self):
        logs = {str(log): log.read_text(errors="replace") for log in self.dir.glob("*/*.log")}
        if not os.environ.get("BOTHY_TEST_KEEP"):
            shutil.rmtree(self.dir)
        reports = crash_reports(logs)
        assert not reports, reports
        assert not [line for text in logs.values() for line in text.splitlines()
                    if "is not counted" in line and FORGED not in line]

    def s3(self, verb, path="", *options):
        return run("curl", "--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user",
                   "key:secret", "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", verb, *options,
                   f"{S3_URL}/bothy{path}", check=False, text=False)

    def start_store(self):
        (data := self.dir / "store").mkdir()
        (data / "s3.json").write_text(json.dumps({"identities": [{
            "name": "bothy", "credentials": [{"accessKey": "key", "secretKey": "secret"}],
            "actions": ["Admin", "Read", "Write", "List"]}]}))
        # It puts sockets with fixed names in /tmp.
        self.store = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", 'exec 9<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/9 "$@"',
             self.weed, "mini", "-dir=.", f"-ip={HUB}", "-s3.config=s3.json", "-admin.ui=false", "-webdav=false",
             "-master.telemetry=false", "-master.volumeSizeLimitMB=1024"],
            cwd=data, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"]})
        eventually(lambda: self.s3("PUT").returncode == 0, "the bucket", 60)

    def add_machine(self, name, address):
        machine = Machine(self, name, address)
        self.undo.callback(machine.close)
        return machine

    def start_controls(self):
        self.controls = [self.add_machine(f"c{n}", f"198.51.100.{10 + n}") for n in range(1, self.counts[0] + 1)]
        addresses = [machine.address for machine in self.controls]
        write_certificate(self.dir / "tls", addresses)
        (self.dir / "s3").write_text("[default]\naws_access_key_id = key\naws_secret_access_key = secret\n")
        self.url, self.ca = f"https://{addresses[0]}:{PORT}", str(self.dir / "tls.crt")
        self.tls = ssl.create_default_context(cafile=self.ca)
        run(BUILD / "bin/bothy-setup", "--machines", ",".join(addresses), "--api-url", self.url, "--workspace-domain",
            DOMAIN, "--certificate", self.ca, "--private-key", self.dir / "tls.key", "--authority", self.ca,
            "--store", "s3://bothy", "--s3-endpoint", S3_URL,
            "--s3-credentials", self.dir / "s3", "--state-dir", "../..", self.dir / "setup")
        self.admin_token = (self.dir / "setup/operator.token").read_text().strip()
        for machine in self.controls:
            shutil.copytree(self.dir / "setup" / machine.address, machine.etc)
            (machine.dir / "bothy-redis").mkdir()
            machine.configure("scheduler", **self.scheduler_settings)
            machine.configure("edge", workers=1)
            machine.start("redis")
        # A Sentinel asks for the replicas as it starts, and then only every ten seconds.
        eventually(lambda: self.redis(self.controls[0], "INFO").count("state=online") == len(addresses) - 1 and
                   self.redis(self.controls[0], "PING"), "the replicas", 60)
        for machine in self.controls:
            machine.start(*CONTROL[1:])
        eventually(lambda: self.leader("scheduler") and all(
            machine.metric("edge", "bothy_edge_connected_workers") for machine in self.controls), "the edges", 90)
        self.token = self.client().tenants.create("acme", create_key=True).secret

    def add_node(self, name, *invite_options, **settings):
        machine = self.nodes[name] = self.add_machine(name, f"198.51.100.{21 + len(self.nodes)}")
        if name == "n1":
            make_small_image(machine.dir / "images")
        self.join(machine, *invite_options)
        socket = f"unix:{machine.dir}/gateway.sock"
        machine.configure("gateway", listen=socket, dns_servers="127.0.0.1")
        machine.configure("nodelet", gateway=socket, image_dir=machine.dir / "images", pool_size="8G",
                          **{**self.nodelet_settings, **settings})
        machine.start("gateway", "nodelet")
        return machine

    def join(self, machine, *invite_options):
        self.invitation = self.cli("admin", "node", "invite", machine.name, *invite_options).stdout.split()[-1]
        run(*machine.enter, BOTHY, "join", self.invitation, "--config-dir", machine.etc, "--state-dir",
            machine.dir / "state", "--no-start", env={"HOME": str(machine.dir), "PATH": os.environ["PATH"]})

    def await_health(self):
        def is_well():
            assert not self.dead(), self.dead()
            ready = {node.name for node in admin.nodes.list() if node.state == "ready" and "default" in node.images}
            return (ready >= self.nodes.keys() and self.leader("billing")
                    and all(machine.metric("edge", "bothy_edge_connected_workers") for machine in self.controls)
                    and any(machine.metric("scheduler", "bothy_scheduler_can_save") for machine in self.controls))
        admin = self.client()
        eventually(is_well, "every node to be ready, with the image", 120)

    def dead(self):
        return [f"{program} of {machine.name}: {machine.log(program)[-300:]}"
                for machine in (*self.controls, *self.nodes.values())
                for program, process in machine.programs.items() if process.poll() is not None]

    def leader(self, program):
        leaders = [machine for machine in self.controls if machine.metric(program, "bothy_leader")]
        return leaders[0] if len(leaders) == 1 else None

    def redis(self, machine, *command, port=7379):
        password = (machine.etc / "scheduler/redis.password").read_text().strip()
        return run("timeout", "3", "redis-cli", "-h", machine.address, "-p", port, *command, check=False,
                   env={**os.environ, "REDISCLI_AUTH": password}).stdout

    def redis_master(self):
        masters = [machine for machine in self.controls if self.redis(machine, "ROLE").startswith("master")]
        return masters[0] if len(masters) == 1 else None

    def client(self, machine=None, **options):
        url = f"https://{(machine or self.controls[0]).address}:{PORT}"
        return self.undo.enter_context(bothy.Client(**{"url": url, "token": self.token or "", "ca_file": self.ca,
                                                       "admin_token": self.admin_token, "retry_for": 90, **options}))

    def cli(self, *argv, **options):
        return run(BOTHY, *argv, **{"timeout": 180, **options}, env={
            "HOME": str(self.dir), "BOTHY_URL": self.url, "BOTHY_CA": self.ca, "BOTHY_TOKEN": self.token or "",
            "BOTHY_ADMIN_TOKEN": self.admin_token})


def serve(workspace):
    """Gives it a service that serves /workspace, where /boot differs for each start. Returns the route's URL."""
    workspace.services.create("web", "mkdir -p /dev/shm/www && cd /dev/shm/www && ln -sf /workspace files && "
                              "cat /proc/sys/kernel/random/uuid >boot && exec httpd -f -p 8000",
                              readiness=bothy.Readiness(port=8000), replace=True)
    return workspace.routes.create(8000, public=True).url.rstrip("/")
