"""What run() has in common with subprocess.run()."""

import ctypes
import io
import os
import subprocess
import sys
from contextlib import ExitStack
from typing import IO, Any, Self

from ._errors import CommandTimeoutError, InvalidError
from ._spec import Args, Session

Target = int | IO[Any] | None
Command = Args | Session | str | None


def open_memory_file() -> IO[bytes]:
    # A Python that was built against an old C library, as conda's is, has no os.memfd_create().
    close_on_exec = 1
    fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"libsandbox", close_on_exec)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(fd, "w+b")


def expand(args: Command, shell: bool) -> Args | Session | None:
    if args is not None and not args:
        raise InvalidError("the command is empty; to run the agent, pass None")
    if shell and not isinstance(args, str):
        raise InvalidError("with shell=True, a command is one string")
    return ["sh", "-c", args] if shell and isinstance(args, str) else args


class Run:
    """The descriptors of one command, and its result. -1 stands for nothing."""

    def __init__(
        self, args: Command, text: bool, encoding: str | None, errors: str | None
    ) -> None:
        self.stack = ExitStack()
        self._shown: Any = [args.verb] if isinstance(args, Session) else args or []
        self._is_text = bool(text or encoding or errors)
        self._codec = (encoding or "utf-8", errors or "replace")
        self._captured: list[IO[bytes] | None] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def encode(self, input: bytes | str | None) -> bytes:
        return input.encode(*self._codec) if isinstance(input, str) else input or b""

    def _memory_file(self) -> IO[bytes]:
        return self.stack.enter_context(open_memory_file())

    def open_input(self, input: bytes | str | None, stdin: Target) -> int:
        if input is None:
            return _descriptor(stdin, -1)
        if stdin is not None:
            raise InvalidError("give either input or stdin")
        file = self._memory_file()
        file.write(self.encode(input))
        file.seek(0)
        return file.fileno()

    def open_outputs(self, capture: bool, stdout: Target, stderr: Target) -> list[int]:
        if capture and (stdout, stderr) != (None, None):
            raise InvalidError("give either capture_output, or stdout and stderr")
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        fds = []
        for own, target in enumerate((stdout, stderr), 1):
            file = self._memory_file() if capture or target == subprocess.PIPE else None
            self._captured.append(file)
            merged = own == 2 and target == subprocess.STDOUT
            fds.append(-1 if merged else _descriptor(file or target, own))
        return fds

    def _read(self, file: IO[bytes] | None) -> bytes | str | None:
        if file is None:
            return None
        file.seek(0)
        data = file.read()
        return io.TextIOWrapper(io.BytesIO(data), *self._codec).read() if self._is_text else data

    def late(self, timeout: float | None) -> CommandTimeoutError:
        return CommandTimeoutError(self._shown, timeout or 0, *map(self._read, self._captured))

    def finish(self, status: int, check: bool) -> subprocess.CompletedProcess[Any]:
        result = subprocess.CompletedProcess(self._shown, status, *map(self._read, self._captured))
        if check:
            result.check_returncode()
        return result


def _descriptor(target: Target, default: int) -> int:
    if target is None or target == subprocess.DEVNULL:
        return default if target is None else -1
    if not isinstance(target, int):
        target.flush()
        return target.fileno()
    if target < 0:
        raise InvalidError("that stream cannot be PIPE or STDOUT here; see input= and spawn()")
    return target
