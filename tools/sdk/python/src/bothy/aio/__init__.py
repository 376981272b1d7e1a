"""The classes that call the cluster. Results, options and errors are in `bothy` itself."""

from ._access import Principals, Tenants, Tokens
from ._billing import Accounts, Invoices, Plans, Stripe
from ._builds import Blobs, Builds, Triggers
from ._client import Client
from ._cluster import Projects, Volumes
from ._code import Browser, Contexts
from ._command import Command
from ._egress import Egress, Policy, Secrets
from ._file import File
from ._files import Files, Search, Watch
from ._history import Audit, Events, EventStream
from ._images import Images
from ._operator import Cluster, Nodes
from ._port import Connection
from ._process import Output, Process, Processes
from ._releases import Environments, Releases
from ._routes import Names, Routes, Shares, Visits
from ._services import Services
from ._snapshots import Snapshots
from ._tasks import Comments, Reviews, Tasks
from ._usage import Budgets, Usage
from ._webhooks import Webhooks
from ._workspace import Mounts, Sandbox, Workspace, Workspaces

__all__ = ["Accounts", "Audit", "Blobs", "Browser", "Budgets", "Builds", "Client", "Cluster", "Command", "Comments",
           "Connection", "Contexts", "Egress", "Environments", "EventStream", "Events", "File", "Files", "Images",
           "Invoices", "Mounts", "Names", "Nodes", "Output", "Plans", "Policy", "Principals", "Process", "Processes",
           "Projects", "Releases", "Reviews", "Routes", "Sandbox", "Search", "Secrets", "Services", "Shares",
           "Snapshots", "Stripe", "Tasks", "Tenants", "Tokens", "Triggers", "Usage", "Visits", "Volumes", "Watch",
           "Webhooks", "Workspace", "Workspaces"]
