"""Tenants, and who may do what. To act for a tenant as the operator, use `Client.for_tenant`."""

import builtins
from collections.abc import Sequence

from .. import _methods as methods
from .._methods import TOKEN_MINT
from .._retry import Repeat
from .._wire import Seconds, duration, pack, unpack, word
from ..types import (NewTenant, NewToken, Principal, PrincipalKind, Quota, Revocation, Role, RoleChange, Suspension,
                     Tenant, Token)
from ..v1 import access_pb2 as pb, tenant_pb2
from ._runtime import Iter
from ._session import Session


class Principals:
    """Named people and agents, each with a role."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str, role: Role | str, *, kind: PrincipalKind | str | None = None) -> Principal:
        request = pb.PrincipalServiceCreateRequest(name=name, role=word(Role, role), kind=word(PrincipalKind, kind))
        return unpack((await self._session.call(methods.PRINCIPAL_CREATE, request)).principal, Principal)

    async def update(self, name: str, *, role: Role | str) -> RoleChange:
        request = pb.PrincipalServiceUpdateRequest(name=name, role=word(Role, role))
        return unpack(await self._session.call(methods.PRINCIPAL_UPDATE, request), RoleChange)

    async def delete(self, name: str) -> builtins.list[str]:
        """Revokes its tokens too. Returns the edges that have not confirmed that yet."""
        answer = await self._session.call(methods.PRINCIPAL_DELETE, pb.PrincipalServiceDeleteRequest(name=name))
        return list(answer.unconfirmed_edges)

    def list(self, *, page_size: int = 0) -> Iter[Principal]:
        request = pb.PrincipalServiceListRequest(page_size=page_size)
        return self._session.pages(methods.PRINCIPAL_LIST, request, "principals", Principal)


class Tokens:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str = "", *, principal: str = "", lifetime: Seconds | None = None,
                     operator_key: bool = False, idempotency_key: str | None = None) -> NewToken:
        """An API key. Its secret cannot be read again."""
        request = pb.TokenServiceCreateRequest(name=name, principal=principal, lifetime=duration(lifetime),
                                               operator_key=operator_key)
        return unpack(await self._session.call(methods.TOKEN_CREATE, request, key=idempotency_key,
                                               repeat=Repeat.WHILE_KEY_HOLDS), NewToken)

    async def mint(self, name: str = "", *, lifetime: Seconds | None = None, methods: Sequence[str] | None = None,
                   project: str | None = None, workspace: str | None = None, lasting: bool = False) -> NewToken:
        """A short-lived token that can do no more than this one. `methods` are such as "FileService/*".
        A `lasting` one has no lifetime, and goes with its workspace."""
        if any(limit is not None and not limit for limit in (methods, project, workspace)):
            raise ValueError("a limit of the token is empty, which would be no limit; fill it in, or leave it None")
        request = pb.TokenServiceMintRequest(name=name, lifetime=duration(lifetime), project=project,
                                             methods=[methods] if isinstance(methods, str) else methods,
                                             workspace=workspace, lasting=lasting)
        return unpack(await self._session.call(TOKEN_MINT, request), NewToken)

    async def identify(self) -> Token:
        """The token that this client sends."""
        return unpack((await self._session.call(methods.TOKEN_IDENTIFY, pb.TokenServiceIdentifyRequest())).token, Token)

    def list(self, *, principal: str = "", prefix: str = "", page_size: int = 0) -> Iter[Token]:
        request = pb.TokenServiceListRequest(principal=principal, prefix=prefix, page_size=page_size)
        return self._session.pages(methods.TOKEN_LIST, request, "tokens", Token)

    async def revoke(self, token: str) -> Revocation:
        """By its id, prefix or secret. Those minted from it end too."""
        request = pb.TokenServiceRevokeRequest(token=token)
        return unpack(await self._session.call(methods.TOKEN_REVOKE, request), Revocation)


class Tenants:
    """Customers. All but `get` of one's own take the operator's key."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str = "", *, external_id: str = "", quota: Quota | None = None,
                     create_key: bool = False) -> NewTenant:
        """Repeated, it gives the same answer, key included."""
        request = tenant_pb2.TenantServiceCreateRequest(name=name, external_id=external_id, create_key=create_key,
                                                        quota=pack(quota, tenant_pb2.Quota))
        return unpack(await self._session.call(methods.TENANT_CREATE, request), NewTenant)

    async def get(self, tenant: str = "") -> Tenant:
        """By default this client's own."""
        request = tenant_pb2.TenantServiceGetRequest(tenant=tenant)
        return unpack((await self._session.call(methods.TENANT_GET, request)).tenant, Tenant)

    async def update(self, tenant: str, *, quota: Quota) -> Tenant:
        """Replaces the whole quota."""
        request = tenant_pb2.TenantServiceUpdateRequest(tenant=tenant, quota=pack(quota, tenant_pb2.Quota))
        return unpack((await self._session.call(methods.TENANT_UPDATE, request)).tenant, Tenant)

    async def suspend(self, tenant: str, message: str = "", *, over_budget: bool = False) -> Suspension:
        """Refuses its tokens and routes, and stops its workspaces. Nothing is deleted. With `over_budget`, that is the
        reason that its callers and visitors are given."""
        request = tenant_pb2.TenantServiceSuspendRequest(tenant=tenant, message=message, over_budget=over_budget)
        return unpack(await self._session.call(methods.TENANT_SUSPEND, request), Suspension)

    async def resume(self, tenant: str) -> Tenant:
        request = tenant_pb2.TenantServiceResumeRequest(tenant=tenant)
        return unpack((await self._session.call(methods.TENANT_RESUME, request)).tenant, Tenant)

    async def delete(self, tenant: str) -> builtins.list[str]:
        """With all that it has. Returns the edges that have not confirmed that yet."""
        answer = await self._session.call(methods.TENANT_DELETE, tenant_pb2.TenantServiceDeleteRequest(tenant=tenant))
        return list(answer.unconfirmed_edges)

    def list(self, *, external_id: str = "", page_size: int = 0) -> Iter[Tenant]:
        request = tenant_pb2.TenantServiceListRequest(external_id=external_id, page_size=page_size)
        return self._session.pages(methods.TENANT_LIST, request, "tenants", Tenant)
