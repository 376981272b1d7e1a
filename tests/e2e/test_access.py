"""Every method in the table, called by all who may not call it, and by one who may.
A new method is covered as it is. A new request field fails here until `naming` or NAMES_NOTHING has it."""

import base64
import contextlib
import json
import random
import types

import bothy
import methods
import pytest
from conftest import temporary_cluster
from edge_tools import JOINABLE, configure
from harness import ROOT, eventually, unique
from methods import METHODS, OPERATORS

SMALL = {"cpuMillicores": 200, "memoryBytes": 64 << 20, "diskBytes": 64 << 20}
# As docs/tenants.md has them.
DEVELOPER = {"SELF", "READ", "PREVIEW", "WRITE", "EXEC", "FILES", "USAGE", "APPROVE"}
SCOPES = {"finance": {"SELF", "USAGE", "BILLING"}, "reviewer": {"SELF", "READ", "PREVIEW", "APPROVE"},
          "developer": DEVELOPER, "admin": DEVELOPER | {"MANAGE", "AUDIT", "BILLING"}}
REACHES = ["TENANT", "PROJECT", "WORKSPACE"]
SECRET_FILE = "/workspace/secret"

# The fields that name nothing of a tenant's, with a value where a valid request needs one.
NAMES_NOTHING = {
    "argv": ["sh", "-c", f"cat {SECRET_FILE}; env; echo more >>{SECRET_FILE}"], "path": SECRET_FILE,
    "destination": "/workspace", "files": [{"path": "secret", "content": base64.b64encode(b"overwritten").decode()}],
    "resources": {**SMALL, "cpuMillicores": 300}, "quota": {"workspaces": 9}, "role": "ROLE_FINANCE", "signal": 9,
    "until_now": True, "from_start": True, "terminal": {"columns": 99}, "spec": {"argv": ["sleep", "3600"]},
    "text": True, "FileServiceListRequest.path": "/workspace", "FileServiceMakeDirectoryRequest.path": "made",
    "FileServiceMoveRequest.destination": "moved", "FileServiceUploadTarRequest.path": "/workspace",
    "FileServiceUploadTarRequest.content": base64.b64encode(bytes(1024)).decode(),
    "output_pattern": ".", "pattern": ".", "domain": "a.example", "ShareServiceCreateRequest.path": "/",
    "ShareServiceCreateRequest.port": None, "RouteServiceDeleteRequest.port": None,
    "bound": {"deny": ["a.example"]}, "value": "another value", "rules": [{"host": "a.example"}],
    "EgressServiceUpdateRequest.change": "EGRESS_CHANGE_REPLACE", "SecretServiceSetRequest.env": None,
    "PlanServiceCreateRequest.source": (ROOT / "billing/plans/idle.yaml").read_text(),
    "plan": "idle", "amount": "1000", "legal_name": "Acme",
    "AccountServiceGrantCreditRequest.name": "welcome", "InvoiceServiceCloseRequest.month": "9000-01",
    "InvoiceServiceSummarizeRequest.month": "2025-10", "reason": "A mistake",
    # No month is closed here. test_invoices.py tries another tenant's invoice.
    "invoice": "INV-000001", "UsageServiceExportRequest.invoice": None,
    "node": "spare", "public_key": "ab" * 32, "url": "https://hooks.example/",
    "reference": "localhost:1/app", "TriggerServiceCreateRequest.source": {"gitUrl": "https://git.example/app.git"},
    "pipeline": "release: {run: serve, port: 80}", "ImageServiceBuildRequest.target": None,
    **dict.fromkeys(["platform", "file", "args", "replicas", "remove_env", "rule", "comment",
                     "ReleaseServiceApproveRequest.digest", "RouteServiceDeleteRequest.release",
                     "EnvironmentServiceSetRequest.route"]),
    "code": f"print(open('{SECRET_FILE}', 'a+').write('more'))", "CodeServiceCreateRequest.name": "made",
    "outcome": "It is done", "tokens": {"input": 1}, "TaskServiceAddNoteRequest.text": "A note",
    "CommentServiceCreateRequest.text": "A comment", "CommentServiceResolveRequest.comment": 1,
    "ReviewServiceCreateRequest.port": None, "ReviewServiceCreateRequest.path": "/",
    "CommentServiceWaitRequest.timeout": "0.001s",
    **dict.fromkeys(["stop_condition", "scope", "ignore", "model_prices", "verify", "model", "summary", "reviewer",
                     "anchor", "reply_to", "author", "TaskServiceCreateRequest.budget",
                     "TaskServiceReviseRequest.budget"]),
    **dict.fromkeys(["time_limit", "context", "width_pixels", "height_pixels", "wait_for"]),
    **dict.fromkeys(["scheduling", "types", "dedicate_to", "ClusterServiceExplainRequest.name"]),
    **dict.fromkeys(["month", "start_date", "end_date", "group_by", "line", "remove_labels", "address", "tax_id",
                     "clear", "stripe_customer_id", "time_zone", "start", "last_month", "alert_percents"]),
    **dict.fromkeys(["env", "cwd", "user", "stdin", "labels", "inputs", "outputs", "methods", "message",
                     "method", "result", "page_size", "TokenServiceCreateRequest.name",
                     "TokenServiceMintRequest.name", "ProcessServiceWaitRequest.port", "shell", "content", "mode",
                     "idle", "retention", "include", "exclude", "max_matches", "paths", "count", "note", "data"]),
}
# Without these a request is about no one thing in particular, or is not valid.
SUBJECTS = {"workspace", "process_id", "port", "token", "service", "snapshot", "volume", "budget", "webhook", "node",
            "build", "release", "digest", "trigger", "task", "review"}
