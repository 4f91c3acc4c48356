"""What the library reports as things happen."""

import ctypes
import enum
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._native import EventFunc, Handle, call


class EventKind(enum.IntEnum):
    PROGRESS = 1
    NOTICE = 2
    NETWORK_DENIED = 3
    STDOUT = 4
    STDERR = 5
    WRITABLE = 6
    EXIT = 7
    PATH_APPEARED = 8
    APPROVAL_NEEDED = 9
    AUDIT = 10
    SUSPENDED = 11
    CHANGE_REFUSED = 12
    FILE_HELD = 13
    FILES_CHANGED = 14


@dataclass(frozen=True)
class Event:
    kind: EventKind
    message: str = ""
    data: bytes = b""
    sandbox: str | None = None
    task: str | None = None
    destination: str | None = None
    path: str | None = None
    id: str | None = None
    percent: int | None = None
    run: int | None = None
    files: int | None = None
    held: int | None = None

    @property
    def record(self) -> dict[str, Any]:
        """The audit record of an AUDIT event."""
        return dict(json.loads(self.data))


Handler = Callable[[Event], object]

# ctypes would print these and go on. They are raised once the C call has returned.
_interrupts = threading.local()


def dispatch(client: Handle) -> None:
    _interrupts.pending = pending = list[BaseException]()
    try:
        client.call("sbx_client_dispatch")
    finally:
        _interrupts.pending = None
    if pending:
        raise pending[0]


def _field(event: int, name: str) -> str | None:
    value = call("sbx_event_get_field", event, name)
    return None if value is None else str(value, "utf-8", "replace")


def _number(event: int, name: str) -> int | None:
    value = _field(event, name)
    return None if value is None else int(value)


def to_native(handler: Handler) -> Any:
    """The caller must keep the result for as long as the library may call it."""

    def guard(event: int, user_data: int) -> None:
        try:
            deliver(event)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            if getattr(_interrupts, "pending", None) is None:
                raise
            _interrupts.pending.append(interrupt)

    def deliver(event: int) -> None:
        kind = call("sbx_event_get_kind", event)
        if kind not in set(EventKind):
            return
        size = ctypes.c_size_t()
        data = call("sbx_event_get_data", event, ctypes.byref(size))
        handler(
            Event(
                EventKind(kind),
                call("sbx_event_get_message", event).decode(),
                ctypes.string_at(data, size.value) if data else b"",
                sandbox=_field(event, "sandbox"),
                task=_field(event, "task"),
                destination=_field(event, "destination"),
                path=_field(event, "path"),
                id=_field(event, "id"),
                percent=_number(event, "percent"),
                run=_number(event, "run") or None,
                files=_number(event, "files"),
                held=_number(event, "held"),
            )
        )

    return EventFunc(guard)
