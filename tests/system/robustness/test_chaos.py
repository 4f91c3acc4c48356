"""Each part is killed, and the disk is filled, at seeded moments of each operation.

SBX_CHAOS_ROUNDS repeats each case with further moments.
"""

import os
import random
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import PATIENCE, alive, family, process_table, until
from oci import BUSYBOX, Image, Shelf, ask, write_kit
from servers import http_server

ROUNDS = int(os.environ.get("SBX_CHAOS_ROUNDS", 1))
PARTS = ["sbx", "sbx-supervisor", "sbx-vmm", "qemu", "sbx-fs"]
WRITE = "for n in {1..30}; do printf %9000d $n >~/f$n; sync ~/f$n ~; echo $n; done"
KNOCK = r"""while sleep 0.3; do
    printf 'GET /knock HTTP/1.0\r\nHost: one.test\r\n\r\n' >/dev/tcp/one.test/80
done"""


class Scene:
    """A VM with synced data, which keeps trying a host that it may not reach."""

    def __init__(self, home):
        self.home = home
        hook = {"command": ["bash", "-c", KNOCK], "background": True}
        kit = write_kit(home, "knock", ask("lifecycle@1", startup=[hook]))
        self.commands = {
            "create": ("create", "--name", "box", "shell", ".", "--kit", kit, "--accept-grants",
                       "--preset", "locked-down"),
            "start": ("start", "box"), "exec": ("exec", "box", "bash", "-ec", WRITE),
            "stop": ("stop", "box"), "rm": ("rm", "-f", "box"),
        }
        self.has_data = False

    def sh(self, script):
        return self.home.sbx("exec", "box", "bash", "-ec", script)

    def prepare(self, operation):
        if operation == "create":
            self.home.sbx("rm", "--all", "-f")
        elif not self.home.names():
            self.home.sbx(*self.commands["create"])
        self.has_data = operation != "create"
        if self.has_data:
            self.sh("rm -f ~/f*; seq 99999 >~/data; sync")
        if operation == "start":
            self.home.sbx("stop", "box")

    def processes(self):
        found = {}
        for pid, (name, _) in process_table().items():
            with suppress(OSError, KeyError):
                if name == "sbx-supervisor" and bytes(self.home.path) in Path(
                        f"/proc/{pid}/cmdline").read_bytes():
                    found |= family(pid)
        return found

    def check(self, operation, result):
        """After a fault. `result` is the command's status, output and errors."""
        status, output, errors = result
        assert status <= 0 or errors.startswith("sbx: "), result
        if not self.home.names():
            assert operation in ("create", "rm") and self.home.leftovers() == []
            return
        synced = (output.split() or ["0"])[-1] if operation == "exec" else "0"
        self.sh("true" if not self.has_data else
                f"seq 99999 | cmp - ~/data; for n in $(seq {synced}); do "
                "printf -v text %9000d $n; read -rN9000 read <~/f$n; [[ $read = $text ]]; done")


@pytest.fixture
def scene(home, mount, web):
    """Its home is on a small disk."""
    home.path.mkdir()
    mount("-t", "tmpfs", "-o", "size=200m", "tmpfs", home.path)
    web.serve(home)
    web.seen()
    yield (scene := Scene(home))
    assert web.seen() == []
    scene.prepare("exec")
    home.sbx("policy", "allow", "network", "--sandbox", "box", "one.test")
    until(web.seen, "the same knock is heard once it is allowed")
    home.sbx("rm", "-f", "box")
    until(lambda: not scene.processes(), "no process is left")