BUILD_SERVICES = ("BlobService", "BuildService", "EnvironmentService", "ImageService", "ReleaseService",
                  "TriggerService")
TASK_SERVICES = ("TaskService", "ReviewService", "CommentService")
# What the rightful request meets, where that is not success.
HINDRANCES = {"VolumeService/Delete": "VOLUME_IN_USE", "SnapshotService/Import": "BAD_ARCHIVE",
              "PortService/Forward": "NOTHING_LISTENS", "ClusterService/Restore": "BAD_ARCHIVE",
              "ReleaseService/Approve": "PERMISSION_DENIED",  # The owner is its author.
              "TriggerService/Create": "PERMISSION_DENIED",  # It would outlast a minted token.
              "BrowserService/Open": "COMMAND_NOT_FOUND", "BrowserService/Screenshot": "COMMAND_NOT_FOUND",
              "CodeService/Delete": "CONTEXT_NOT_FOUND",
              "NodeService/Join": "PERMISSION_DENIED",  # It takes an invitation, and no other token.
              **{f"InvoiceService/{rpc}": "INVOICE_NOT_FOUND" for rpc in ("Get", "Render", "Verify", "Credit")}}
# What a call does on its caller's behalf, and so its token must allow too.
PASSED_ON = {"ShareService/Create": ["preview"], "NodeService/Invite": ["NodeService/Join"],
             "ImageService/Capture": ["SnapshotService/Export"], "ImageService/Build": ["SnapshotService/Export"],
             "BuildService/Create": ["SnapshotService/Export", "ReleaseService/Create"],
             "BuildService/Retry": ["ReleaseService/Create"],
             "TaskService/Rollback": ["SnapshotService/Restore"]}
# These make a token for many methods, which no narrower one can.
TAKE_A_KEY = {"TaskService/Create", "TaskService/CreateToken", "ReviewService/Create",
              "EnvironmentService/Set", "EnvironmentService/Delete"}  # The owner's has a rule, and so takes an admin.
# They grow by themselves, and each shows the victim's workspace.
LOGS = {"UsageService/Export", "AuditService/List", "VisitService/List", "EgressService/ListDecisions",
        "EgressService/Suggest"}


def mount_of(volume):
    return {"path": "/data", "volume": volume, "readOnly": True}


