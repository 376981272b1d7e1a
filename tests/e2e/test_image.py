"""What the default image promises."""

import hashlib
import json
from pathlib import Path

from harness import ROOT, run

IMAGES = Path("/var/lib/bothy-images")


def script(cluster, workspace, text):
    result = cluster.cli("exec", workspace, "--", "bash", "-euc", text, timeout=180)
    return result.stdout


def test_user_has_the_tools_a_locale_and_sudo(cluster, workspace):
    result = cluster.sh(workspace, """
        set -e
        id -un; id -u; pwd; stat -c %U . ~; locale charmap; . /etc/os-release; echo $VERSION_ID; sudo id -u
        for tool in bash python pip node npm git curl ps cc make; do $tool --version >/dev/null; done
        test -s /etc/ssl/certs/ca-certificates.crt""")
    assert result.stdout.split() == ["user", "1000", "/workspace", "user", "user", "UTF-8", "13", "0"]
    assert result.stderr == ""


def test_pip_installs_a_package_onto_the_path(cluster, workspace):
    assert script(cluster, workspace, """
        mkdir greet
        echo 'def main(): print("from pip")' > greet/greet.py
        printf '[project]\\nname="greet"\\nversion="1"\\nscripts={greet="greet:main"}\\n' > greet/pyproject.toml
        pip install --quiet --no-index --no-build-isolation ./greet
        greet
        bash -lc greet
        python -m venv env
        test -x env/bin/pip""") == "from pip\nfrom pip\n"


def test_npm_installs_a_global_package_onto_the_path(cluster, workspace):
    assert script(cluster, workspace, """
        mkdir greet
        printf '#!/usr/bin/env node\\nconsole.log("from npm")' > greet/greet.js
        echo '{"name":"greet","version":"1.0.0","bin":{"greet":"greet.js"}}' > greet/package.json
        tar czf greet.tgz greet
        npm install -g --offline --silent ./greet.tgz
        greet""") == "from npm\n"


def test_make_compiles_a_c_program(cluster, workspace):
    assert script(cluster, workspace, """
        printf '#include <stdio.h>\\nint main(void) { puts("from cc"); }' > hello.c
        make --silent hello
        ./hello""") == "from cc\n"


def test_image_is_pinned_closed_and_holds_nothing_of_the_host():
    digest = (IMAGES / "names/default").read_text().removeprefix("sha256:").strip()
    manifest = (IMAGES / f"manifests/{digest}.json").read_bytes()
    assert hashlib.sha256(manifest).hexdigest() == digest
    assert IMAGES.stat().st_mode & 0o777 == 0o700
    etc = IMAGES / "layers" / json.loads(manifest)["layers"][0].removeprefix("sha256:") / "etc"
    assert (etc / "resolv.conf").read_text() == (etc / "hostname").read_text() == ""
    assert [line for path in (etc / "apt/apt.conf.d").iterdir() for line in path.read_text().splitlines()
            if "Acquire" in line and "Acquire::Retries" not in line] == []


def test_unchanged_recipe_builds_nothing():
    before = (IMAGES / "names/default").stat()
    assert run(ROOT / "deploy/images/build-default").stderr == ""
    assert (IMAGES / "names/default").stat().st_mtime_ns == before.st_mtime_ns
