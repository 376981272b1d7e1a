"""`bothy trust` and the saved profile, for a person who uses sudo."""

import json
import os
import shutil

import pytest
from harness import BOTHY, eventually, free_port
from private_host import private_host

PAGE = "a page from the workspace"
CERTIFICATE_NOT_TRUSTED = 60  # curl's exit status


def bothy(host, *argv, **options):
    return host.as_person("sudo", BOTHY, *argv, "--dir", host.cluster_dir, timeout=300, **options)


@pytest.fixture(scope="module")
def host():
    with private_host() as private:
        try:
            # The build may lie where the person cannot go.
            private.as_root("install", BOTHY, "/usr/local/bin/bothy")
            bothy(private, "up", "--port", free_port())
            yield private
        finally:
            bothy(private, "down", "--purge")


@pytest.fixture(scope="module")
def url(host):
    host.as_person("bothy", "create", "site")
    host.as_person("bothy", "exec", "site", "--", "sh", "-c", f"echo {PAGE} > index.html")
    host.as_person("bothy", "exec", "site", "-d", "--", "python", "-m", "http.server", "8000")
    address = host.as_person("bothy", "expose", "site", "8000", "--public").stdout.strip()
    curl = ["curl", "--cacert", host.cluster_dir / "ca.pem", address]
    eventually(lambda: PAGE in host.as_person(*curl).stdout, "the page")
    return address


def test_only_root_manages_the_cluster(host):
    for command in ("up", "down", "env", "status", "trust"):
        result = host.as_person("bothy", command, "--dir", host.cluster_dir, check=False)
        assert result.returncode == 125 and result.stderr.count("\n") == 1 and "sudo" in result.stderr
    doctor = host.as_person("bothy", "doctor", check=False)
    assert doctor.returncode == 1 and doctor.stdout.startswith("FAIL  root: ")


def test_profile_is_written_with_the_persons_privileges(host):
    config, closed = host.home / ".config", host.home.parent / "closed"
    profile = (config / "bothy/profile.json").stat()
    assert (profile.st_uid, profile.st_mode & 0o777) == (host.home.stat().st_uid, 0o600)

    closed.mkdir()
    kept = config.rename(host.home / "kept")
    config.symlink_to(closed)
    try:
        assert "No profile was saved" in bothy(host, "up").stderr
        assert not list(closed.iterdir())
    finally:
        config.unlink()
        kept.rename(config)


def test_curl_trusts_the_cluster_only_between_trust_and_undo(host, url):
    assert host.as_person("curl", url, check=False).returncode == CERTIFICATE_NOT_TRUSTED
    bothy(host, "trust")
    assert PAGE in host.as_person("curl", url).stdout
    bothy(host, "trust", "--undo")
    assert host.as_person("curl", url, check=False).returncode == CERTIFICATE_NOT_TRUSTED


def test_chromium_trusts_the_cluster_only_between_trust_and_undo(host, url):
    if not shutil.which("chromium", path="/usr/bin"):
        assert os.environ.get("CI") != "true", "CI needs chromium"
        pytest.skip("this distribution does not package Chromium")

    def visit():
        result = host.as_person(
            "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
            "--disable-background-networking", "--disable-component-update", "--password-store=basic",
            "--dump-dom", url, timeout=120)
        return result.stdout + result.stderr

    bothy(host, "trust")
    assert PAGE in visit()
    bothy(host, "trust", "--undo")
    refused = visit()
    assert PAGE not in refused and "ERR_CERT_AUTHORITY_INVALID" in refused


def test_undo_clears_every_store_even_after_a_purge(host):
    def in_dir(*argv):
        return host.as_person("sudo", BOTHY, *argv, "--dir", host.home.parent / "other", timeout=300)

    def in_firefox():
        return [line.split()[-1] for line in host.as_person("certutil", "-L", "-d", database).stdout.splitlines()
                if line.startswith("bothy-")]

    def system_store():
        return host.as_root("sh", "-c", "ls /etc/ssl/certs; cat /etc/ssl/certs/ca-certificates.crt").stdout

    firefox = host.home / ".mozilla/firefox/a profile.default"
    database = f"sql:{firefox}"
    host.as_person("mkdir", "-p", firefox)
    host.as_person("certutil", "-N", "-d", database, "--empty-password")
    before = system_store()
    # Trusting reads only the cluster's file and its CA.
    (host.home.parent / "other").mkdir()
    for name in ("bothy-cluster.yaml", "ca.pem"):
        shutil.copy(host.cluster_dir / name, host.home.parent / "other")

    in_dir("trust")
    assert str(firefox) in json.loads(in_dir("trust", "--json").stdout)["stores"]
    assert in_firefox() == ["C,,"] and system_store() != before
    assert {path.stat().st_uid for path in host.home.glob("**/nssdb/*")} == {host.home.stat().st_uid}

    in_dir("down", "--purge")
    in_dir("trust", "--undo")
    assert in_firefox() == [] and system_store() == before
    assert "No store holds" in in_dir("trust", "--undo").stdout