def naming(victim, method, by_id):
    """The fields that name something of a tenant's, each with the victim's."""
    volume = victim.volume_id if by_id else victim.volume
    policy = {"secrets": [victim.secret_name]}
    return {
        "service": victim.service, "snapshot": victim.snapshot, "volume": volume, "names": [victim.workspace],
        "to_snapshot": victim.snapshot, "mount": mount_of(volume), "mounts": [mount_of(volume)],
        "tenant": victim.tenant, "external_id": victim.external_id, "project": victim.project,
        "workspace": victim.workspace_id if by_id else victim.workspace, "process_id": victim.process_id, "port": 8000,
        "principal": victim.principal, "token": victim.token_id if by_id else f"bothy_{victim.token_id}",
        "prefix": victim.token_id, "token_id": victim.token_id, "target": victim.workspace_id,
        "api_key": victim.token_id, "budget": victim.budget, "webhook": victim.webhook,
        "route": victim.route, "egress": policy, "policy": policy, "share": victim.share_id, "cursor": victim.cursor,
        "build": victim.build, "release": victim.release, "environment": victim.environment, "image": victim.image,
        "trigger": victim.trigger, "digest": victim.blob, "blob_digest": victim.blob, "to_project": victim.project,
        "source": {"workspace": victim.workspace_id} if by_id else {"blobDigest": victim.blob},
        "task": victim.task, "review": victim.review, "owner": victim.principal,
        "page_token": victim.page_tokens.get(method.name, ""),
        "name": {"WorkspaceService": victim.workspace, "ProjectService": victim.project, "TenantService": victim.tenant,
                 "PrincipalService": victim.principal, "ServiceService": victim.service,
                 "RouteService": victim.route, "SnapshotService": victim.snapshot,
                 "VolumeService": victim.volume, "SecretService": victim.secret_name,
                 "ImageService": victim.image, "TriggerService": victim.trigger,
                 "EnvironmentService": victim.environment,
                 "BudgetService": victim.budget, "WebhookService": victim.webhook}.get(method.name.split("/")[0]),
    }


def cannot_name(field):
    return (field.type in (field.TYPE_BOOL, field.TYPE_ENUM) or field.name.endswith("_bytes")
            or field.message_type and field.message_type.name in ("Duration", "Timestamp"))


def request_for(method, victim, by_id=True, only=None, leave=()):
    names, request = naming(victim, method, by_id), {}
    for field in method.request.fields:
        if (own := f"{method.request.name}.{field.name}") in NAMES_NOTHING:
            request.update({} if NAMES_NOTHING[own] is None else {field.name: NAMES_NOTHING[own]})
        elif names.get(field.name) is not None:
            if field.name not in leave and (only is None or field.name in only):
                request[field.name] = names[field.name]
        else:
            assert field.name in NAMES_NOTHING or cannot_name(field), f"can {field.full_name} name another's thing?"
            if NAMES_NOTHING.get(field.name) is not None:
                request[field.name] = NAMES_NOTHING[field.name]
    if request.get("cursor"):
        del request["from_start"]
    return request


def subjects(method):
    return SUBJECTS | ({"project", "image", "environment"} if method.name.startswith(BUILD_SERVICES) else set())


def probes(method, victim, leave=()):
    """The requests that an intruder tries: all by id, all by name, and a reading with each filter alone or none."""
    requests = [request_for(method, victim, by_id, leave=leave) for by_id in (True, False)]
    if method.effect == "READS":
        requests += [request_for(method, victim, only=only) for only in [(), *({name} for name in requests[0])]]
    return requests


@pytest.fixture(scope="module")
def cluster():
    """Its own, for the hundreds of tenants that are left in it."""
    with temporary_cluster(nodes=1) as own:
        own.up().down()
        configure(own, "scheduler", **JOINABLE)
        with contextlib.closing(methods.connect(own.up())) as own.connection:
            yield own


def call(cluster, *arguments):
    if arguments[0] in methods.ENDLESS:
        return methods.call(cluster, *arguments)
    return methods.call(cluster, *arguments, connection=cluster.connection)


def mint(cluster, parent, **limits):
    return cluster.api("TokenService/Mint", limits, parent)["secret"]


def add_builds(cluster, victim):
    client, place = cluster.client(token=victim.key), {"project": victim.project}
    victim.image = client.builds.wait(client.images.capture(victim.workspace, unique("i"))).image
    victim.blob = client.blobs.create(bytes(1024)).digest
    client.triggers.create(victim.trigger, "https://git.example/app.git", **place)
    client.environments.set(victim.environment, rule=bothy.ReleaseRule(approvals=1), **place)
    release = client.deploy(bothy.Source(blob_digest=victim.blob), victim.environment,
                            pipeline=NAMES_NOTHING["pipeline"], **place)
    victim.build, victim.release = release.build, release.id


def add_task(cluster, victim):
    """In review, where nothing of it changes with time."""
    client = cluster.client(token=victim.key)
    victim.task = client.tasks.finish(client.tasks.create(victim.workspace, victim.secret)).id
    client.workspace(victim.workspace).save()  # The report's snapshot would otherwise be stored a minute later.
    victim.review = client.reviews.create(victim.task).id
    client.comments.create(victim.secret, task=victim.task)


