"""The services that any gRPC server is expected to have, as grpcurl uses them."""

import json
import re
import shutil

import pytest
from harness import ROOT, run


@pytest.fixture
def grpcurl(cluster):
    program = shutil.which("grpcurl") or shutil.which(ROOT / "tests/grpcurl/bin/grpcurl")
    if not program:
        pytest.skip("Debian has no grpcurl; install it, or install micromamba and run `tests/run setup`")

    def call(*words, token=None, data="{}", check=True):
        signed = ["-H", f"authorization: Bearer {token}"] if token else []
        return run(program, "-cacert", cluster.ca, *signed, "-d", data, f"localhost:{cluster.port}", *words,
                   check=check)
    return call


def test_it_lists_and_describes_every_public_service_and_no_other(grpcurl):
    schema = "".join(file.read_text() for file in (ROOT / "proto/bothy/v1").glob("*.proto"))
    listed = grpcurl("list").stdout.split()
    assert {name for name in listed if not name.startswith("grpc.")} == {
        f"bothy.v1.{name}" for name in re.findall(r"^service (\w+)", schema, re.MULTILINE)}
    assert "grpc.health.v1.Health" in listed
    assert grpcurl("describe").stdout.count("  rpc ") >= schema.count("  rpc ")
    assert "google.protobuf.Duration lifetime" in grpcurl("describe", "bothy.v1.ShareServiceCreateRequest").stdout
    assert grpcurl("describe", "bothy.internal.v1.Placement", check=False).returncode != 0


def test_it_calls_the_api(cluster, grpcurl):
    request = json.dumps({"argv": ["echo", "hi"], "timeout": "30s"})
    answer = grpcurl("bothy.v1.SandboxService/Run", token=cluster.token, data=request)
    assert json.loads(answer.stdout)["stdout"] == "aGkK"
    assert "Unauthenticated" in grpcurl("bothy.v1.SandboxService/Run", data=request, check=False).stderr


def test_it_checks_health(grpcurl):
    for service in ("", "bothy.v1.WorkspaceService"):
        answer = grpcurl("grpc.health.v1.Health/Check", data=json.dumps({"service": service}))
        assert json.loads(answer.stdout) == {"status": "SERVING"}
    assert "NotFound" in grpcurl("grpc.health.v1.Health/Check", data='{"service": "x"}', check=False).stderr
