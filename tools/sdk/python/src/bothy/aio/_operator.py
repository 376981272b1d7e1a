"""Nodes, and the cluster as a whole. All of it takes the operator's key."""

from collections.abc import Mapping

from .. import _methods as methods
from .._retry import Repeat
from .._wire import Seconds, duration, unpack
from ..types import Collection, Explanation, Invitation, Membership, Node, Restoration
from ..v1 import cluster_pb2, node_pb2 as pb
from ._runtime import Iter
from ._session import Session
from ._source import Data, send_content


class Nodes:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, page_size: int = 0) -> Iter[Node]:
        return self._session.pages(methods.NODE_LIST, pb.NodeServiceListRequest(page_size=page_size), "nodes", Node)

    async def get(self, node: str) -> Node:
        request = pb.NodeServiceGetRequest(node=node)
        return unpack((await self._session.call(methods.NODE_GET, request)).node, Node)

    async def update(self, node: str, *, labels: Mapping[str, str | None] | None = None, dedicate_to: str = "",
                     open_to_all: bool = False) -> Node:
        """Labels are added or replaced, and one whose value is None is removed. `open_to_all` ends a dedication."""
        request = pb.NodeServiceUpdateRequest(
            node=node, dedicate_to=dedicate_to, open_to_all=open_to_all,
            labels={key: value for key, value in (labels or {}).items() if value is not None},
            remove_labels=[key for key, value in (labels or {}).items() if value is None])
        return unpack((await self._session.call(methods.NODE_UPDATE, request)).node, Node)

    async def cordon(self, node: str) -> Node:
        request = pb.NodeServiceCordonRequest(node=node)
        return unpack((await self._session.call(methods.NODE_CORDON, request)).node, Node)

    async def uncordon(self, node: str) -> Node:
        """Ends a drain too."""
        request = pb.NodeServiceUncordonRequest(node=node)
        return unpack((await self._session.call(methods.NODE_UNCORDON, request)).node, Node)

    async def drain(self, node: str) -> Node:
        """Only begins it: `Node.drained` says when it is done."""
        request = pb.NodeServiceDrainRequest(node=node)
        return unpack((await self._session.call(methods.NODE_DRAIN, request)).node, Node)

    async def invite(self, node: str, *, lifetime: Seconds | None = None, labels: Mapping[str, str] | None = None,
                     dedicate_to: str = "") -> Invitation:
        request = pb.NodeServiceInviteRequest(node=node, lifetime=duration(lifetime), labels=labels,
                                              dedicate_to=dedicate_to)
        return unpack(await self._session.call(methods.NODE_INVITE, request), Invitation)

    async def join(self, public_key: str) -> Membership:
        """For a client whose token is an invitation's secret."""
        request = pb.NodeServiceJoinRequest(public_key=public_key)
        return unpack(await self._session.call(methods.NODE_JOIN, request, repeat=Repeat.WHILE_KEY_HOLDS), Membership)

    async def rotate_key(self, node: str) -> Node:
        request = pb.NodeServiceRotateKeyRequest(node=node)
        return unpack((await self._session.call(methods.NODE_ROTATE_KEY, request)).node, Node)

    async def revoke(self, node: str) -> Node:
        request = pb.NodeServiceRevokeRequest(node=node)
        return unpack((await self._session.call(methods.NODE_REVOKE, request)).node, Node)

    async def delete(self, node: str) -> None:
        await self._session.call(methods.NODE_DELETE, pb.NodeServiceDeleteRequest(node=node))


class Cluster:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def explain(self, name: str = "") -> Explanation:
        """What waits for a node, and why. `name` is a workspace's, a volume's or a node's."""
        request = cluster_pb2.ClusterServiceExplainRequest(name=name)
        return unpack(await self._session.call(methods.CLUSTER_EXPLAIN, request), Explanation)

    def backup(self) -> Iter[bytes]:
        """The pieces of one file, which holds the control state."""
        return self._session.contents(methods.CLUSTER_BACKUP, cluster_pb2.ClusterServiceBackupRequest(), "content")

    async def restore(self, backup: Data) -> Restoration:
        first = cluster_pb2.ClusterServiceRestoreRequest()
        answer = await send_content(self._session, methods.CLUSTER_RESTORE, first, backup, idempotent=True)
        return unpack(answer, Restoration)

    async def collect(self, *, dry_run: bool = False) -> Collection:
        request = cluster_pb2.ClusterServiceCollectRequest(dry_run=dry_run)
        return unpack(await self._session.call(methods.CLUSTER_COLLECT, request, takes=None), Collection)