def make_victim(cluster, with_builds=True, with_task=True):
    """A tenant with one of everything, all in one project and workspace."""
    victim = types.SimpleNamespace(**{thing: unique(thing[0]) for thing in (
        "tenant", "external_id", "project", "workspace", "principal", "secret", "service", "snapshot", "volume",
        "route", "secret_name", "budget", "webhook", "trigger", "environment", "build", "release", "blob",
        "task", "review")},
        page_tokens={}, image="default")
    victim.key = cluster.api("TenantService/Create", {
        "name": victim.tenant, "externalId": victim.external_id, "createKey": True}, cluster.admin_token)["secret"]

    def api(method, **request):
        return cluster.api(method, request, victim.key)

    victim.volume_id = api("VolumeService/Create", name=victim.volume, project=victim.project)["volume"]["id"]
    victim.workspace_id = api("WorkspaceService/Create", name=victim.workspace, project=victim.project, resources=SMALL,
                              env={"SECRET": victim.secret}, mounts=[mount_of(victim.volume)])["workspace"]["id"]
    api("SecretService/Set", name=victim.secret_name, project=victim.project, value=victim.secret, exposed=True)
    api("BudgetService/Set", name=victim.budget, amount="1000", project="unused")
    api("WebhookService/Create", name=victim.webhook, url=NAMES_NOTHING["url"], types=["budget.exhausted"])
    cluster.api("NodeService/Invite", {"node": NAMES_NOTHING["node"]}, cluster.admin_token)
    api("RouteService/Create", workspace=victim.workspace, port=8000)
    url = api("RouteService/Create", workspace=victim.workspace, port=8000, name=victim.route)["route"]["url"]
    victim.share_id = api("ShareService/Create", workspace=victim.workspace, route=victim.route)["share"]["id"]
    with contextlib.closing(methods.connect(cluster)) as visitor:
        visitor.request("GET", "/", headers={"Host": url.removeprefix("https://")})
        assert visitor.getresponse().status == 401
    api("PrincipalService/Create", name=victim.principal, role="ROLE_DEVELOPER")
    victim.token_id = api("TokenService/Create", principal=victim.principal)["token"]["id"]
    api("ServiceService/Create", workspace=victim.workspace, name=victim.service, waitReady=True,
        spec={"shell": "echo $SECRET; exec sleep 3600", "readiness": {"outputPattern": "."}})
    api("SnapshotService/Create", workspace=victim.workspace, name=victim.snapshot)
    api("ProcessService/Run", workspace=victim.workspace, argv=["sh", "-c", f"echo $SECRET >{SECRET_FILE}"])
    api("ProcessService/Run", workspace=victim.workspace, argv=["getent", "ahostsv4", f"{victim.workspace_id}.example"])
    victim.process_id = api("ProcessService/Start", workspace=victim.workspace,
                            argv=["sh", "-c", "echo $SECRET; read line"], terminal={})["processId"]
    if with_builds:
        add_builds(cluster, victim)
    if with_task:
        add_task(cluster, victim)
    victim.cursor = call(cluster, "EventService/Watch", {"fromStart": True, "untilNow": True},
                         victim.key).messages[0].cursor
    return victim


def look_at(cluster, victim):
    """All that the victim can read of its own, but for what grows, and its invoices."""
    readings = {method.name: call(cluster, method.name, request_for(method, victim, only=subjects(method)), victim.key)
                for method in METHODS if method.effect == "READS" and method.scope in SCOPES["admin"]
                and method.name != "CodeService/List"  # It starts Python, which is slow to do for every test.
                and (method.owner != "BILLING" or method.name in ("BudgetService/List", "AccountService/Get"))}
    assert {reading.reason for reading in readings.values()} == {"OK"}
    first = {name: reading.messages[0] for name, reading in readings.items() if reading.messages}
    workspaces = [first["WorkspaceService/Get"].workspace, *first["WorkspaceService/List"].workspaces]
    tasks = [first[name].task for name in ("TaskService/Get", "TaskService/Wait", "CommentService/Wait")]
    for each in *tasks, *first["TaskService/List"].tasks, *first["TaskService/Compare"].groups:
        each.ClearField("spend")  # Its last second is metered later.
    for workspace in workspaces:
        workspace.ClearField("activity")  # Reading files is activity.
    for each in *workspaces, first["VolumeService/Get"].volume, *first["VolumeService/List"].volumes:
        each.ClearField("storage")  # It goes by the clock.
    # The cursor at a stream's end tells of every tenant's events so far.
    return {name: [line for line in reading.text.splitlines() if not line.strip().startswith("cursor:")]
            for name, reading in readings.items()}


