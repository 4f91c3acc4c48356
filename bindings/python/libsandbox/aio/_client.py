"""The entry point, and the proxy."""

from typing import Self

import libsandbox

from .._events import Handler
from .._native import StrPath
from . import _groups
from ._events import Asking, Events, Pump
from ._sandbox import Sandbox, discard
from ._threads import mirror, mirror_maker


class Proxy(Asking):
    """Made by Client.proxy()."""

    sync: libsandbox.Proxy

    def __init__(self, sync: libsandbox.Proxy, pump: Pump) -> None:
        self.sync = sync
        self._pump = pump
        self.name = sync.name
        self.address = sync.address
        self.network = _groups.Network(sync.network)
        self.secrets = _groups.Secrets(sync.secrets)

    ca = mirror(libsandbox.Proxy.ca)
    token = mirror(libsandbox.Proxy.token)
    env = mirror(libsandbox.Proxy.env)
    wait = mirror(libsandbox.Proxy.wait)


class Client:
    """As libsandbox.Client, which is its `sync`. Closing it hangs up on its processes."""

    def __init__(
        self,
        home: StrPath | None = None,
        store: StrPath | None = None,
        *,
        on_event: Handler | None = None,
    ) -> None:
        self._pump = Pump(on_event, home, store)
        self.sync = self._pump.client
        self.agents = _groups.Agents(self.sync.agents)
        self.audit = _groups.Audit(self.sync.audit)
        self.images = _groups.Images(self.sync.images)
        self.kits = _groups.KitTools(self.sync.kits)
        self.mcp = _groups.Mcp(self.sync.mcp)
        self.network = _groups.Network(self.sync.network)
        self.pool = _groups.Pool(self.sync.pool)
        self.secrets = _groups.Secrets(self.sync.secrets)
        self.skills = _groups.Skills(self.sync.skills)
        self.volumes = _groups.Volumes(self.sync.volumes)

    create = mirror_maker(libsandbox.Client.create, Sandbox, discard)
    wrap = mirror_maker(libsandbox.Client.wrap, Sandbox, libsandbox.Sandbox.close)
    open = mirror_maker(libsandbox.Client.open, Sandbox, libsandbox.Sandbox.close)
    proxy = mirror_maker(libsandbox.Client.proxy, Proxy, libsandbox.Proxy.close)
    explain = mirror(libsandbox.Client.explain)
    list = mirror(libsandbox.Client.list)
    stats = mirror(libsandbox.Client.stats)
    prune = mirror(libsandbox.Client.prune)
    prepare = mirror(libsandbox.Client.prepare)
    diagnose = mirror(libsandbox.Client.diagnose)
    settings = mirror(libsandbox.Client.settings)
    get_setting = mirror(libsandbox.Client.get_setting)
    set_setting = mirror(libsandbox.Client.set_setting)
    add_ssh_config = mirror(libsandbox.Client.add_ssh_config)
    remove_ssh_config = mirror(libsandbox.Client.remove_ssh_config)

    def workspace(
        self, folder: StrPath | None = None, *, sandbox: str | None = None
    ) -> _groups.Workspace:
        return _groups.Workspace(self.sync.workspace(folder, sandbox=sandbox))

    def events(self, name: str | None = None) -> Events:
        """The records and questions of one sandbox or of all, from now on."""
        return Events(self._pump, name)

    async def close(self) -> None:
        self._pump.close()

    async def __aenter__(self) -> Self:
        self._pump.attach()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
