"""The debug trace."""

from collections.abc import Callable

from ._native import LogFunc, call

_handler: Callable[[str], object] | None = None


# Another thread may still be in a callback that has been replaced, so there is only this one.
def _pass_on(line: bytes, _: int) -> None:
    if handler := _handler:
        handler(line.decode())


_forward = LogFunc(_pass_on)


def set_log_handler(handler: Callable[[str], object] | None) -> None:
    """Passes each line of the debug trace to `handler`, on any thread. None turns that off."""
    global _handler
    _handler = handler
    call("sbx_set_log_handler", _forward if handler else LogFunc(0), None, None)
