"""Certificates from files, and from a real ACME server: Debian's pebble."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import ssl
import threading
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from edge_tools import APP_PORT, configure, edge_folder, edge_log, reconfigure_edge, running_curl, start_app
from harness import BUILD, SLOWNESS, eventually, free_port, run
from web_tools import Certificate, Dns, prove, server


def trusting(pem):
    context = ssl.create_default_context(cadata=pem.decode())
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def shake_hands(cluster, host, trusted):
    with socket.create_connection(("127.0.0.1", cluster.port), 30 * SLOWNESS) as plain:
        return trusting(trusted).wrap_socket(plain, server_hostname=host)


def served(cluster, host, trusted):
    """The certificate that the edge shows for the host, or None unless the PEM text `trusted` vouches for it."""
    with contextlib.suppress(ssl.SSLError), shake_hands(cluster, host, trusted) as connection:
        return connection.getpeercert()


def test_files_are_reloaded_without_dropping_a_connection(own_cluster, own_client):
    cluster, folder = own_cluster, edge_folder(own_cluster, "own")
    first, second, wild = Certificate("1", "a.test"), Certificate("2", "a.test"), Certificate("*", "*.b.test")
    first.save(folder / "a.pem")
    reconfigure_edge(cluster, certificate_dir=folder)
    url, edge = start_app(cluster, own_client.workspaces.create().id), cluster.pid("edge")
    assert served(cluster, "a.test", first.chain) and not served(cluster, "x.b.test", wild.chain)
    with running_curl(cluster, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        # As a Windows editor would save them.
        (folder / "b.crt").write_bytes(b"\xef\xbb\xbf" + wild.chain.replace(b"\n", b"\r\n"))
        (folder / "b.key").write_bytes(b"\xef\xbb\xbf" + wild.key.replace(b"\n", b"\r\n"))
        eventually(lambda: served(cluster, "X.b.test", wild.chain), "the new files to be noticed")

        (folder / "a.pem").write_bytes(second.chain + first.key)
        os.kill(edge, signal.SIGHUP)
        eventually(lambda: "a.pem" in edge_log(cluster) and "own key" in edge_log(cluster), "a warning")
        assert served(cluster, "a.test", first.chain)
        second.save(folder / "a.pem")
        os.kill(edge, signal.SIGHUP)
        eventually(lambda: served(cluster, "a.test", second.chain), "the renewed one")
        cluster.curl(f"{url}/go-on")
        assert (curl.stdout.read(), curl.wait()) == (b"second\n", 0)
    assert cluster.pid("edge") == edge


def test_a_reload_and_a_restart_of_the_scheduler_under_load_fail_no_request(own_cluster, own_client):
    cluster, folder = own_cluster, edge_folder(own_cluster, "own")
    reconfigure_edge(cluster, certificate_dir=folder)
    ws = own_client.workspaces.create()
    start_app(cluster, ws.id)
    url, statuses, over = ws.routes.create(APP_PORT).url, Counter(), threading.Event()

    def load():
        while not over.is_set():  # Each round shakes hands anew.
            report = run("h2load", "-n", 64, "-c", 4, "-m", 4, "-H", f"authorization: Bearer {cluster.token}",
                         f"--connect-to=127.0.0.1:{cluster.port}", url).stdout
            statuses[re.search(r"status codes: (.*)", report)[1]] += 1

    def await_load():
        rounds = statuses.total()
        eventually(lambda: statuses.total() > rounds + 1, "more load")

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            for name in ("1", "2"):
                await_load()
                (renewed := Certificate(name, "*.bothy.localhost", days=9000)).save(folder / "wild.pem")
                os.kill(cluster.pid("edge"), signal.SIGHUP)
                eventually(lambda: served(cluster, "x.bothy.localhost", renewed.chain), "the reload")
                cluster.restart("scheduler")
                ws.info()
                await_load()
        finally:
            over.set()
        loading.result()
    assert list(statuses) == ["64 2xx, 0 3xx, 0 4xx, 0 5xx"]


@contextlib.contextmanager
def pebble(cluster, dns, lifetime_s):
    """Gives the edge's settings for it, and its root certificate."""
    folder, port, control = edge_folder(cluster, "pebble"), free_port(), free_port()
    own = (certificate := Certificate("pebble", "localhost")).save(folder / "own.pem")
    (folder / "config.json").write_text(json.dumps({"pebble": {
        "listenAddress": f"127.0.0.1:{port}", "managementListenAddress": f"127.0.0.1:{control}",
        "certificate": str(own), "privateKey": str(own), "httpPort": 1, "tlsPort": cluster.port,
        "certificateValidityPeriod": lifetime_s}}))
    # It also refuses a share of good nonces, and reuses half of its authorizations.
    env = {"PATH": os.environ["PATH"], "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "10"}
    with dns.running(), server(["pebble", "-strict", "-config", folder / "config.json", "-dnsserver", dns.address],
                               control, env=env):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                             urllib.request.HTTPSHandler(context=trusting(certificate.chain)))
        with opener.open(f"https://localhost:{control}/roots/0", timeout=10) as root:
            yield {"acme_directory": f"https://localhost:{port}/dir", "acme_ca_file": own}, root.read()


