"""What workspaces may reach, what they have tried to, and the secrets that go with their requests."""

import builtins
from collections.abc import Sequence
from datetime import datetime

from .. import _methods as methods
from .._wire import pack, pack_all, timestamp, unpack
from ..types import (BoundChange, EgressBound, EgressDecision, EgressPolicy, EgressSuggestion, Secret, SecretChange,
                     SecretRule)
from ..v1 import egress_pb2 as pb, secret_pb2, types_pb2
from ._runtime import Iter
from ._session import Session


class Policy:
    """What the workspace may reach. Each change returns the whole policy, and applies to open connections too."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def get(self) -> EgressPolicy:
        answer = await self._session.call(methods.EGRESS_GET, pb.EgressServiceGetRequest(workspace=self._workspace))
        return unpack(answer.policy, EgressPolicy)

    async def allow(self, *rules: str) -> EgressPolicy:
        """Each is a host, "*.domain", a range, or a preset such as "pypi", with or without ":PORT"."""
        return await self.add(EgressPolicy(allow=list(rules)))

    async def deny(self, *rules: str) -> EgressPolicy:
        return await self.add(EgressPolicy(deny=list(rules)))

    async def add(self, policy: EgressPolicy) -> EgressPolicy:
        return await self._update(policy, pb.EGRESS_CHANGE_ADD)

    async def remove(self, policy: EgressPolicy) -> EgressPolicy:
        """A limit that is not 0 goes back to its default."""
        return await self._update(policy, pb.EGRESS_CHANGE_REMOVE)

    async def replace(self, policy: EgressPolicy) -> EgressPolicy:
        return await self._update(policy, pb.EGRESS_CHANGE_REPLACE)

    async def _update(self, policy: EgressPolicy, change: pb.EgressChange) -> EgressPolicy:
        request = pb.EgressServiceUpdateRequest(workspace=self._workspace, change=change,
                                                policy=pack(policy, types_pb2.EgressPolicy))
        return unpack((await self._session.call(methods.EGRESS_UPDATE, request)).policy, EgressPolicy)


class Egress:
    """The egress log, and the bounds on what policies can allow. `Workspace.egress` is one workspace's policy."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def log(self, *, workspace: str = "", project: str = "", start_time: datetime | None = None,
            end_time: datetime | None = None, only_denied: bool = False, newest_first: bool = False,
            page_size: int = 0) -> Iter[EgressDecision]:
        return self._session.pages(methods.EGRESS_LIST_DECISIONS, pb.EgressServiceListDecisionsRequest(
            workspace=workspace, project=project, start_time=timestamp(start_time), end_time=timestamp(end_time),
            only_denied=only_denied, newest_first=newest_first, page_size=page_size), "decisions", EgressDecision)

    async def suggest(self, *, workspace: str = "", project: str = "", start_time: datetime | None = None,
                      end_time: datetime | None = None, only_denied: bool = False) -> EgressSuggestion:
        """The rules that would allow what was reached, or was refused only for want of one."""
        request = pb.EgressServiceSuggestRequest(workspace=workspace, project=project, only_denied=only_denied,
                                                 start_time=timestamp(start_time), end_time=timestamp(end_time))
        return unpack(await self._session.call(methods.EGRESS_SUGGEST, request), EgressSuggestion)

    async def bounds(self, *, project: str = "") -> list[EgressBound]:
        """From the top down."""
        answer = await self._session.call(methods.EGRESS_GET_BOUNDS, pb.EgressServiceGetBoundsRequest(project=project))
        return [unpack(bound, EgressBound) for bound in answer.bounds]

    async def set_bound(self, bound: EgressBound | None, *, project: str = "") -> BoundChange:
        """Of the tenant, or of a project. With an empty `allow` nothing passes. None is the default."""
        request = pb.EgressServiceSetBoundRequest(project=project, bound=pack(bound, pb.EgressBound))
        return unpack(await self._session.call(methods.EGRESS_SET_BOUND, request), BoundChange)

    async def set_operator_bound(self, tenant: str, bound: EgressBound | None) -> BoundChange:
        """It takes the operator's key."""
        request = pb.EgressServiceSetOperatorBoundRequest(tenant=tenant, bound=pack(bound, pb.EgressBound))
        return unpack(await self._session.call(methods.EGRESS_SET_OPERATOR_BOUND, request), BoundChange)


class Secrets:
    """Values that workspaces use by naming them in an EgressPolicy. No call reads one back."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def set(self, name: str, value: str, *, rules: Sequence[SecretRule] = (), exposed: bool = False,
                  env: str = "", project: str = "") -> SecretChange:
        """Makes it, or replaces all of it. Give `rules`, or else `exposed` to let workspaces read it."""
        request = secret_pb2.SecretServiceSetRequest(name=name, value=value, exposed=exposed, env=env, project=project,
                                                     rules=pack_all(rules, secret_pb2.SecretRule))
        return unpack(await self._session.call(methods.SECRET_SET, request), SecretChange)

    async def rotate(self, name: str, value: str, *, project: str = "") -> SecretChange:
        request = secret_pb2.SecretServiceRotateRequest(name=name, value=value, project=project)
        return unpack(await self._session.call(methods.SECRET_ROTATE, request), SecretChange)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Secret]:
        request = secret_pb2.SecretServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.SECRET_LIST, request, "secrets", Secret)

    async def delete(self, name: str, *, project: str = "") -> builtins.list[str]:
        """Returns the nodes that did not confirm it."""
        request = secret_pb2.SecretServiceDeleteRequest(name=name, project=project)
        return [*(await self._session.call(methods.SECRET_DELETE, request)).unconfirmed_nodes]
