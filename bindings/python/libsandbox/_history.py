"""What sandboxes have changed in a workspace, and the files that are held back from the host."""

import ctypes
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ._calls import Cancel, blocking
from ._native import Handle, StrPath, call, take_text

ChangeKind = Literal["added", "modified", "deleted"]
RunKind = Literal["command", "apply", "discard", "undo", "redo"]

_CHANGE_KINDS: tuple[ChangeKind, ...] = ("added", "modified", "deleted")
_RUN_KINDS: tuple[RunKind, ...] = ("command", "apply", "discard", "undo", "redo")
_HELD, _CONFLICT, _LEFT, _FOLDER, _UNKEPT, _SUMMARY = 1, 2, 4, 8, 16, 32
_FORCE, _DRY_RUN = 1, 2


@dataclass(frozen=True)
class Change:
    """A path from the workspace, and what a run did to it or a call does to it."""

    path: str
    change: ChangeKind
    held: bool = False
    conflict: bool = False
    left: bool = False
    folder: bool = False
    unkept: bool = False
    note: str | None = None
    patch: str | None = None


@dataclass(frozen=True)
class PastRun:
    """One command or job that changed something, or one undo, redo, apply or discard."""

    id: int
    kind: RunKind
    sandbox: str | None
    program: str | None
    started_at: datetime
    added: int
    modified: int
    deleted: int
    held: int
    git: bool
    undone: bool


class _NativeChange(ctypes.Structure):
    _fields_ = [
        ("path", ctypes.c_char_p), ("kind", ctypes.c_int), ("flags", ctypes.c_uint32),
        ("count", ctypes.c_uint64), ("note", ctypes.c_char_p),
    ]


class _NativeRun(ctypes.Structure):
    _fields_ = [
        ("id", ctypes.c_uint32), ("kind", ctypes.c_int), ("sandbox", ctypes.c_char_p),
        ("program", ctypes.c_char_p), ("time", ctypes.c_int64),
        *((name, ctypes.c_uint64) for name in ("added", "modified", "deleted", "held")),
        ("git", ctypes.c_bool), ("undone", ctypes.c_bool),
    ]


def _decode(text: bytes | None) -> str | None:
    return None if text is None else os.fsdecode(text)


def _read_run(pointer: int) -> PastRun:
    run = _NativeRun.from_address(pointer)
    return PastRun(
        run.id, _RUN_KINDS[run.kind - 1], _decode(run.sandbox), _decode(run.program),
        datetime.fromtimestamp(run.time, UTC), run.added, run.modified, run.deleted, run.held,
        run.git, run.undone,
    )


def take_changes(
    changes: Handle, patches: bool = False, cancel: Cancel | None = None
) -> list[Change]:
    """As in `sbx diff --json`, a git folder is listed only if it was left."""
    rows = []
    for index in range(changes.call("sbx_changes_count")):
        row = _NativeChange.from_address(changes.call("sbx_changes_get", index))
        if row.flags & _SUMMARY and not row.flags & _LEFT:
            continue
        held, conflict, left, folder, unkept = (
            bool(row.flags & flag) for flag in (_HELD, _CONFLICT, _LEFT, _FOLDER, _UNKEPT)
        )
        patch = take_text(
            blocking(changes, "sbx_changes_read_patch", index, timeout=None, cancel=cancel)
        ) if patches else None
        rows.append(Change(
            os.fsdecode(row.path), _CHANGE_KINDS[row.kind - 1], held, conflict, left, folder,
            unkept, _decode(row.note), patch,
        ))
    changes.close()
    return rows


def ask_history(
    client: Handle, verb: str, selection: Handle, flags: int, timeout: float | None,
    cancel: Cancel | None,
) -> Handle:
    with selection.borrow() as pointer:
        changes: Handle = blocking(
            client, f"sbx_history_{verb}", pointer, flags, timeout=timeout, cancel=cancel,
            free="sbx_changes_free",
        )
    return changes


class Reviewed:
    """What a sandbox and a workspace have in common. Relative paths start at the workspace."""

    _client: Handle

    def _select(self) -> Handle:
        raise NotImplementedError

    def _ask(
        self, verb: str, paths: Iterable[StrPath], since: int | None, flags: int,
        timeout: float | None, cancel: Cancel | None,
    ) -> Handle:
        selection = self._select()
        for path in paths:
            selection.call("sbx_selection_add_path", path)
        if since is not None:
            selection.call("sbx_selection_set_since", since)
        return ask_history(self._client, verb, selection, flags, timeout, cancel)

    def changes(
        self, *paths: StrPath, since: int | None = None, patches: bool = False,
        timeout: float | None = None, cancel: Cancel | None = None,
    ) -> list[Change]:
        """As `sbx diff`. With `patches`, each change has its unified diff."""
        return take_changes(self._ask("diff", paths, since, 0, timeout, cancel), patches, cancel)

    def history(
        self, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> list[PastRun]:
        """As `sbx history`: the latest run is first."""
        with self._select().borrow() as selection:
            runs = blocking(
                self._client, "sbx_history_list", selection, timeout=timeout, cancel=cancel,
                free="sbx_past_runs_free",
            )
        count = runs.call("sbx_past_runs_count")
        return [_read_run(runs.call("sbx_past_runs_get", index)) for index in range(count)]

    def undo(
        self, *paths: StrPath, since: int | None = None, force: bool = False,
        dry_run: bool = False, timeout: float | None = None, cancel: Cancel | None = None,
    ) -> list[Change]:
        """As `sbx undo`. A path that the host has changed since comes back with `left` set."""
        flags = force * _FORCE | dry_run * _DRY_RUN
        return take_changes(self._ask("undo", paths, since, flags, timeout, cancel))

    def redo(
        self, *paths: StrPath, since: int | None = None, force: bool = False,
        dry_run: bool = False, timeout: float | None = None, cancel: Cancel | None = None,
    ) -> list[Change]:
        """Takes the latest undo back."""
        flags = force * _FORCE | dry_run * _DRY_RUN
        return take_changes(self._ask("redo", paths, since, flags, timeout, cancel))

    def apply(
        self, path: StrPath, *paths: StrPath, force: bool = False, dry_run: bool = False,
        timeout: float | None = None, cancel: Cancel | None = None,
    ) -> list[Change]:
        """Gives the host the held files at those paths. "." stands for all in the workspace."""
        flags = force * _FORCE | dry_run * _DRY_RUN
        return take_changes(self._ask("apply", (path, *paths), None, flags, timeout, cancel))

    def discard(
        self, path: StrPath, *paths: StrPath, dry_run: bool = False, timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> list[Change]:
        """Drops the held files at those paths."""
        flags = dry_run * _DRY_RUN
        return take_changes(self._ask("discard", (path, *paths), None, flags, timeout, cancel))


class Workspace(Reviewed):
    """Made by Client.workspace(). Its history outlasts the sandboxes that worked in it."""

    def __init__(self, client: Handle, folder: StrPath | None, sandbox: str | None) -> None:
        self._client = client
        self._sandbox = sandbox
        self.folder = os.path.abspath(os.curdir if folder is None else folder)

    def _select(self) -> Handle:
        selection = Handle(call("sbx_selection_new", self.folder), "sbx_selection_free")
        if self._sandbox is not None:
            selection.call("sbx_selection_set_sandbox", self._sandbox)
        return selection
