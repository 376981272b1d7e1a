"""The CLI and the SDK beneath it, against a server that breaks off, lies or is not the one that was meant."""

import json
import time

import grpc
import pytest
from harness import BUILD, free_port, run
from mock_api import MockApi, Schema

DIRECTORY, SYMLINK = 2, 3


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    return Schema(tmp_path_factory.mktemp("schema"))


@pytest.fixture
def api(tmp_path):
    with MockApi(tmp_path) as mock:
        yield mock


def sandbox_events(schema, *events):
    return [schema.sandbox.SandboxServiceExecResponse(**event) for event in ({"started": {"pid": 2}}, *events)]


def test_a_stream_that_ends_early_is_no_exit(api, schema):
    api.on("SandboxService/Exec", sandbox_events(schema, {"stdout": b"half"}))
    result = api.cli("run", "--", "true")
    assert (result.returncode, result.stdout) == (125, "half")
    assert "outcome is unknown" in result.stderr


def test_a_server_that_goes_away_is_no_exit(api, schema):
    def answer(request, context):
        yield from sandbox_events(schema)
        api.server.stop(0)

    api.on("SandboxService/Exec", answer)
    result = api.cli("run", "--json", "--", "true")
    assert (result.returncode, result.stdout) == (125, "")
    assert json.loads(result.stderr)["code"] in ("unavailable", "canceled")


def test_an_exit_code_of_256_is_no_success(api, schema):
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {"exit_code": 256}}))
    assert api.cli("run", "--", "true").returncode == 255


@pytest.mark.parametrize("files", [
    [{"path": "other"}],
    [{"path": "{victim}/planted"}],
    [{"path": "out", "type": DIRECTORY}, {"path": "out/../victim/planted"}],
    [{"path": "out", "type": SYMLINK, "link_target": "{victim}"}, {"path": "out/planted"}],
    [{"path": "out", "type": DIRECTORY}, {"path": "out/link", "type": SYMLINK, "link_target": "{victim}"},
     {"path": "out/link/planted"}],
    [{"path": "out", "content": b"half", "more": True}],
])
@pytest.mark.parametrize("command", ["run", "cp"])
def test_nothing_is_written_but_what_was_asked_for(api, schema, tmp_path, files, command):
    here = tmp_path / "here"
    victim = here / "victim"
    victim.mkdir(parents=True)
    files = [{key: value.format(victim=victim) if isinstance(value, str) else value for key, value in file.items()}
             for file in files]
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}, *({"output": file} for file in files)))
    api.on("FileService/Download", [schema.file.FileServiceDownloadResponse(files=files)])
    result = api.cli(*{"run": ["run", "--output", "out:out", "--", "true"], "cp": ["cp", "dev:out", "."]}[command],
                     cwd=here)
    assert result.returncode == 125, result.stderr
    assert list(victim.iterdir()) == []
    assert [path for path in here.iterdir() if path.is_symlink() or not path.is_dir()] == []


def test_a_file_that_comes_back_as_a_tree_does_not_spill_into_the_directory(api, schema, tmp_path):
    files = [{"path": "a", "type": DIRECTORY}, {"path": "a/.profile"}, {"path": "b"}]
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}, *({"output": file} for file in files)))
    (here := tmp_path / "here").mkdir()
    assert api.cli("run", "--output", "a:.", "--output", "b:.", "true", cwd=here).returncode == 0
    assert sorted(str(path.relative_to(here)) for path in here.rglob("*")) == ["a", "a/.profile", "b"]


def test_an_output_that_never_came_is_missing_whatever_the_sandbox_says(api, schema, tmp_path):
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}))
    result = api.cli("run", "--output", "out", "--", "true", cwd=tmp_path)
    assert result.returncode == 125 and "no output out" in result.stderr


def test_the_servers_text_cannot_steer_a_terminal(api, schema):
    nasty = "a\x1b[2J\x9bb\nc"
    api.on("WorkspaceService/List", [schema.workspace.WorkspaceServiceListResponse(workspaces=[{"name": nasty}])])
    api.on("WorkspaceService/Get", lambda request, context: context.abort(grpc.StatusCode.NOT_FOUND, nasty))
    api.on("SandboxService/Exec",
           sandbox_events(schema, {"exited": {"exit_code": 1, "interruption": {"reason": "X", "message": nasty}}}))
    for argv in (["ls"], ["ls", "--json"], ["get", "dev"], ["run", "true"]):
        result = api.cli(*argv)
        text = result.stdout + result.stderr
        assert "[2J" in text and not any(part in text for part in ("\x1b", "\x9b", "b\nc")), argv


def test_a_list_holds_every_page(api, schema):
    def answer(request, context):
        page = int(schema.workspace.WorkspaceServiceListRequest.FromString(request).page_token or 0)
        yield schema.workspace.WorkspaceServiceListResponse(workspaces=[{"name": f"w{page}"}] * (page != 1),
                                                            next_page_token=str(page + 1) if page < 3 else "")

    api.on("WorkspaceService/List", answer)
    listed = json.loads(api.cli("ls", "--json").stdout)
    assert [workspace["name"] for workspace in listed["workspaces"]] == ["w0", "w2", "w3"]
    assert listed["nextPageToken"] == ""


