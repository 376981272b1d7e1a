"""The Debian package under systemd, with the checkout gone: docs/operations.md, on one machine."""

import shlex
from pathlib import Path

from fleet import write_certificate
from harness import BUILD, ROOT, eventually, run
from survivor import assert_what_users_have

HOME = Path("/var/tmp/operator")
SERVICES = [f"bothy-{name}.service" for name in "scheduler billing edge worker gateway redis sentinel".split()]
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(HOME), "BOTHY_URL": "https://127.0.0.1",
       "BOTHY_CA": str(HOME / "tls.crt")}


def sh(line, **options):
    return run("sh", "-ec", line, env=ENV, cwd=HOME, **options).stdout


def install():
    HOME.mkdir()
    [package] = BUILD.glob("package/*.deb")
    # Or our man pages would have man-db read all of the host's over 9p, which takes over ten minutes.
    sh("rm -f /var/lib/man-db/auto-update")
    sh(f"dpkg --install {shlex.quote(str(package))}")
    write_certificate(HOME / "tls", ["127.0.0.1"])
    # This guest's root is in memory, where no pool can lie.
    sh("mkdir node /var/lib/bothy-node && mount --bind node /var/lib/bothy-node")


def page(url):
    host = url.split("/")[2]
    return sh(f"curl --silent --fail --cacert tls.crt --resolve {host}:443:127.0.0.1 {url}/page", check=False)


def use_it():
    sh("""bothy-setup --machines 127.0.0.1 --api-url https://127.0.0.1 --workspace-domain ws.test \
              --certificate tls.crt --private-key tls.key --authority tls.crt cluster
          cp -r cluster/127.0.0.1/. /etc/bothy
          systemd-tmpfiles --create bothy.conf
          systemctl enable --now bothy-control.target""")
    ENV["BOTHY_ADMIN_TOKEN"] = (HOME / "cluster/operator.token").read_text().strip()
    eventually(lambda: sh("bothy admin node ls", check=False), "the edge to have a scheduler")
    invitation = sh("bothy admin node invite n1").split()[-1]
    assert "is running" in sh(f"bothy join {invitation} --store /var/lib/bothy-store")
    eventually(lambda: "ready" in sh("bothy admin node ls"), "the node")
    ENV["BOTHY_TOKEN"] = sh("bothy admin tenant create acme --key").strip()

    assert sh("bothy run -- sh -c 'sudo id -u'") == "0\n"
    sh("""bothy create web
          bothy exec web -c 'echo served >page'
          bothy service create web app --ready-port 8000 --ready-timeout 5m -- python -m http.server 8000
          bothy snapshot web stored""")
    url = sh("bothy expose web 8000 --public").strip().rstrip("/")
    assert page(url) == "served\n"
    eventually(lambda: "web" in sh("bothy usage export"), "usage")
    sh("mkdir app && echo 'steps: {it: {run: echo built >out, outputs: out}}' >app/bothy.yaml")
    assert sh("bothy build download $(bothy build app) out") == "built\n"

    # An upgrade leaves its processes alone, and a stop of the node does not.
    mark = "bothy exec web -c 'echo >>/dev/shm/marks; wc -l </dev/shm/marks'"
    assert sh(mark) == "1\n"
    sh("for name in scheduler billing edge worker gateway nodelet; do systemctl restart bothy-$name; done")
    assert eventually(lambda: sh(mark, check=False), "the workspace to answer") == "2\n"
    scopes = [cgroup.name for cgroup in Path("/sys/fs/cgroup").rglob("bothy-*.scope")]
    assert scopes and "yes" in run("systemctl", "show", "--property=Delegate", *scopes).stdout
    sh("systemctl restart bothy-node.target")
    eventually(lambda: page(url) == "served\n", "its service to start again")
    assert sh(mark) == "1\n"

    for service in SERVICES:
        pid = sh(f"systemctl show --value --property=MainPID {service}").strip()
        status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                      if ":\t" in line)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2") and status["Uid"].split()[0] != "0"
        assert int(status["CapBnd"], 16) == (1 << 10) * ("edge" in service)  # CAP_NET_BIND_SERVICE
    assert sh("setpriv --reuid bothy-edge --regid bothy-edge --clear-groups ls /etc/bothy/scheduler", check=False) == ""
    assert set(sh(f"systemctl show --value --property=NRestarts {' '.join(SERVICES)}").split()) == {"0"}


def test_the_package_makes_a_cluster_that_restarts_under_its_workspaces_and_is_removed():
    assert_what_users_have(systemd=True)
    install()
    run("mount", "-t", "tmpfs", "none", ROOT)
    try:
        use_it()
        sh("dpkg --remove bothy")
    finally:
        run("umount", "--lazy", ROOT)
        print(sh("journalctl --no-pager --output=cat --lines=80 --unit='bothy-*'", check=False))
    assert sh("pgrep ^bothy", check=False) == "" and sh("losetup --list") == ""
    assert Path("/etc/bothy/scheduler/secrets.key").exists() and Path("/var/lib/bothy-node/node.key").exists()
