"""The internet, as egress tests see it: mock hosts and their DNS, in a network namespace behind a veth pair."""

import concurrent.futures
import contextlib
import ctypes
import datetime
import ipaddress
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from edge_tools import configure
from harness import eventually, run
from outside_web import Web, stock
from web_tools import PEM, Certificate

NODE, HOST, OTHER_HOST, HOST_V6 = "203.0.113.1", "203.0.113.10", "203.0.113.11", "2001:db8::10"
# A mock too, in a range that is closed to tenants.
PRIVATE_HOST = "10.99.0.10"
ECHO_PORT, GREETING_PORT, REDIS_PORT, GRPC_PORT, IMPOSTOR_PORT = 7, 25, 6379, 50051, 8443
NAMES = ["api.test", "other.test", "git.test", "db.test", "a.wild.test", "deep.er.wild.test", "wild.test", "pypi.org",
         "registry.npmjs.org", "deb.debian.org", "github.com"]
CLONE_NEWNET = 0x40000000


def issue(name, issuer=None):
    """A certificate and its key: an authority, or with `issuer` one for every name."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, signing_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    addresses = [x509.IPAddress(ipaddress.ip_address(text)) for text in (HOST, PRIVATE_HOST)]
    usage = x509.KeyUsage(True, False, False, False, False, not issuer, False, False, False)
    made = (x509.CertificateBuilder(signer, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1)).not_valid_after(now + datetime.timedelta(days=2))
            .add_extension(x509.BasicConstraints(not issuer, None), critical=True).add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), critical=False)
            .add_extension(x509.SubjectAlternativeName([*map(x509.DNSName, NAMES), *addresses]), critical=False))
    return made.sign(signing_key, hashes.SHA256()), key


class DnsHandler(socketserver.BaseRequestHandler):
    def handle(self):
        (query, reply_to), outside, labels, at = self.request, self.server.outside, [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels).lower(), query[at + 2]
        outside.asked.append(name)
        addresses = [ipaddress.ip_address(text).packed for text in outside.records.get(name, ())]
        records = [b"\xc0\x0c" + struct.pack("!HHIH", kind, 1, 0, len(address)) + address
                   for address in addresses if len(address) == {1: 4, 28: 16}.get(kind)]
        head = struct.pack("!5H", 0x8180 if name in outside.records else 0x8183, 1, len(records), 0, 0)
        reply_to.sendto(query[:2] + head + query[12:at + 5] + b"".join(records), self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.server_address[1] == GREETING_PORT:
            self.request.sendall(b"220 ready\r\n")
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


class Server(socketserver.ThreadingTCPServer):
    address_family, daemon_threads, request_queue_size, tls = socket.AF_INET6, True, 256, None

    def finish_request(self, request, address):
        self.outside.connections.append((request.getsockname()[0].removeprefix("::ffff:"), self.server_address[1]))
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, address)

    def handle_error(self, request, address):
        """Clients are cut off on purpose."""


class Outside:
    def __init__(self, folder):
        self.folder, self.stack = folder, contextlib.ExitStack()
        self.records, self.asked, self.connections, self.requests = {}, [], [], []
        self.git_password = None
        authority = issue("mock authority")
        certificate, key = issue("mock hosts", authority)
        self.ca, self.chain = authority[0].public_bytes(PEM), certificate.public_bytes(PEM)
        self.key = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    def reset(self):
        self.records = {name: [HOST] for name in NAMES}
        for seen in self.asked, self.connections, self.requests:
            seen.clear()

    def __enter__(self):
        assert not run("ip", "route").stdout, "these tests need a network namespace of their own; use tests/run"
        with self.stack:
            self.make_network()
            self.start_servers()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *error):
        self.stack.close()

    def start(self, *argv, **options):
        program = self.stack.enter_context(subprocess.Popen([str(word) for word in argv], **options))
        self.stack.callback(program.kill)
        return program

    def make_network(self):
        holder = self.start("unshare", "--net", "sh", "-c", "echo; exec sleep 3600", stdout=subprocess.PIPE)
        holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        run("ip", "link", "add", "outside", "type", "veth", "peer", "name", "inside", "netns", holder.pid)
        self.stack.callback(run, "ip", "link", "del", "outside")
        for enter, device, addresses in [
                ([], "outside", [f"{NODE}/24", "10.99.0.1/24", "2001:db8::1/64 nodad"]),
                (self.enter, "inside", [f"{HOST}/24", f"{OTHER_HOST}/24", f"{PRIVATE_HOST}/24",
                                        f"{HOST_V6}/64 nodad"])]:
            lines = [f"address add dev {device} {address}" for address in addresses]
            run(*enter, "ip", "-batch", "-", input="\n".join([*lines, f"link set {device} up", "link set lo up", ""]))
        self.namespace = self.stack.enter_context(open(f"/proc/{holder.pid}/ns/net"))

    def inside(self, make):
        """Runs make() on a thread in the mocks' namespace, where the sockets that it opens stay."""
        def work():
            assert ctypes.CDLL(None).setns(self.namespace.fileno(), CLONE_NEWNET) == 0
            return make()
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()

    def serve(self, kind, address, handler, pem=None):
        server = self.stack.enter_context(self.inside(lambda: kind(address, handler)))
        server.outside = self
        if pem:
            (self.folder / "server.pem").write_bytes(pem)
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.load_cert_chain(self.folder / "server.pem")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.stack.callback(server.shutdown)

    def start_servers(self):
        self.reset()
        stock(self.folder)
        impostor = Certificate("impostor", *NAMES)
        self.serve(socketserver.UDPServer, (HOST, 53), DnsHandler)
        for port, handler, pem in [(80, Web, None), (443, Web, self.chain + self.key), (ECHO_PORT, Echo, None),
                                   (GREETING_PORT, Echo, None), (IMPOSTOR_PORT, Web, impostor.chain + impostor.key)]:
            self.serve(Server, ("::", port), handler, pem)
        self.start_program(REDIS_PORT, "redis-server", "--save", "", "--protected-mode", "no", "--dir", self.folder)

    def start_program(self, port, *argv):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0
        self.start(*self.enter, *argv, stdout=subprocess.DEVNULL)
        eventually(listens, f"{argv[0]} to listen")

    def join(self, cluster, **settings):
        """Points the gateways of a cluster that is up at this DNS and this authority."""
        (cluster.dir / "outside.pem").write_bytes(self.ca)
        os.chmod(cluster.dir / "outside.pem", 0o644)
        for node in range(1, cluster.nodes + 1):
            configure(cluster, f"gateway-n{node}", dns_servers=HOST, ca_file="outside.pem", **settings)
        configure(cluster, "worker", registry_ca_file="outside.pem")
        cluster.cli("up", "--dir", cluster.dir, "--restart", timeout=300)
        return cluster

    def be_trusted_by(self, ws):
        ws.run("sudo tee /usr/local/share/ca-certificates/mock.crt && sudo update-ca-certificates", stdin=self.ca,
               check=True)


def reasons(result):
    """Of a bothy.Result: what it was denied, and why."""
    return {(denial.host, denial.port): denial.reason for denial in result.denials}


def logged(client, workspace, **wanted):
    """The first line of the egress log that has those fields."""
    def find():
        return next((line for line in client.egress.log(workspace=workspace)
                     if all(getattr(line, name) == value for name, value in wanted.items())), None)
    return eventually(find, f"a line with {wanted} in the egress log")
