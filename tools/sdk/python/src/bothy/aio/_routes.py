"""Host names that lead to workspaces' ports, the links that share them, and their access log."""

from datetime import datetime
from typing import Literal

from .. import _methods as methods
from .._wire import Seconds, duration, timestamp, unpack, word
from ..types import AppProtocol, DomainProof, HostHeader, Route, Share, Visit
from ..v1 import route_pb2 as pb, share_pb2, visit_pb2
from ._runtime import Iter
from ._session import Session


class Routes:
    """Host names that lead to the workspace's ports."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def create(self, port: int | Literal["all"], *, public: bool = False, name: str = "",
                     host_header: HostHeader | str | None = None, protocol: AppProtocol | str | None = None) -> Route:
        """Unless it is public, a request needs one of the tenant's tokens or a share link. `name` is a chosen name, or
        a domain once DNS has the record that `Client.names.proof` gives. A name that the tenant has moves here.
        "all" is every port that has no route of its own."""
        request = pb.RouteServiceCreateRequest(workspace=self._workspace, port=0 if port == "all" else port,
                                               every_port=port == "all", public=public, name=name,
                                               host_header=word(HostHeader, host_header),
                                               protocol=word(AppProtocol, protocol))
        return unpack((await self._session.call(methods.ROUTE_CREATE, request)).route, Route)

    def list(self, *, page_size: int = 0) -> Iter[Route]:
        request = pb.RouteServiceListRequest(workspace=self._workspace, page_size=page_size)
        return self._session.pages(methods.ROUTE_LIST, request, "routes", Route)

    async def delete(self, port: int | Literal["all"]) -> None:
        """The port's automatic route. `Client.names.delete` takes a name away."""
        request = pb.RouteServiceDeleteRequest(workspace=self._workspace, port=0 if port == "all" else port,
                                               every_port=port == "all")
        await self._session.call(methods.ROUTE_DELETE, request)


class Names:
    """The tenant's chosen names and domains, whichever workspace they lead to."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, page_size: int = 0) -> Iter[Route]:
        return self._session.pages(methods.ROUTE_LIST, pb.RouteServiceListRequest(page_size=page_size), "routes", Route)

    async def delete(self, name: str, *, release: bool = False) -> None:
        """It leads nowhere, and stays the tenant's unless it is released."""
        await self._session.call(methods.ROUTE_DELETE, pb.RouteServiceDeleteRequest(name=name, release=release))

    async def proof(self, domain: str) -> DomainProof:
        """The TXT record that shows the domain to be the tenant's."""
        request = pb.RouteServiceGetProofRequest(domain=domain)
        return unpack(await self._session.call(methods.ROUTE_GET_PROOF, request), DomainProof)


class Shares:
    """Links that open one of the workspace's private routes, and nothing else."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def create(self, route: int | str, *, lifetime: Seconds | None = None, path: str = "",
                     note: str = "") -> Share:
        """`route` is the port of an automatic route, or a name. Only this answer's `url` holds the secret."""
        request = share_pb2.ShareServiceCreateRequest(
            workspace=self._workspace, port=route if isinstance(route, int) else 0,
            route=route if isinstance(route, str) else "", lifetime=duration(lifetime), path=path, note=note)
        return unpack((await self._session.call(methods.SHARE_CREATE, request)).share, Share)

    def list(self, *, page_size: int = 0) -> Iter[Share]:
        request = share_pb2.ShareServiceListRequest(workspace=self._workspace, page_size=page_size)
        return self._session.pages(methods.SHARE_LIST, request, "shares", Share)

    async def revoke(self, share: str | Share) -> None:
        """By its id or its link. Its cookies and their open requests end too."""
        request = share_pb2.ShareServiceRevokeRequest(share=share.id if isinstance(share, Share) else share)
        await self._session.call(methods.SHARE_REVOKE, request)


class Visits:
    """The access log of the tenant's routes."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, workspace: str = "", route: str = "", start_time: datetime | None = None,
             end_time: datetime | None = None, newest_first: bool = False, token_id: str = "",
             only_pages: bool = False, page_size: int = 0) -> Iter[Visit]:
        return self._session.pages(methods.VISIT_LIST, visit_pb2.VisitServiceListRequest(
            workspace=workspace, route=route, start_time=timestamp(start_time), end_time=timestamp(end_time),
            newest_first=newest_first, token_id=token_id, only_pages=only_pages, page_size=page_size), "visits", Visit)
