"""Drives the real sbx, and looks at what it leaves on the host."""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from isolation import IS_MACHINE, ROOT, as_root, lock_images

BUILD = ROOT / os.environ.get("SBX_TEST_BUILD", "build")
STORE = ROOT / "build/test-store"
# An emulated machine is many times slower.
SLOWNESS = 5 if IS_MACHINE else 1
PATIENCE = 180 * SLOWNESS


def until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


def process_table():
    """pid -> (name, parent), without zombies."""
    table = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            head, tail = (entry / "stat").read_text().rsplit(")", 1)
        except (OSError, ValueError):
            continue
        state, parent = tail.split()[:2]
        if state != "Z":
            table[int(entry.name)] = (head.split("(", 1)[1], int(parent))
    return table


def family(pid):
    """pid -> name, for a process and all below it."""
    table = process_table()
    found = {pid: table[pid][0]}
    while more := {p: n for p, (n, parent) in table.items() if parent in found and p not in found}:
        found |= more
    return found


def alive(pids):
    return set(pids) & set(process_table())


def cpu_seconds(pids):
    fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids]
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def read_status(pid, field):
    """A number from the kernel's account of a process. Sizes are in KiB."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0])


def memory_holds(pid, *texts):
    """Those of the texts that are in a process's writable memory."""
    return as_root(search_memory, pid, texts)


def search_memory(pid, texts):
    found = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, modes = line.split()[:2]
            start, end = (int(edge, 16) for edge in span.split("-"))
            for at in range(start, end, 1 << 24) if "w" in modes and end - start < 1 << 31 else ():
                data = os.pread(memory.fileno(), min((1 << 24) + 1024, end - at), at)
                found |= {text for text in texts if text.encode() in data}
    return found


def files_with(folder, text):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return sorted(path.name for path in files if text.encode() in path.read_bytes())


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["git", *identity, *args], cwd=folder, env=env, text=True)


def on_host(home, *command):
    return subprocess.check_output(command, env=home.env, text=True, stderr=subprocess.DEVNULL)