def kill_during(scene, operation, part, delay):
    """Says whether the part was there to be killed while the command ran."""
    def find():
        seen.update(scene.processes())
        return command.pid if part == "sbx" else next(
            (pid for pid in alive(seen) if seen[pid].startswith(part)), None)

    seen = scene.processes()
    is_there = part == "sbx" or find()
    with scene.home.popen(*scene.commands[operation]) as command:
        while not is_there and command.poll() is None:
            time.sleep(0.005)
            is_there = find()
        time.sleep(delay)
        # A search of the processes can take longer than a whole rm.
        command.send_signal(signal.SIGSTOP)
        victim, was_hit = find(), False
        with suppress(ProcessLookupError):
            if victim and command.poll() is None:
                os.kill(victim, signal.SIGKILL)
                was_hit = True
        command.send_signal(signal.SIGCONT)
        outputs = command.communicate(timeout=PATIENCE)
    if was_hit and part != "sbx":
        until(lambda: not alive(seen), "no process is orphaned")
    scene.check(operation, (command.returncode, *outputs))
    until(lambda: alive(seen) <= set(scene.processes()), "no process is orphaned")
    return was_hit


@pytest.mark.vm
@pytest.mark.parametrize("operation, span", [
    ("create", 2), ("start", 2), ("exec", 0.5), ("stop", 0.3), ("rm", 0.03)])
def test_a_kill(scene, operation, span):
    chance = random.Random(operation)
    for part in PARTS * ROUNDS:
        delay = chance.uniform(0, span)
        for _ in range(10):
            scene.prepare(operation)
            if kill_during(scene, operation, part, delay):
                break
            delay /= 4
        else:
            pytest.fail(f"{part} was never caught at work")


def fill(folder, room=0):
    with suppress(OSError), open(folder / "ballast", "wb", buffering=0) as ballast:
        free = os.statvfs(folder)
        os.posix_fallocate(ballast.fileno(), 0, free.f_bavail * free.f_frsize - room)
    return folder / "ballast"


@pytest.mark.vm
def test_a_full_disk(scene):
    home, chance, refusals = scene.home, random.Random(1), 0
    for operation in [*scene.commands] * ROUNDS:
        for room in (0, chance.randrange(1, 60) << 12):
            scene.prepare(operation)
            ballast = fill(home.path, room)
            with home.popen(*scene.commands[operation]) as command:
                # A VM that runs waits for room.
                give_up = time.monotonic() + 4
                until(lambda: command.poll() is not None or time.monotonic() > give_up, "so")
                ballast.unlink()
                outputs = command.communicate(timeout=PATIENCE)
            assert command.returncode == 0 or re.search("disk is full|No space", outputs[1])
            until(lambda: "is full" not in home.attempt("exec", "box", "sync").stderr, "it goes on")
            refusals += command.returncode != 0
            scene.check(operation, (command.returncode, *outputs))
    assert refusals > 0


@pytest.mark.vm
def test_a_pull(stocked, mount):
    def interrupt(request, data):
        if not victims or not data or len(data) < 1 << 20:
            return False
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.end_headers()
        request.wfile.write(data[:chance.randrange(len(data))])
        time.sleep(chance.uniform(0, 0.05))
        victims.pop().kill()
        request.close_connection = True
        return True

    home, chance, victims = stocked, random.Random(1), []
    shelf = Shelf(Image(BUSYBOX, {"noise": chance.randbytes(4 << 20)}))
    shelf.meddle = interrupt
    small = home.folder / "small"
    small.mkdir()
    mount("-t", "tmpfs", "-o", "size=60m", "tmpfs", small)
    with http_server(shelf) as port:
        pull = ("template", "pull", name := f"127.0.0.1:{port}/noise:1")
        for _ in range(3 * ROUNDS):
            with home.popen(*pull) as command:
                victims.append(command)
                assert command.wait(PATIENCE) == -signal.SIGKILL
            assert "noise" not in home.sbx("template", "ls")
            ballast = fill(small, chance.randrange(4 << 20))
            assert re.search("disk is full|No space",
                             home.refusal(*pull, env={"SBX_STORE": str(small)}))
            ballast.unlink()
        home.sbx(*pull, env={"SBX_STORE": str(small)})
        size = home.sbx("run", "--rm", "-t", name, "shell", "--", "busybox", "wc", "-c", "/noise")
        assert size == f"{4 << 20} /noise\n"
    assert not [*home.store.glob(".scratch*"), *small.glob(".scratch*")]
