"""The entry point."""

import json
import os
from collections.abc import Iterable
from typing import Literal, Self

from ._agents import Agents, Skills
from ._audit import Audit
from ._calls import Cancel, Rows, blocking, to_ms
from ._errors import InvalidError
from ._events import Handler, dispatch, to_native
from ._history import Workspace
from ._images import Images, Volumes
from ._kits import Kits, KitTools, Pull, as_kits, as_reference, pull_code
from ._mcp import Mcp
from ._native import Handle, StrPath, call, take_text
from ._network import Network
from ._policy import Policy
from ._pool import Pool
from ._proxy import Proxy
from ._sandbox import Sandbox
from ._secrets import Secrets
from ._spec import Env, Mode, Mount, Patterns, SkillsMode, SshAgent
from ._spec import set_services, set_workspace_mode
from ._spec import add_mount, set_network, set_ssh_agent, set_variables, size_mib

_REUSE = 1
_EPHEMERAL = 2
_ISOLATIONS = {"vm": 1, "process": 2}


def version() -> str:
    """The version of the C library."""
    return str(call("sbx_version").decode())


def _rows(pointer: int) -> Rows:
    return list(json.loads(take_text(pointer)))


def _new_spec(function: str, argument: StrPath | None, policy: Policy | None) -> Handle:
    spec = Handle(call(function, argument), "sbx_spec_free")
    if policy is not None:
        policy._add_to(spec)
    return spec