def marks_of(victim):
    return {victim.workspace, victim.workspace_id, victim.project, victim.principal, victim.token_id, victim.secret,
            victim.service, victim.snapshot, victim.volume, victim.volume_id, victim.route, victim.share_id,
            victim.secret_name, victim.budget, victim.webhook, victim.build, victim.release, victim.image,
            victim.environment, victim.trigger, victim.task, victim.review}


@pytest.fixture(scope="module")
def victim(cluster):
    """The one that every intruder tries, with tokens of its own that fall short in each way."""
    victim = make_victim(cluster)
    victim.expired = mint(cluster, victim.key, lifetime="0.001s")
    victim.keys = {"admin": victim.key}
    for role in SCOPES.keys() - {"admin"}:
        cluster.api("PrincipalService/Create", {"name": role, "role": f"ROLE_{role.upper()}"}, victim.key)
        victim.keys[role] = cluster.api("TokenService/Create", {"principal": role}, victim.key)["secret"]
    victim.revoked = mint(cluster, victim.key)
    cluster.api("TokenService/Revoke", {"token": victim.revoked}, victim.key)
    victim.minted = mint(cluster, victim.key)
    victim.other_methods = mint(cluster, victim.key, methods=["preview"])
    victim.operators_other_methods = mint(cluster, cluster.admin_token, methods=["preview"])
    cluster.api("WorkspaceService/Create", {"name": "beside", "project": victim.project, "resources": SMALL},
                victim.key)
    cluster.api("ProjectService/Create", {"name": "apart"}, victim.key)
    victim.confined = {"PROJECT": mint(cluster, victim.key, project="apart"),
                       "WORKSPACE": mint(cluster, victim.key, workspace="beside")}
    for method in METHODS:
        if "page_token" in method.request.fields_by_name and method.scope not in OPERATORS:
            request = {**request_for(method, victim, only=subjects(method)), "page_size": 1}
            page = call(cluster, method.name, request, victim.key).messages[0]
            victim.page_tokens[method.name] = page.next_page_token

    # What must not leak is there to be found.
    for name in LOGS:
        eventually(lambda: victim.workspace_id in call(cluster, name, {}, victim.key).text, name)
    victim.at_first = look_at(cluster, victim)
    assert all(mark in str(victim.at_first) for mark in marks_of(victim))
    return victim


@pytest.fixture(scope="module")
def suspended_key(cluster):
    tenant, key = cluster.new_tenant()
    cluster.api("TenantService/Suspend", {"tenant": tenant}, cluster.admin_token)
    return key


@pytest.fixture
def intrude(cluster, victim, method):
    """intrude(token, requests) gives each one's reason. No answer may show anything of the victim's that the request
    did not hold, and by the end of the test nothing of the victim's may have changed."""
    def attempt(token, requests=None, headers=(), knows=()):
        reasons = []
        for request in requests or probes(method, victim):
            answer = call(cluster, method.name, request, token, headers)
            told = json.dumps([request, headers, knows])
            marks = marks_of(victim) | {victim.tenant, victim.external_id}
            assert not [mark for mark in marks if mark in answer.text and mark not in told], (request, answer.text)
            reasons.append(answer.reason)
        return reasons

    yield attempt
    assert look_at(cluster, victim) == victim.at_first


every_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def check_bad_tokens(method, victim, suspended_key, intrude):
    request = [request_for(method, victim)]
    for token, reason in [(None, "UNAUTHENTICATED"), (victim.revoked, "UNAUTHENTICATED"),
                          (victim.expired, "TOKEN_EXPIRED"), (suspended_key, "TENANT_SUSPENDED")]:
        assert intrude(token, request) == [reason]


def check_lesser_tokens(method, victim, intrude):
    lacking = [key for role, key in victim.keys.items() if method.scope not in SCOPES[role]]
    if method.scope == "MANAGE":
        lacking.append(victim.minted)
    if method.scope != "SELF":
        lacking += [victim.other_methods, victim.operators_other_methods]
    for token in lacking:
        assert intrude(token, [request_for(method, victim)]) == ["PERMISSION_DENIED"]


def check_confined_tokens(method, victim, intrude):
    for reach, token in victim.confined.items():
        knows = [victim.tenant, victim.project * (reach == "WORKSPACE")]
        reasons = set(intrude(token, knows=knows))
        if REACHES.index(reach) > REACHES.index(method.reach):
            assert reasons == {"PERMISSION_DENIED"}
        elif method.owner == "WORKSPACE_NODE":
            assert reasons - {"INVALID_ARGUMENT"} == {"WORKSPACE_NOT_FOUND"}
        elif method.effect == "CHANGES" and method.name != "BlobService/Create":  # That names nothing.
            assert all(reason.endswith("NOT_FOUND") or reason == "PERMISSION_DENIED" for reason in reasons), reasons


