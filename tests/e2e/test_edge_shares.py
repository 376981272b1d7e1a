"""How much of an edge one tenant may use, and how it is told."""

import base64
import contextlib

import grpc
from edge_tools import MIB, bearer, fetch, reconfigure_edge, running_curl, start_app
from harness import eventually
from methods import Call, call


def limited_tenant(cluster, per_second):
    name, key = cluster.new_tenant()
    cluster.api("TenantService/Update", {"tenant": name, "quota": {"requestsPerSecond": per_second}},
                cluster.admin_token)
    return name, key


def first_refusal(attempt, is_refused):
    return eventually(lambda: is_refused(answer := attempt()) and answer, "a refusal")


def test_calls_past_the_rate_are_told_when_to_retry_in_every_protocol(cluster):
    tenant, key = limited_tenant(cluster, 1)
    unary = first_refusal(lambda: call(cluster, "TokenService/Identify", {}, key), lambda answer: answer.error)
    assert (unary.response.status, unary.reason, unary.response.headers["Retry-After"]) == (429, "RATE_LIMITED", "1")
    assert 0 < unary.error["retryAfterMs"] <= 1000 and "is 1 a second" in unary.error["message"]

    stream = first_refusal(lambda: call(cluster, "EventService/Watch", {"untilNow": True}, key),
                           lambda answer: answer.error)
    assert stream.trailers == {"bothy-reason": ["RATE_LIMITED"], "retry-after": ["1"]} and stream.error["retryAfterMs"]

    with open(cluster.ca, "rb") as ca:
        credentials = grpc.ssl_channel_credentials(ca.read())
    with grpc.secure_channel(f"localhost:{cluster.port}", credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        identify = channel.unary_unary("/bothy.v1.TokenService/Identify")
        failed = first_refusal(lambda: identify.future(b"", metadata=[("authorization", f"Bearer {key}")]),
                               lambda answer: answer.exception())
        assert failed.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert dict(failed.trailing_metadata())["retry-after"] == "1"
    raw = first_refusal(lambda: fetch(cluster, f"{cluster.url}/bothy.v1.TokenService/Identify", *bearer(key), "-H",
                                      "Content-Type: application/grpc", body=bytes(5)),
                        lambda answer: "retry-after" in answer.fields)
    assert 0 < int(raw.fields["grpc-retry-pushback-ms"][0]) <= 1000

    for _ in range(3):
        assert call(cluster, "TokenService/Identify", {}, cluster.token).reason == "OK"
        assert call(cluster, "TenantService/Get", {"tenant": tenant}, cluster.admin_token).reason == "OK"
    eventually(lambda: call(cluster, "TokenService/Identify", {}, key).reason == "OK", "room again")


def test_visitors_past_the_rate_are_refused_and_the_api_stays_open(cluster):
    tenant, key = cluster.new_tenant()
    cluster.api("WorkspaceService/Create", {"name": "web"}, key)
    url = cluster.api("RouteService/Create", {"workspace": "web", "port": 80, "public": True}, key)["route"]["url"]
    cluster.api("TenantService/Update", {"tenant": tenant, "quota": {"requestsPerSecond": 1}}, cluster.admin_token)
    refused = first_refusal(lambda: fetch(cluster, url), lambda answer: answer.status != 502)
    assert refused.refusal() == (429, "RATE_LIMITED") and refused.fields["retry-after"] == ["1"]
    cluster.api("WorkspaceService/Delete", {"workspace": "web"}, key)


def test_a_tenant_with_too_much_open_is_refused_and_another_is_not(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "web")
    url, (_, other_key) = start_app(cluster, "web"), cluster.new_tenant()
    reconfigure_edge(cluster, tenant_calls_max=2, tenant_route_requests_max=1)
    with (Call(cluster, "EventService/Watch", {}, cluster.token) as watching,
          Call(cluster, "WorkspaceService/List", None, cluster.token),
          running_curl(cluster, f"{url}/two-lines") as page):
        assert watching.receive() and page.stdout.readline() == b"first\n"
        third = cluster.refusal("WorkspaceService/List")
        assert (third.status, third.headers["Retry-After"]) == (429, "1") and "has 2 API calls open" in third.message
        second = fetch(cluster, url)
        assert second.refusal() == (429, "RESOURCE_EXHAUSTED") and second.fields["retry-after"] == ["1"]
        assert call(cluster, "WorkspaceService/List", {}, other_key).reason == "OK"
    eventually(lambda: call(cluster, "WorkspaceService/List", {}, cluster.token).reason == "OK", "room for a call")
    eventually(lambda: fetch(cluster, url).status == 200, "room for a request")


def test_a_tenants_large_messages_fill_only_its_own_share(own_cluster):
    cluster = own_cluster.up()
    _, other_key = cluster.new_tenant()
    reconfigure_edge(cluster, buffer_size="192M")
    held_bytes = 8 * MIB - 1024
    large = {"workspace": "absent", "argv": ["true"], "stdin": base64.b64encode(bytes(MIB)).decode()}

    def unfinished_request():
        holder = Call(cluster, "ProcessService/Run", None, cluster.token, {"Content-Length": held_bytes + 1})
        holder.connection.send(bytes(held_bytes))
        return holder

    def unread_answer():
        request = {"argv": ["truncate", f"--size={held_bytes}", "big"], "outputs": ["big"]}
        holder = Call(cluster, "SandboxService/Run", request, cluster.token)
        assert holder.response.status == 200
        return holder

    def send_large(token=cluster.token):
        return call(cluster, "ProcessService/Run", large, token)

    with contextlib.ExitStack() as holders:
        for hold in [unfinished_request, unread_answer] * 3:
            last = holders.enter_context(hold())
        refused = first_refusal(send_large, lambda answer: answer.reason != "WORKSPACE_NOT_FOUND")
        assert "the tenant's calls would hold over 48 MiB" in refused.text and refused.error["retryAfterMs"]
        assert send_large(other_key).reason == "WORKSPACE_NOT_FOUND"
        assert call(cluster, "WorkspaceService/List", {}, cluster.token).reason == "OK"
        assert sum(len(part.content) for part in last.finish().messages[0].outputs) == held_bytes
        assert send_large().reason == "WORKSPACE_NOT_FOUND"
