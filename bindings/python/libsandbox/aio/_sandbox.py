"""One sandbox, and its jobs."""

import asyncio
import os
import subprocess
from typing import Any

import libsandbox

from .._native import StrPath
from .._run import Command, Run, Target
from .._spec import Env
from . import _groups
from ._events import Asking, Pump
from ._process import Process
from ._threads import in_thread, mirror, mirror_maker

_PIECE = 65536


def discard(sandbox: libsandbox.Sandbox) -> None:
    with sandbox:
        if sandbox.is_new:
            sandbox.remove(force=True)


def _write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data):]


async def _copy(source: asyncio.StreamReader, fd: int, may_block: bool) -> None:
    while data := await source.read(_PIECE):
        if may_block and fd >= 0:
            await asyncio.to_thread(_write_all, fd, data)
        elif fd >= 0:
            _write_all(fd, data)


class Job:
    def __init__(self, sync: libsandbox.Job, pump: Pump) -> None:
        self.sync = sync
        self.id = sync.id
        self._pump = pump

    wait = mirror(libsandbox.Job.wait)
    log = mirror(libsandbox.Job.log)
    copy_log = mirror(libsandbox.Job.copy_log)
    send_signal = mirror(libsandbox.Job.send_signal)
    kill = mirror(libsandbox.Job.kill)
    attach = mirror_maker(libsandbox.Job.attach, Process, libsandbox.Process.close)


class Jobs:
    def __init__(self, sync: libsandbox.Jobs, pump: Pump) -> None:
        self.sync = sync
        self._pump = pump

    def __getitem__(self, id: str | int) -> Job:
        return Job(self.sync[id], self._pump)

    start = mirror_maker(libsandbox.Jobs.start, Job, libsandbox.Job.kill)
    list = mirror(libsandbox.Jobs.list)


def _adopt(sandbox: libsandbox.Sandbox, pump: Pump) -> "Sandbox":
    return Sandbox(sandbox, pump)


class Sandbox(Asking, _groups.Reviewed):
    """Made by Client.create() or Client.open(). `sync` is its blocking counterpart."""

    sync: libsandbox.Sandbox

    def __init__(self, sync: libsandbox.Sandbox, pump: Pump) -> None:
        self.sync = sync
        self._pump = pump
        self.name = sync.name
        self.is_new = sync.is_new
        self.files = _groups.Files(sync.files)
        self.jobs = Jobs(sync.jobs, pump)
        self.network = _groups.Network(sync.network)
        self.ports = _groups.Ports(sync.ports)
        self.secrets = _groups.Secrets(sync.secrets)
        self.snapshots = _groups.Snapshots(sync.snapshots)

    inspect = mirror(libsandbox.Sandbox.inspect)
    verify = mirror(libsandbox.Sandbox.verify)
    start = mirror(libsandbox.Sandbox.start)
    stop = mirror(libsandbox.Sandbox.stop)
    add_kits = mirror(libsandbox.Sandbox.add_kits)
    recreate = mirror(libsandbox.Sandbox.recreate)
    mount = mirror(libsandbox.Sandbox.mount)
    unmount = mirror(libsandbox.Sandbox.unmount)
    copy_in = mirror(libsandbox.Sandbox.copy_in)
    copy_out = mirror(libsandbox.Sandbox.copy_out)
    save_template = mirror(libsandbox.Sandbox.save_template)
    import_config = mirror(libsandbox.Sandbox.import_config)
    load_mcp = mirror(libsandbox.Sandbox.load_mcp)
    unload_mcp = mirror(libsandbox.Sandbox.unload_mcp)
    fork = mirror_maker(libsandbox.Sandbox.fork, _adopt, discard)
    spawn = mirror_maker(libsandbox.Sandbox.spawn, Process, libsandbox.Process.close)

    async def remove(self, *, force: bool = False, timeout: float | None = None) -> None:
        await in_thread(lambda: self.sync.remove(force=force, timeout=timeout))
        self.on_approval(None)

    async def run(
        self,
        args: Command = None,
        *,
        shell: bool = False,
        input: bytes | str | None = None,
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
    ) -> subprocess.CompletedProcess[Any]:
        """As the blocking one. Cancelling it kills the command."""
        with Run(args, text, encoding, errors) as run:
            fds = run.open_outputs(capture_output, stdout, stderr)
            deadline = asyncio.timeout(timeout)
            try:
                async with deadline:
                    process = await self.spawn(
                        args, shell=shell, env=env, env_file=env_file, cwd=cwd, user=user,
                        merge_output=stderr == subprocess.STDOUT,
                    )
                    run.stack.callback(process.close)
                    run.stack.callback(process.kill)
                    process.stdin.write(run.encode(input))
                    process.stdin.close()
                    await asyncio.gather(*(
                        _copy(source, fd, not capture_output)
                        for source, fd in zip((process.stdout, process.stderr), fds)
                    ))
                    return run.finish(await process.wait(), check)
            except TimeoutError:
                if not deadline.expired():
                    raise
                raise run.late(timeout) from None

    def __repr__(self) -> str:
        return f"<aio.Sandbox {self.name}>"
