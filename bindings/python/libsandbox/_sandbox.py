"""One sandbox."""

import json
import subprocess
import time
from typing import TYPE_CHECKING, Any, Literal, Self

from ._approvals import Asking
from ._calls import Cancel, Row, Rows, blocking, parse
from ._errors import DeadlineError, InvalidError
from ._files import FOLLOW, IN_PLACE, Files
from ._history import Reviewed
from ._jobs import Jobs
from ._kits import Kits, as_kits
from ._native import Handle, StrPath, take_text
from ._network import Network
from ._ports import Ports
from ._process import Process
from ._run import Command, Run, Target, expand
from ._secrets import Secrets
from ._snapshots import Snapshots
from ._spec import Env, Mount, build_command

if TYPE_CHECKING:
    from ._client import Client

_REPLACE = 1
_FRESH_DISK = 2
_SAVED_SECRETS = {"refuse": 0, "omit": 1, "keep": 2}


class Sandbox(Asking, Reviewed):
    """Made by Client.create() or Client.open(). Closing it removes only an ephemeral sandbox."""

    def __init__(self, handle: Handle, owner: "Client") -> None:
        self._handle = handle
        self._owner = owner
        self._client = owner._handle
        self._connect = owner._connect
        self.name: str = handle.call("sbx_sandbox_get_name").decode()
        self.is_new: bool = handle.call("sbx_sandbox_is_new")
        self.network = Network(owner._handle, handle)
        self.secrets = Secrets(owner._handle, handle)
        self.files = Files(handle)
        self.jobs = Jobs(handle)
        self.ports = Ports(handle)
        self.snapshots = Snapshots(owner._handle, handle)

    def _select(self) -> Handle:
        return Handle(self._handle.call("sbx_selection_new_for_sandbox"), "sbx_selection_free")

    def inspect(self) -> dict[str, Any]:
        """What `sbx inspect --json` prints."""
        return dict(json.loads(take_text(self._handle.call("sbx_sandbox_describe"))))

    def verify(
        self, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> list[dict[str, Any]]:
        """What `sbx verify --json` prints."""
        report = blocking(self._handle, "sbx_sandbox_verify", timeout=timeout, cancel=cancel)
        return list(json.loads(take_text(report)))

    def start(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> None:
        blocking(self._handle, "sbx_sandbox_start", timeout=timeout, cancel=cancel)

    def stop(
        self, *, force: bool = False, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        blocking(self._handle, "sbx_sandbox_stop", int(force), timeout=timeout, cancel=cancel)

    def fork(
        self,
        name: str,
        *,
        snapshot: str | None = None,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> "Sandbox":
        """A new, stopped VM with these disks, or a snapshot's. Both have the same shared paths."""
        fork = blocking(
            self._handle, "sbx_sandbox_fork", name, snapshot, timeout=timeout, cancel=cancel,
            free="sbx_sandbox_free",
        )
        return Sandbox(fork, self._owner)

    def remove(
        self, *, force: bool = False, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        blocking(self._handle, "sbx_sandbox_remove", int(force), timeout=timeout, cancel=cancel)
        self.on_approval(None)

    def add_kits(
        self, kits: Kits | StrPath, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        """Stops the sandbox. It has the kits when it next starts."""
        self._change_kits(as_kits(kits), 0, timeout, cancel)

    def recreate(
        self, kits: Kits | StrPath | None = None, *, replace: bool = False,
        timeout: float | None = None, cancel: Cancel | None = None,
    ) -> None:
        """Resolves its kits anew on a fresh disk. With `replace`, it has only the mixins given."""
        flags = _FRESH_DISK | (_REPLACE if replace else 0)
        self._change_kits(as_kits(kits or Kits()), flags, timeout, cancel)

    def _change_kits(
        self, kits: Kits, flags: int, timeout: float | None, cancel: Cancel | None
    ) -> None:
        with kits._borrow() as held:
            blocking(
                self._handle, "sbx_sandbox_change_kits", held, flags, timeout=timeout, cancel=cancel
            )

    def mount(
        self, share: StrPath | Mount, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        """Shares another path, given as for `Client.create(mounts=)`. A VM may be running."""
        if isinstance(share, str):
            blocking(self._handle, "sbx_sandbox_parse_mount", share, timeout=timeout, cancel=cancel)
            return
        mount = share if isinstance(share, Mount) else Mount(share)
        arguments = (mount.path, mount.target, int(mount.read_only))
        blocking(self._handle, "sbx_sandbox_add_mount", *arguments, timeout=timeout, cancel=cancel)

    def unmount(
        self, share: StrPath | Mount, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        """Stops sharing the path that has this target, or else this path on the host."""
        path = (share.target or share.path) if isinstance(share, Mount) else share
        blocking(self._handle, "sbx_sandbox_remove_mount", path, timeout=timeout, cancel=cancel)

    def copy_in(
        self, source: StrPath, destination: StrPath = ".", *, follow: bool = False,
        in_place: bool = False, timeout: float | None = None, cancel: Cancel | None = None,
    ) -> None:
        """As `sbx cp SOURCE SANDBOX:DESTINATION`."""
        arguments = (source, destination, follow * FOLLOW | in_place * IN_PLACE)
        blocking(self._handle, "sbx_sandbox_copy_in", *arguments, timeout=timeout, cancel=cancel)

    def copy_out(
        self, source: StrPath, destination: StrPath = ".", *, follow: bool = False,
        timeout: float | None = None, cancel: Cancel | None = None,
    ) -> None:
        """As `sbx cp SANDBOX:SOURCE DESTINATION`."""
        arguments = (source, destination, follow * FOLLOW)
        blocking(self._handle, "sbx_sandbox_copy_out", *arguments, timeout=timeout, cancel=cancel)

    def save_template(
        self,
        name: str,
        archive: StrPath | None = None,
        *,
        secrets: Literal["refuse", "omit", "keep"] = "refuse",
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Row:
        """As `sbx template save`. Files that hold secrets raise RefusedError by default."""
        if secrets not in _SAVED_SECRETS:
            raise InvalidError(f"secrets is 'refuse', 'omit' or 'keep', not {secrets!r}")
        arguments = (name, archive, _SAVED_SECRETS[secrets])
        row = blocking(self._handle, "sbx_images_save", *arguments, timeout=timeout, cancel=cancel)
        return dict(parse(row))

    def import_config(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> Rows:
        """As --import-config. Each row has a "path", a "result" and a "reason"."""
        rows = blocking(self._handle, "sbx_sandbox_import_config", timeout=timeout, cancel=cancel)
        return list(parse(rows))

    def load_mcp(
        self, name: str, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        blocking(self._handle, "sbx_mcp_load", name, timeout=timeout, cancel=cancel)

    def unload_mcp(
        self, name: str, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        blocking(self._handle, "sbx_mcp_unload", name, timeout=timeout, cancel=cancel)

    def spawn(
        self,
        args: Command = None,
        *,
        shell: bool = False,
        env: Env | None = None,
        env_file: StrPath | None = None,
        cwd: StrPath | None = None,
        user: str | None = None,
        terminal: tuple[int, int] | None = None,
        allow_suspend: bool = False,
        merge_output: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Process:
        """Starts a command, or with no `args` the agent. `terminal` is (rows, columns)."""
        command = build_command(expand(args, shell), env, env_file, cwd, user, terminal)
        if allow_suspend:
            command.call("sbx_command_allow_suspend")
        if merge_output:
            command.call("sbx_command_merge_output")
        with command.borrow() as pointer:
            process = blocking(
                self._handle, "sbx_sandbox_exec", pointer, timeout=timeout, cancel=cancel,
                free="sbx_process_free",
            )
        return Process(process, self, args)

    def run(
        self,
        args: Command = None,
        *,
        shell: bool = False,
        input: bytes | str | None = None,
        stdin: Target = None,
        stdout: Target = None,
        stderr: Target = None,
        capture_output: bool = False,
        text: bool = False,
        encoding: str | None = None,
        errors: str | None = None,
        check: bool = False,
        env: Env | None = None,
        env_file: StrPath | None = None,
        cwd: StrPath | None = None,
        user: str | None = None,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> subprocess.CompletedProcess[Any]:
        """Like subprocess.run(), but it reads nothing by default, and `env` only adds."""
        began = time.monotonic()
        with Run(args, text, encoding, errors) as run:
            fds = [run.open_input(input, stdin), *run.open_outputs(capture_output, stdout, stderr)]
            process = None
            try:
                process = run.stack.enter_context(self.spawn(
                    args, shell=shell, env=env, env_file=env_file, cwd=cwd, user=user,
                    merge_output=stderr == subprocess.STDOUT, timeout=timeout, cancel=cancel,
                ))
                left = None if timeout is None else timeout - (time.monotonic() - began)
                status = process.relay(*fds, timeout=left, cancel=cancel)
            except DeadlineError:
                # One of the settings' limits is not the caller's.
                if not process and (timeout is None or time.monotonic() - began < timeout * 0.9):
                    raise
                if process:
                    process.kill()
                raise run.late(timeout) from None
            return run.finish(status, check)

    def close(self) -> None:
        self.on_approval(None)
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Sandbox {self.name}>"