class Client:
    """One home folder, with its settings and sandboxes.

    `on_event` gets the progress, notices, denials and questions that arise during blocking calls.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        store: StrPath | None = None,
        *,
        on_event: Handler | None = None,
    ) -> None:
        self._folders = [folder and os.path.abspath(folder) for folder in (home, store)]
        self._handle = self._connect()
        self.network = Network(self._handle, None)
        self.secrets = Secrets(self._handle, None)
        self.audit = Audit(self._handle)
        self.images = Images(self._handle)
        self.kits = KitTools(self._handle)
        self.volumes = Volumes(self._handle)
        self.agents = Agents(self._handle)
        self.skills = Skills(self._handle)
        self.mcp = Mcp(self._handle)
        self.pool = Pool(self._handle)
        if on_event is not None:
            self._callback = to_native(on_event)
            self._handle.call("sbx_client_set_event_handler", self._callback, None, None)

    def _connect(self) -> Handle:
        return Handle(call("sbx_client_new", *self._folders), "sbx_client_free")

    def create(
        self,
        agent: StrPath = "shell",
        *mounts: StrPath | Mount,
        name: str | None = None,
        isolation: Literal["vm", "process"] | None = None,
        policy: Policy | None = None,
        image: StrPath | None = None,
        pull: Pull = "missing",
        kits: Kits | StrPath | None = None,
        cpus: int | None = None,
        memory: str | None = None,
        disk: str | None = None,
        env: Env | None = None,
        env_file: StrPath | None = None,
        preset: str | None = None,
        allow_network: Patterns = (),
        deny_network: Patterns = (),
        network_mode: Mode | None = None,
        ssh_agent: bool | SshAgent | None = None,
        branch: str | None = None,
        clone: bool = False,
        guest_dirs: StrPath | Iterable[StrPath] = (),
        ports: Iterable[str | int] = (),
        skills: SkillsMode | None = None,
        mcp: Patterns = (),
        history: bool = True,
        reuse: bool = False,
        ephemeral: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Sandbox:
        """Makes a stopped sandbox. The first mount is its workspace.

        `agent` is a built-in one or a workload kit, and `kits` has the mixins and arguments.
        A str mount is read as "PATH[:TARGET][:ro]"; a Path or a Mount is taken as it is.
        """
        spec = _new_spec("sbx_spec_new", as_reference(agent), policy)
        if image is not None:
            spec.call("sbx_spec_set_image", as_reference(image))
        spec.call("sbx_spec_set_pull", pull_code(pull))
        if isolation is not None:
            if isolation not in _ISOLATIONS:
                raise InvalidError(f"the isolation is 'vm' or 'process', not {isolation!r}")
            spec.call("sbx_spec_set_isolation", _ISOLATIONS[isolation])
        for mount in mounts:
            add_mount(spec, mount)
        for setter, value in (("name", name), ("cpus", cpus)):
            if value is not None:
                spec.call(f"sbx_spec_set_{setter}", value)
        for setter, size in (("memory", memory), ("disk", disk)):
            if size is not None:
                spec.call(f"sbx_spec_set_{setter}_mib", size_mib(size))
        set_network(spec, preset, network_mode, allow_network, deny_network)
        set_ssh_agent(spec, ssh_agent)
        set_variables(spec, "spec", env, env_file)
        set_workspace_mode(spec, branch, clone)
        for folder in [guest_dirs] if isinstance(guest_dirs, str | os.PathLike) else guest_dirs:
            spec.call("sbx_spec_add_guest_dir", folder)
        set_services(spec, ports, skills, mcp)
        spec.call("sbx_spec_set_history", history)
        flags = (_REUSE if reuse else 0) | (_EPHEMERAL if ephemeral else 0)
        if kits is None:
            return self._create(spec, flags, timeout, cancel)
        with as_kits(kits)._borrow() as pointer:
            spec.call("sbx_spec_set_kits", pointer)
            return self._create(spec, flags, timeout, cancel)

    def _create(
        self, spec: Handle, flags: int, timeout: float | None, cancel: Cancel | None
    ) -> Sandbox:
        with spec.borrow() as pointer:
            sandbox = blocking(
                self._handle, "sbx_sandbox_create", pointer, flags, timeout=timeout, cancel=cancel,
                free="sbx_sandbox_free",
            )
        return Sandbox(sandbox, self)

    def wrap(
        self,
        folder: StrPath | None = None,
        *,
        policy: Policy | None = None,
        preset: str | None = None,
        network_mode: Mode | None = None,
        ssh_agent: bool | SshAgent | None = None,
        history: bool = True,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Sandbox:
        """Makes what `sbx wrap` runs in. Closing it ends everything inside."""
        spec = _new_spec("sbx_spec_new_wrap", folder, policy)
        set_network(spec, preset, network_mode)
        set_ssh_agent(spec, ssh_agent)
        spec.call("sbx_spec_set_history", history)
        return self._create(spec, _EPHEMERAL, timeout, cancel)

    def proxy(
        self,
        listen: str = "127.0.0.1:0",
        *,
        name: str | None = None,
        policy: Policy | None = None,
        preset: str | None = None,
        allow_network: Patterns = (),
        deny_network: Patterns = (),
        network_mode: Mode | None = None,
        ssh_agent: bool | SshAgent | None = None,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Proxy:
        """Starts the proxy without a sandbox, by default on a free port."""
        spec = _new_spec("sbx_spec_new_proxy", listen, policy)
        if name is not None:
            spec.call("sbx_spec_set_name", name)
        set_network(spec, preset, network_mode, allow_network, deny_network)
        set_ssh_agent(spec, ssh_agent)
        with spec.borrow() as pointer:
            proxy = blocking(
                self._handle, "sbx_proxy_start", pointer, timeout=timeout, cancel=cancel,
                free="sbx_proxy_free",
            )
        return Proxy(proxy, self)

    def explain(
        self,
        folder: StrPath | None = None,
        *,
        policy: Policy | None = None,
        preset: str | None = None,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Rows:
        """What `sbx wrap --explain --json` prints."""
        wrap = _new_spec("sbx_spec_new_wrap", folder, policy)
        set_network(wrap, preset, None)
        with wrap.borrow() as spec:
            return _rows(
                blocking(self._handle, "sbx_client_explain", spec, timeout=timeout, cancel=cancel)
            )

    def open(self, name: str) -> Sandbox:
        sandbox = self._handle.call("sbx_sandbox_open", name)
        return Sandbox(Handle(sandbox, "sbx_sandbox_free"), self)

    def workspace(self, folder: StrPath | None = None, *, sandbox: str | None = None) -> Workspace:
        """The history and held files of a folder, or only one sandbox's runs there."""
        return Workspace(self._handle, folder, sandbox)

    def list(self, *, brief: bool = False) -> Rows:
        """What `sbx ls --json` prints; or with `brief`, which is quicker, only its columns."""
        return _rows(self._handle.call("sbx_client_list", int(brief)))

    def stats(self) -> Rows:
        """What `sbx stats --json` prints."""
        return _rows(self._handle.call("sbx_client_measure"))

    def prune(
        self,
        *,
        unused_for: float = 0,
        dry_run: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Rows:
        """Removes the stopped sandboxes that have been unused for that many seconds."""
        arguments = (to_ms(unused_for), int(dry_run))
        return _rows(
            blocking(self._handle, "sbx_client_prune", *arguments, timeout=timeout, cancel=cancel)
        )

    def prepare(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> None:
        """Builds the default image now, not on first use."""
        blocking(self._handle, "sbx_client_prepare", timeout=timeout, cancel=cancel)

    def add_ssh_config(self, config: StrPath | None = None) -> None:
        """Makes `ssh NAME.sbx` work, by a block in `config` or in ~/.ssh/config."""
        blocking(self._handle, "sbx_client_add_ssh_config", config, timeout=None, cancel=None)

    def remove_ssh_config(self, config: StrPath | None = None) -> None:
        self._handle.call("sbx_client_remove_ssh_config", config)

    def diagnose(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> Rows:
        """What `sbx diagnose --json` prints."""
        return _rows(blocking(self._handle, "sbx_client_diagnose", timeout=timeout, cancel=cancel))

    def settings(self) -> Rows:
        """What `sbx settings ls --json` prints."""
        return _rows(self._handle.call("sbx_client_list_settings"))

    def get_setting(self, key: str) -> str:
        return take_text(self._handle.call("sbx_client_read_setting", key))

    def set_setting(self, key: str, value: str | int | None) -> None:
        """None removes the stored value."""
        text = None if value is None else str(value)
        blocking(self._handle, "sbx_client_write_setting", key, text, timeout=None, cancel=None)

    def fileno(self) -> int:
        """Readable whenever dispatch() has work, for select() or an event loop."""
        return int(self._handle.call("sbx_client_get_fd"))

    def dispatch(self) -> None:
        """Runs the handlers of watched processes and of subscriptions, without blocking."""
        dispatch(self._handle)

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
