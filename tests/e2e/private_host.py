"""A mount namespace in which a test may change the system as an administrator would, leaving the real one untouched."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import run

PERSON = "bothy-tester"

# /var/lib/bothy is a link because a node is known by its real path, which a cluster on the real host may have too.
SETUP = r"""
set -e
scratch=$1 person=$2
test "$(readlink /proc/self/ns/mnt)" != "$(readlink /proc/$PPID/ns/mnt)"
mkdir "$scratch/layers"
mount -t tmpfs -o mode=755 none "$scratch/layers"
cd "$scratch/layers"
mkdir -p images upper/var/lib
mount --bind /var/lib/bothy-images images
ln -s "$scratch/cluster" upper/var/lib/bothy
for dir in /etc /usr/local /var/cache /var/lib; do
    mkdir -p "upper$dir" "work$dir"
    mount -t overlay -o "lowerdir=$dir,upperdir=$PWD/upper$dir,workdir=$PWD/work$dir" none "$dir"
done
mount --bind images /var/lib/bothy-images
useradd --no-log-init --create-home --home-dir "$scratch/home" "$person"
printf 'Defaults !fqdn\n%s ALL=(ALL) NOPASSWD: ALL\n' "$person" >/etc/sudoers.d/tester
# update-ca-certificates takes seconds over the usual authorities, so one stands for them all.
rm -rf /etc/ssl/certs/* /etc/ca-certificates/update.d/* /usr/local/share/ca-certificates/*
sed -i -n '/^mozilla/{p;q}' /etc/ca-certificates.conf
update-ca-certificates >/dev/null
cd /
echo ready
exec cat
"""


class PrivateHost:
    def __init__(self, scratch, pid):
        self.home, self.cluster_dir = scratch / "home", scratch / "cluster"
        self.enter = ["nsenter", f"--mount=/proc/{pid}/ns/mnt", f"--wd={self.home}"]
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": str(self.home)}

    def as_root(self, *argv, **options):
        return run(*self.enter, *argv, env=self.env, **options)

    def as_person(self, *argv, **options):
        """Runs a command as an ordinary user who may use sudo."""
        return self.as_root("setpriv", "--reuid", PERSON, "--regid", PERSON, "--init-groups", *argv, **options)


@contextlib.contextmanager
def private_host():
    scratch = Path(tempfile.mkdtemp(prefix="bothy-host-", dir="/var/tmp"))
    scratch.chmod(0o755)
    (scratch / "cluster").mkdir()
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", SETUP, "sh", scratch, PERSON]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, umask=0o022,
                              env={**os.environ, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}) as holder:
            assert holder.stdout.readline() == b"ready\n"
            yield PrivateHost(scratch, holder.pid)
    finally:
        shutil.rmtree(scratch)
