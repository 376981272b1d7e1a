"""The world outside a cluster, all on loopback: a certificate authority, DNS, Node's packages and a browser."""

import base64
import contextlib
import datetime
import hashlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import SLOWNESS, eventually, free_port

WEB_APPS = Path(__file__).parent / "apps" / "web"
PEM = serialization.Encoding.PEM


def need(program, why):
    path = shutil.which(program)
    if not path:
        assert os.environ.get("CI") != "true", f"CI needs {program}"
        pytest.skip(why)
    return path


class Certificate:
    """Its own authority. `name` tells it from others."""

    def __init__(self, name, *hosts, days=30):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        made = (x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
                .not_valid_before(now - datetime.timedelta(days=1)).not_valid_after(now + datetime.timedelta(days=days))
                .add_extension(x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts]), critical=False)
                .sign(key, hashes.SHA256()))
        self.chain = made.public_bytes(PEM)
        self.key = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        public = key.public_key().public_bytes(serialization.Encoding.DER,
                                               serialization.PublicFormat.SubjectPublicKeyInfo)
        self.pin = base64.b64encode(hashlib.sha256(public).digest()).decode()

    def save(self, path):
        path.write_bytes(self.chain + self.key)
        return path


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def server(argv, port, **options):
    with subprocess.Popen([str(word) for word in argv], stdin=subprocess.DEVNULL, **options) as program:
        try:
            eventually(lambda: listens(port), f"{argv[0]} to listen")
            yield program
        finally:
            program.kill()


class Dns:
    """Pebble's own DNS server. Every name is 127.0.0.1."""

    def __init__(self):
        self.address, self.control = f"127.0.0.1:{free_port()}", free_port()

    def running(self):
        return server(["pebble-challtestsrv", "-dns01", self.address, "-management", f"127.0.0.1:{self.control}",
                       "-http01", "", "-https01", "", "-tlsalpn01", "", "-defaultIPv6", ""], self.control)

    def add_text(self, name, value):
        body = json.dumps({"host": f"{name}.", "value": value}).encode()
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{self.control}/set-txt", body, timeout=10).close()


def prove(client, dns, domain):
    proof = client.names.proof(domain)
    dns.add_text(proof.record_name, proof.record_value)


def install_apps(ws, *left_out):
    assert (WEB_APPS / "node_modules").is_dir(), "run `tests/run setup` first"
    with subprocess.Popen(["tar", "-cC", WEB_APPS, *(f"--exclude={name}" for name in left_out), "."],
                          stdout=subprocess.PIPE) as tar:
        ws.files.upload_tar(tar.stdout)


def start_streams(ws):
    """Runs apps/web/streams.mjs, without the large packages that it does not need."""
    install_apps(ws, "next", "@next", "@img", "@rolldown", "vite", "lightningcss*")
    ws.spawn("node streams.mjs")
    ws.wait_for_port(8003)


@contextlib.contextmanager
def chromium(*pins):
    """With third-party cookies blocked. It finds every host on loopback, and trusts the keys that have those pins."""
    from selenium import webdriver
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium", "this distribution does not package Chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-proxy-server",
                     "--disable-dev-shm-usage", "--host-resolver-rules=MAP * 127.0.0.1", f"--user-data-dir={profile}",
                     f"--ignore-certificate-errors-spki-list={','.join(pins)}"):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"profile.cookie_controls_mode": 1})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        service = webdriver.chrome.service.Service("/usr/bin/chromedriver", env={**os.environ, "HOME": profile})
        with webdriver.Chrome(service=service, options=options) as browser:
            browser.set_page_load_timeout(120 * SLOWNESS)
            browser.set_script_timeout(30 * SLOWNESS)
            yield browser