def write_files(folder, files):
    """A value is text, or what to write as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def snapshot(folder):
    """Everything that a change to a file, or a passing visit to a folder, would alter."""
    stats = {path: path.lstat() for path in [folder, *folder.rglob("*")]}
    return {path: (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()}


def diagnose(home):
    """Its rows, by name."""
    result = home.attempt("diagnose", "--json")
    rows = {row["name"]: row for row in json.loads(result.stdout)}
    assert result.returncode == any(row["status"] == "fail" for row in rows.values())
    return rows


class Home:
    """One SBX_HOME. Commands get none of this machine's variables."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "home"
        self.workspace = folder / "work"
        self.workspace.mkdir()
        self.user = folder / "user"
        self.store = STORE
        self.program = [BUILD / "cli/sbx"]
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.user),
            "SBX_HOME": str(self.path),
            "SBX_STORE": str(STORE),
            "SBX_SANDBOX_MEMORY": "512m",
            "SBX_SANDBOX_CPUS": "1",
        }
        if IS_MACHINE:
            self.env |= {"SBX_VM_ACCEL": "kvm", "SBX_SANDBOX_CPUS": "2"}

    def popen(self, *args, env=None, text=True, **options):
        streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return subprocess.Popen(
            [*self.program, *args],
            env=self.env | (env or {}),
            text=text,
            **streams | {"cwd": self.workspace} | options,
        )

    def attempt(self, *args, input=None, patience=PATIENCE, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.popen(*args, **options) as process:
            try:
                outputs = process.communicate(input, timeout=patience)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, *outputs)

    def sbx(self, *args, **options):
        result = self.attempt(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def python(self, source):
        """Starts a script that can import the package."""
        env = self.env | {"PYTHONPATH": str(ROOT / "bindings/python")}
        return subprocess.Popen([sys.executable, "-uc", source], env=env, cwd=self.workspace,
                                text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def json(self, *args, **options):
        return json.loads(self.sbx(*args, "--json", **options))

    def wrap(self, script, *flags, **options):
        return self.attempt("wrap", *flags, "-c", script, **options)

    def wrapped(self, script, *flags, **options):
        return self.sbx("wrap", *flags, "--", "bash", "-ec", script, **options)

    def begin_wrap(self, script, *flags, **options):
        """Returns once the script has printed its first line."""
        process = self.popen("wrap", *flags, "-c", script, stdin=subprocess.PIPE, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process

    @contextmanager
    def proxy(self, *flags, **options):
        with self.popen("proxy", "--listen", "127.0.0.1:0", *flags, **options) as process:
            try:
                address = process.stdout.readline().strip()
                assert address, process.stderr.read()
                yield Proxy(self, address, process.stderr.readline().split()[1])
            finally:
                crashed = process.poll() is not None
                process.terminate()
            assert not crashed and process.wait(PATIENCE) == 0, process.stderr.read()

    @contextmanager
    def shell(self, kind, *flags, env=None):
        """Yields what runs a script in a VM, a process sandbox, a wrap, or beside a proxy."""
        if kind == "proxy":
            with self.proxy(*flags, env=env) as proxy:
                yield lambda script: proxy.run("bash", "-ec", script)
        elif kind == "wrap":
            yield lambda script: self.wrapped(script, *flags, env=env)
        else:
            box = self.create(f"in-{kind}", ".", "--isolation", kind, *flags, env=env)
            yield lambda script: box.sh(script, env=env)

    def records(self, *names, **wanted):
        lines = self.sbx("audit", "--json", *names).splitlines()
        return [row for row in map(json.loads, lines) if wanted.items() <= row.items()]

    def names(self):
        return self.sbx("ls", "-q").split()

    def leftovers(self):
        return sorted(path.name for path in self.path.glob("sandboxes/*"))

    def create(self, name, *args, **options):
        self.sbx("create", "--name", name, "shell", *args, **options)
        return Box(self, name)

    def clean(self):
        self.attempt("rm", "--all", "-f")
        if (self.path / "pool").exists():
            self.attempt("pool", "stop")
        if (self.path / "builder").exists():
            self.attempt("kit", "builder", "rm")

    def refusal(self, *args, **options):
        """What a command that must fail says."""
        result = self.attempt(*args, **options)
        assert result.returncode in (1, 2, 125) and not result.stdout, result
        return result.stderr

    def own_store(self, model=STORE, shares_host_cache=True):
        """Gives it a store that begins with the built-in images, and that it may change."""
        def share(source, target):
            try:
                os.link(source, target)
            except OSError:
                shutil.copy(source, target)

        self.store = self.folder / "store"
        passing = shutil.ignore_patterns(".*", "locks", "homes", "hosts")
        with lock_images(fcntl.LOCK_SH):
            shutil.copytree(model, self.store, ignore=passing, copy_function=share)
        if shares_host_cache:
            (self.store / "hosts").symlink_to(STORE / "hosts")
        self.env["SBX_STORE"] = str(self.store)
        return self


class Proxy:
    """A running `sbx proxy`, and clients on the host that use it."""

    def __init__(self, home, address, name):
        self.home, self.address, self.name = home, address, name
        self.env = home.json("proxy", "env", "--listen", address) | {"PATH": os.defpath}

    def attempt(self, *command, **options):
        options = dict(capture_output=True, text=True, cwd=self.home.workspace) | options
        return subprocess.run(command, env=self.env, timeout=PATIENCE, **options)

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def fetch(self, *arguments):
        body, status = self.run("curl", "-sS", "-w", " %{http_code}", *arguments).rsplit(" ", 1)
        return int(status), body

    def connect(self):
        host, port = self.address.split(":")
        return socket.create_connection((host, port), PATIENCE)

    def send(self, request):
        """All that it answers, up to the connection's end."""
        with self.connect() as client:
            client.sendall(request)
            return client.makefile("rb").read()

    def peak_memory(self):
        return read_status(self.home.json("inspect", self.name)["pid"], "VmHWM") << 10


class Box:
    def __init__(self, home, name):
        self.home = home
        self.name = name
        self.workspace = home.workspace
        self.folder = home.path / "sandboxes" / name

    def attempt(self, script, *flags, **options):
        return self.home.attempt("exec", *flags, self.name, "bash", "-c", script, **options)

    def sh(self, script, *flags, **options):
        return self.home.sbx("exec", *flags, self.name, "bash", "-ec", script, **options)

    def python(self, source, *flags):
        return self.home.sbx("exec", *flags, self.name, "python3", "-c", source)

    def begin(self, script, *flags, **options):
        """Returns once the script has printed its first line."""
        process = self.home.popen("exec", *flags, self.name, "bash", "-c", script, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def inspect(self):
        return self.home.json("inspect", self.name)

    def processes(self):
        return family(self.inspect()["pid"])

    def pid_of(self, prefix):
        return next(pid for pid, name in self.processes().items() if name.startswith(prefix))

    def restart(self):
        self.home.sbx("stop", self.name)
        self.home.sbx("start", self.name)
