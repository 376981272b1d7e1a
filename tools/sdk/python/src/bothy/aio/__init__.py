"""The classes that call the cluster. Results, options and errors are in `bothy` itself."""

from ._access import Principals, Tenants, Tokens
from ._client import Client
from ._cluster import Nodes, Projects, Volumes
from ._command import Command
from ._file import File
from ._files import Files, Search, Watch
from ._history import Audit, Events, EventStream, Usage
from ._process import Output, Process, Processes
from ._services import Services
from ._snapshots import Snapshots
from ._workspace import Mounts, Routes, Sandbox, Workspace, Workspaces

__all__ = ["Audit", "Client", "Command", "EventStream", "Events", "File", "Files", "Mounts", "Nodes", "Output",
           "Principals", "Process", "Processes", "Projects", "Routes", "Sandbox", "Search", "Services", "Snapshots",
           "Tenants", "Tokens", "Usage", "Volumes", "Watch", "Workspace", "Workspaces"]