def test_acme_issues_renews_and_keeps_certificates(own_cluster, own_client):
    cluster, dns = own_cluster, Dns()
    configure(cluster, "scheduler", dns_resolver=dns.address)
    cluster.restart("scheduler")
    with pebble(cluster, dns, lifetime_s=15) as (settings, root):
        reconfigure_edge(cluster, **settings, acme_names=["api.example.test"], acme_email="operator@example.test")
        first = eventually(lambda: served(cluster, "api.example.test", root), "a certificate", 60)
        kept = http.client.HTTPConnection("api.example.test")
        kept.sock = shake_hands(cluster, kept.host, root)
        with contextlib.closing(kept):
            prove(own_client, dns, "shop.example.test")
            own_client.workspaces.create().routes.create(APP_PORT, name="shop.example.test")
            eventually(lambda: served(cluster, "shop.example.test", root), "one for the tenant's domain", 60)
            eventually(lambda: served(cluster, "api.example.test", root) not in (first, None), "the renewal", 60)
            kept.request("GET", "/healthz")
            assert kept.getresponse().status == 200
        assert not served(cluster, "other.example.test", root)
        assert "no certificate for" not in edge_log(cluster)


def test_a_wildcard_is_proved_by_the_hook_and_outlasts_the_authority(own_cluster, own_client):
    cluster, dns, hook = own_cluster, Dns(), edge_folder(own_cluster, "hook") / "hook"
    hook.write_text(f"""#!/bin/sh
        echo "hook: $1 $2" >&2
        [ "$1" = add ] && verb=set || verb=clear
        curl -sf --noproxy '*' -d "{{\\"host\\": \\"$2.\\", \\"value\\": \\"$3\\"}}" \\
            http://127.0.0.1:{dns.control}/$verb-txt""")
    hook.chmod(0o755)
    with pebble(cluster, dns, lifetime_s=86400) as (settings, root):
        reconfigure_edge(cluster, **settings, acme_names=["*.apps.example.test"], acme_dns_hook=hook)
        first = eventually(lambda: served(cluster, "any.apps.example.test", root), "a certificate", 60)
    assert [line for line in edge_log(cluster).splitlines() if line.startswith("hook")] == [
        f"hook: {verb} _acme-challenge.apps.example.test" for verb in ("add", "remove")]
    reconfigure_edge(cluster, acme_names=["*.apps.example.test", "late.example.test"])
    assert served(cluster, "other.apps.example.test", root) == first
    eventually(lambda: "no certificate for late.example.test" in edge_log(cluster), "the failure to be logged")


@pytest.mark.parametrize("settings, words", [
    ({"acme_names": ["a.test"]}, "add the key `acme_directory`"),
    ({"acme_directory": "https://localhost:1", "acme_names": ["*.a.test"]}, "set `acme_dns_hook`"),
    ({"certificate_dir": "absent"}, "cannot read the `certificate_dir`"),
    ({"api_origins": ["https://a.test/"]}, "with no path or last slash"),
    ({"client_timeout": "0s"}, "admits nothing")])
def test_a_setting_that_cannot_work_is_named(cluster, tmp_path, settings, words):
    config = tmp_path / "edge.yaml"
    config.write_text((cluster.dir / "config" / "edge.yaml").read_text().replace(f':{cluster.port}"', ':0"')
                      .replace("data/edge\n", f"{tmp_path}\n") + "".join(f"{k}: {v}\n" for k, v in settings.items()))
    result = run(BUILD / "bin" / "bothy-edge", "--config", config, cwd=cluster.dir, check=False)
    assert result.returncode != 0 and words in result.stderr
