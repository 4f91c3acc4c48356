"""Run commands and coding agents in a sandbox."""

from ._agents import Agents, Skills
from ._approvals import Approval
from ._audit import Audit, Subscription
from ._calls import Cancel
from ._client import Client, version
from ._errors import (
    BootError,
    CancelledError,
    ClosedError,
    CommandNotFoundError,
    CommandTimeoutError,
    DeadlineError,
    Error,
    ExistsError,
    HostError,
    InUseError,
    InvalidError,
    LimitError,
    NoSpaceError,
    NotExecutableError,
    NotFoundError,
    ProtocolError,
    RefusedError,
    StoppedError,
    VersionError,
)
from ._events import Event, EventKind
from ._files import Files
from ._history import Change, PastRun, Workspace
from ._images import Images, Volumes
from ._jobs import Job, Jobs
from ._kits import Kits, KitTools
from ._mcp import Mcp
from ._network import Decision, Network
from ._policy import Mask, Policy, Verdict
from ._pool import Pool
from ._ports import Ports
from ._process import Process
from ._proxy import Proxy
from ._sandbox import Sandbox
from ._secrets import Secrets
from ._snapshots import Snapshots
from ._spec import Mount, Session, SshAgent
from ._trace import set_log_handler

__all__ = [
    "Agents",
    "Approval",
    "Audit",
    "BootError",
    "Cancel",
    "CancelledError",
    "Change",
    "Client",
    "ClosedError",
    "CommandNotFoundError",
    "CommandTimeoutError",
    "DeadlineError",
    "Decision",
    "Error",
    "Event",
    "EventKind",
    "ExistsError",
    "Files",
    "HostError",
    "Images",
    "InUseError",
    "InvalidError",
    "Job",
    "Jobs",
    "KitTools",
    "Kits",
    "LimitError",
    "Mask",
    "Mcp",
    "Mount",
    "Network",
    "NoSpaceError",
    "NotExecutableError",
    "NotFoundError",
    "PastRun",
    "Policy",
    "Pool",
    "Ports",
    "Process",
    "ProtocolError",
    "Proxy",
    "RefusedError",
    "Sandbox",
    "Secrets",
    "Session",
    "Skills",
    "Snapshots",
    "SshAgent",
    "StoppedError",
    "Subscription",
    "Verdict",
    "VersionError",
    "Volumes",
    "Workspace",
    "version",
    "set_log_handler",
]