def check_other_tenants(cluster, method, victim, intrude):
    # New ones each time: a Create makes them a thing of their own under the victim's name.
    key, other_key = cluster.new_tenant()[1], cluster.new_tenant()[1]
    requests = probes(method, victim, leave=["tenant"])
    # The victim's things are as things that nobody has.
    nobody = types.SimpleNamespace(**{
        thing: "".join(random.sample(value, len(value))).replace("-", "x")
        if isinstance(value, str) and thing not in ("cursor", "process_id") else value
        for thing, value in vars(victim).items()})
    reasons = intrude(key, requests)
    assert reasons == intrude(other_key, probes(method, nobody, leave=["tenant"]))
    if method.scope in OPERATORS:
        assert set(reasons + intrude(key)) == {"PERMISSION_DENIED"}
    elif "tenant" in method.request.fields_by_name:
        assert intrude(key, [request_for(method, victim)]) == ["TENANT_NOT_FOUND"]
    # A budget covers whatever of the caller's has that name, now or later.
    if method.effect == "CHANGES" and (SUBJECTS - {"node"}) & requests[0].keys() and method.name != "BudgetService/Set":
        assert all(reason.endswith("NOT_FOUND") for reason in reasons), reasons
    assert intrude(key, requests[:1], {"Bothy-Tenant": victim.tenant}) == ["TENANT_NOT_FOUND"]


@every_method
def test_nobody_else_can_call_it_on_a_tenants_things(cluster, method, victim, suspended_key, intrude):
    check_bad_tokens(method, victim, suspended_key, intrude)
    check_lesser_tokens(method, victim, intrude)
    check_confined_tokens(method, victim, intrude)
    check_other_tenants(cluster, method, victim, intrude)


def least_token(cluster, method, owner):
    """The narrowest that the table says will do."""
    if method.scope in ("MANAGE", "SELF") or method.name in TAKE_A_KEY:
        return owner.key
    place = {"PROJECT": {"project": owner.project}, "WORKSPACE": {"workspace": owner.workspace}}.get(method.reach, {})
    parent = cluster.admin_token if method.scope in OPERATORS else owner.key
    return mint(cluster, parent, methods=[method.name, *PASSED_ON.get(method.name, [])], **place)


@every_method
def test_the_same_request_passes_with_a_rightful_token(cluster, method):
    owner = make_victim(cluster, method.name.startswith(BUILD_SERVICES), method.name.startswith(TASK_SERVICES))
    answer = call(cluster, method.name, request_for(method, owner), least_token(cluster, method, owner))
    # Some ask to make what is there in another form, or to delete what is in use.
    assert answer.reason in ("OK", "ALREADY_EXISTS", "FAILED_PRECONDITION", HINDRANCES.get(method.name)), answer.text
    call(cluster, "TenantService/Delete", {"tenant": owner.tenant}, cluster.admin_token)


@pytest.mark.parametrize("method", [method for method in METHODS if method.effect == "READS"], ids=lambda m: m.name)
def test_each_role_and_the_operator_read_what_they_may(cluster, method, victim):
    request = request_for(method, victim, only=subjects(method))

    def reason(token, fields=(), **headers):
        found = call(cluster, method.name, {**request, **dict(fields)}, token, headers).reason
        return "OK" if found == HINDRANCES.get(method.name) else found

    assert {role for role, key in victim.keys.items() if reason(key) == "OK"} == {
        role for role in SCOPES if method.scope in SCOPES[role]}
    operator, header = cluster.admin_token, "Bothy-Tenant"
    assert reason(operator, **{header: victim.tenant}) == "OK"
    # Billing keeps the records of deleted tenants, which the edge does not know.
    assert reason(operator, **{header: "no/body" if method.owner == "BILLING" else "nobody"}) == "TENANT_NOT_FOUND"
    if "tenant" in method.request.fields_by_name:
        assert reason(operator, {"tenant": victim.tenant}) == "OK"
        assert reason(operator, {"tenant": victim.tenant}, **{header: "default"}) == "INVALID_ARGUMENT"
    if method.realm == "ONE":
        assert header in call(cluster, method.name, request, operator).error["message"]
