"""The classes that call the cluster. Results, options and errors are in `bothy` itself."""

from ._access import Principals, Tenants, Tokens
from ._client import Client
from ._cluster import Nodes, Projects, Volumes
from ._command import Command
from ._egress import Egress, Policy, Secrets
from ._file import File
from ._files import Files, Search, Watch
from ._history import Audit, Events, EventStream, Usage
from ._port import Connection
from ._process import Output, Process, Processes
from ._routes import Names, Routes, Shares, Visits
from ._services import Services
from ._snapshots import Snapshots
from ._workspace import Mounts, Sandbox, Workspace, Workspaces

__all__ = ["Audit", "Client", "Command", "Connection", "Egress", "EventStream", "Events", "File", "Files", "Mounts",
           "Names", "Nodes", "Output", "Policy", "Principals", "Process", "Processes", "Projects", "Routes", "Sandbox",
           "Search", "Secrets", "Services", "Shares", "Snapshots", "Tenants", "Tokens", "Usage", "Visits", "Volumes",
           "Watch", "Workspace", "Workspaces"]
