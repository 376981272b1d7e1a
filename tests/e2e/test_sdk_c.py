"""libbothy as other people's programs get it: one header, and a shared or a static library."""

import re
import subprocess

import pytest
from harness import BOTHY, BUILD, ROOT, run

INCLUDE = ROOT / "tools/sdk/c/include"


def test_calls_against_a_cluster(cluster, tmp_path):
    _, token = cluster.new_tenant()
    run(BUILD / "e2e/sdk_checks", env={**cluster.env, "BOTHY_TOKEN": token}, cwd=tmp_path)


def test_the_example_runs_with_the_shared_library(cluster):
    result = run(BUILD / "examples/example-python", "print(6 * 7)", "exit(3)", env=cluster.env)
    assert result.stdout == "42\nexit status 0\nexit status 3\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The SDK's prefix, which has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD / "tools/sdk/c", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.parametrize("way", ["pkg-config", "bothy::bothy", "bothy::static"])
def test_the_manuals_examples_build_against_the_installed_library(cluster, installed, tmp_path, way):
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/sdk-c.md").read_text(), re.DOTALL)))
    (tmp_path / "python.c").write_text(
        f"#include <bothy.h>\n#include <err.h>\n#include <stdio.h>\nint main(void) {{\n{blocks['c']}}}\n")
    [libraries] = {path.parent for path in installed.rglob("libbothy.so")}
    is_sanitized = "BOTHY_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    flags = "-Wall -Werror" + " -fsanitize=address,undefined" * is_sanitized
    if way == "pkg-config":
        run("sh", "-c", f"{blocks['sh'].strip()} -std=c99 -pedantic {flags} -o example", cwd=tmp_path,
            env={**cluster.env, "PKG_CONFIG_PATH": libraries / "pkgconfig"})
    else:
        (tmp_path / "CMakeLists.txt").write_text(blocks["cmake"].replace("bothy::bothy", way))
        run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}", f"-DCMAKE_C_FLAGS={flags}", ".", cwd=tmp_path)
        run("ninja", cwd=tmp_path)
    found = {"LD_LIBRARY_PATH": libraries} if way == "pkg-config" else {}
    assert run(tmp_path / "example", env={**cluster.env, **found}).stdout == "42\nexit status 0\n"
    assert ("libbothy" in run("ldd", tmp_path / "example").stdout) == (way != "bothy::static")


def test_an_operator_onboards_suspends_and_deletes_500_tenants_after_a_crash(own_cluster):
    cluster, example = own_cluster.up(), BUILD / "examples/example-tenants"

    def tenants():
        return [tenant for tenant in cluster.cli_json("admin tenant ls")["tenants"] if tenant["externalId"]]

    with subprocess.Popen([example, "100"], env=cluster.env, stdout=subprocess.PIPE) as crashing:
        assert crashing.stdout.readline() == b"onboarded 100 tenants\n"
        crashing.kill()
    cluster.cli("admin", "tenant", "suspend", tenants()[0]["name"])
    result = run(example, env=cluster.env, timeout=300)
    assert result.stdout == "onboarded 500 tenants\nsuspended 500 tenants\ndeleted 500 tenants\n"
    assert tenants() == []
    types = [line.split()[3] for line in cluster.cli("events", "--all-tenants").stdout.splitlines()
             if not line.startswith("default ")]
    assert (types.count("tenant.created"), types.count("tenant.deleted")) == (500, 500)


def test_every_public_method_has_an_sdk_call_and_a_command():
    table = (ROOT / "proto/wire/method.h").read_text().split("#define INTERNAL_METHODS")[0]
    methods = re.findall(r'^ +X\(\w+, +(\w+), +"(\w+)"', table, re.MULTILINE)
    assert len(methods) == sum(path.read_text().count("\n  rpc ") for path in ROOT.glob("proto/bothy/v1/*.proto"))
    calls = {f"bothy_{service}" + re.sub("([A-Z])", r"_\1", rpc).lower() for service, rpc in methods}
    assert calls - set(run("nm", "--dynamic", "--defined-only", BUILD / "lib/libbothy.so").stdout.split()) == set()
    # The CLI's linker drops what no command reaches. `run` and `exec` stream, which does all that Run does.
    assert calls - set(run("nm", BOTHY).stdout.split()) == {"bothy_sandbox_run", "bothy_process_run"}


@pytest.mark.parametrize("library, table", [("libbothy.so", "--dynamic"), ("libbothy.a", "--extern-only")])
def test_a_library_shows_the_headers_functions_and_no_others(library, table):
    declared = set(re.findall(r"\b(bothy_\w+)(?<!_fn)\(", (INCLUDE / "bothy.h").read_text()))
    listing = run("nm", table, "--defined-only", BUILD / "lib" / library).stdout
    assert set(re.findall(r"^\w+ \w (\w+)$", listing, re.MULTILINE)) == declared
