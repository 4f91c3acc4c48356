"""Undo for a VM's disks."""

from ._calls import Cancel, Rows, blocking, parse
from ._history import Change, ask_history, take_changes
from ._native import Handle


class Snapshots:
    """`sandbox.snapshots`. Shared paths, volumes and running processes are not part of one."""

    def __init__(self, client: Handle, sandbox: Handle) -> None:
        self._client = client
        self._sandbox = sandbox

    def save(
        self,
        name: str | None = None,
        *,
        replace: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> str:
        """Returns its name."""
        row = blocking(
            self._sandbox, "sbx_snapshots_save", name, int(replace), timeout=timeout, cancel=cancel
        )
        return str(parse(row)["name"])

    def restore(
        self,
        name: str | None = None,
        *,
        force: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> str:
        """Goes back to that one or the newest, and returns its name. `force` ends commands."""
        row = blocking(
            self._sandbox, "sbx_snapshots_restore", name, int(force), timeout=timeout, cancel=cancel
        )
        return str(parse(row)["name"])

    def restore_workspace(
        self,
        name: str | None = None,
        *,
        force: bool = False,
        timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> list[Change]:
        """Takes back what the sandbox has changed in shared folders since that snapshot."""
        selection = Handle(
            self._sandbox.call("sbx_selection_new_for_snapshot", name), "sbx_selection_free"
        )
        flags = int(force)
        return take_changes(ask_history(self._client, "undo", selection, flags, timeout, cancel))

    def remove(
        self, name: str, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        blocking(self._sandbox, "sbx_snapshots_remove", name, timeout=timeout, cancel=cancel)

    def list(self) -> Rows:
        """What `sbx snapshot ls --json` prints."""
        return list(parse(self._sandbox.call("sbx_snapshots_list")))