def test_edges_that_did_not_confirm_are_named(api, schema):
    api.env["BOTHY_ADMIN_TOKEN"] = "a"
    for argv, method, response in [
        ("token revoke t", "TokenService/Revoke", schema.access.TokenServiceRevokeResponse),
        ("principal rm p", "PrincipalService/Delete", schema.access.PrincipalServiceDeleteResponse),
        ("principal update p --role admin", "PrincipalService/Update", schema.access.PrincipalServiceUpdateResponse),
        ("admin tenant suspend t", "TenantService/Suspend", schema.tenant.TenantServiceSuspendResponse),
        ("admin tenant rm t --yes", "TenantService/Delete", schema.tenant.TenantServiceDeleteResponse),
    ]:
        api.on(method, [response(unconfirmed_edges=["e2", "e5"])])
        result = api.cli(*argv.split())
        assert result.returncode == 0 and "did not confirm" in result.stderr and "e2, e5" in result.stderr
        api.on(method, [response()])
        assert api.cli(*argv.split()).stderr == ""


def test_events_go_on_from_their_cursor_until_a_refusal(api, schema):
    cursors = []

    def answer(request, context):
        cursors.append(schema.event.EventServiceWatchRequest.FromString(request).cursor)
        yield schema.event.EventServiceWatchResponse(cursor=cursors[-1] or "0")
        yield schema.event.EventServiceWatchResponse(cursor=f"{len(cursors)}", event={"id": f"{len(cursors)}"})
        if len(cursors) == 1:
            yield schema.event.EventServiceWatchResponse(cursor="filtered")
            context.abort(grpc.StatusCode.UNAVAILABLE, "away")
        if len(cursors) == 3:
            context.abort(grpc.StatusCode.OUT_OF_RANGE, "expired")

    api.on("EventService/Watch", answer)
    result = api.cli("events", "--follow", "--json")
    assert cursors == ["", "filtered", "2"]
    assert [json.loads(line)["event"]["id"] for line in result.stdout.splitlines()] == ["1", "2", "3"]
    assert (result.returncode, json.loads(result.stderr)["message"]) == (125, "expired")


def test_the_audit_log_is_read_past_an_empty_page(api, schema):
    def answer(request, context):
        page = int(schema.audit.AuditServiceListRequest.FromString(request).page_token or 0)
        yield schema.audit.AuditServiceListResponse(items=[{"id": f"{page}"}] * (page % 2),
                                                    next_page_token=str(page + 1) if page < 4 else "")

    api.on("AuditService/List", answer)
    assert [json.loads(line)["id"] for line in api.cli("audit", "--json").stdout.splitlines()] == ["1", "3"]
    assert [line.startswith("TIME") for line in api.cli("audit").stdout.splitlines()] == [True, False, False]


@pytest.mark.parametrize("argv, variables, sent", [
    ("ls", {}, ("t", None)),
    ("--tenant acme ls", {}, ("a", "acme")),
    ("ls", {"BOTHY_TENANT": "acme"}, ("a", "acme")),
    ("ls --tenant other", {"BOTHY_TENANT": "acme"}, ("a", "other")),
    ("ls --all-tenants", {"BOTHY_TENANT": "acme"}, ("a", None)),
    ("admin principal ls", {"BOTHY_TENANT": "acme"}, ("a", None)),
    ("ls --tenant acme", {"BOTHY_ADMIN_TOKEN": ""}, ("t", "acme")),
    ("ls --all-tenants", {"BOTHY_ADMIN_TOKEN": ""}, None),
])
def test_the_operators_key_is_sent_only_when_asked_for(api, schema, argv, variables, sent):
    seen = []

    def answer(request, context):
        metadata = dict(context.invocation_metadata())
        seen.append((metadata["authorization"].removeprefix("Bearer "), metadata.get("bothy-tenant")))
        yield schema.workspace.WorkspaceServiceListResponse()

    api.on("WorkspaceService/List", answer)
    api.on("PrincipalService/List", answer)
    api.env.update({"BOTHY_ADMIN_TOKEN": "a", **variables})
    assert (api.cli(*argv.split()).returncode, seen) == ((0, [sent]) if sent else (125, []))


def test_the_profiles_token_goes_only_to_its_own_cluster(api, schema, tmp_path):
    seen = []

    def answer(request, context):
        seen.append(dict(context.invocation_metadata())["authorization"])
        yield schema.workspace.WorkspaceServiceListResponse()

    api.on("WorkspaceService/List", answer)
    del api.env["BOTHY_TOKEN"]
    (tmp_path / "bothy").mkdir()
    for url, status in ((f"https://localhost:{free_port()}", 125), (api.url, 0)):
        (tmp_path / "bothy/profile.json").write_text(json.dumps({"version": 1, "url": url, "token": url[-5:]}))
        assert api.cli("ls").returncode == status
    assert seen == [f"Bearer {api.url[-5:]}"]


@pytest.mark.parametrize("options, connections", [((), 1), ([("grpc.max_connection_age_ms", 100)], 2)])
def test_a_connection_is_kept_until_the_server_retires_it(schema, tmp_path, options, connections):
    peers = set()

    def answer(request, context):
        peers.add(context.peer())
        time.sleep(0.5)
        yield schema.sandbox.SandboxServiceRunResponse()

    with MockApi(tmp_path, options) as api:
        api.on("SandboxService/Run", answer)
        assert run(BUILD / "examples/example-python", "1", "2", env=api.env).stdout == "exit status 0\n" * 2
    assert len(peers) == connections
