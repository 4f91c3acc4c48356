"""The C API and the Python package."""

import gc
import os
import re
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import libsandbox
from harness import BUILD, PATIENCE, ROOT, STORE, alive, until
from libsandbox import EventKind

SMALL = {"memory": "512m", "cpus": 1}


@pytest.fixture
def client(box):
    with libsandbox.Client(box.home.path, STORE) as client:
        yield client


@pytest.fixture
def sandbox(client, box):
    with client.open(box.name) as sandbox:
        yield sandbox


def test_the_library_does_not_link_libvirt():
    assert b"libvirt" in subprocess.check_output(["ldd", BUILD / "lib/sbx-vmm"])
    assert b"libvirt" not in subprocess.check_output(["ldd", BUILD / "lib/libsandbox.so"])


def test_the_examples_do_the_job_of_sbx_run(box, installed, tmp_path):
    (metadata,) = installed.rglob("libsandbox.pc")
    query = ["pkg-config", f"--define-variable=prefix={installed}", "--cflags", "--libs", metadata]
    flags = subprocess.check_output(query, text=True).split()
    subprocess.run(["gcc", ROOT / "examples/run.c", "-o", tmp_path / "run", *flags], check=True)
    env = box.home.env | {
        "LD_LIBRARY_PATH": str(metadata.parents[1]),
        "PYTHONPATH": str(ROOT / "bindings/python"),
    }
    for program in (
        [*box.home.program, "run", "shell", "--"],
        [tmp_path / "run"],
        [sys.executable, ROOT / "examples/run.py"],
    ):
        result = subprocess.run(
            [*program, "sh", "-c", "hostname; pwd; cat >&2; exit 3"],
            input="in", env=env, cwd=box.workspace, capture_output=True, text=True,
        )
        said = re.sub("sbx: shared is emulated.*\n", "", result.stderr)
        assert (result.returncode, said) == (3, "in")
        assert result.stdout == f"shared\n{box.workspace}\n"
    for name, most in (("run.c", 30), ("run.py", 10)):
        assert (ROOT / "examples" / name).read_text().count("\n") <= most


def test_run_is_like_subprocess(sandbox):
    result = sandbox.run(["sh", "-c", "cat; echo $A >&2"], input="é", env={"A": "b"},
                         capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "é", "b\n")
    with pytest.raises(subprocess.CalledProcessError):
        sandbox.run(["false"], check=True)
    with pytest.raises(libsandbox.DeadlineError):
        sandbox.run(["sleep", "900"], timeout=0.5)


def test_errors_have_types(client, sandbox):
    for kind, action in [
        (libsandbox.NotFoundError, lambda: client.open("absent")),
        (libsandbox.ExistsError, lambda: client.create(name="shared")),
        (libsandbox.CommandNotFoundError, lambda: sandbox.run(["absent"])),
        (libsandbox.LimitError, lambda: sandbox.run(["echo", "x" * 200_000])),
        (libsandbox.InvalidError, lambda: sandbox.run("echo text")),
        (libsandbox.InvalidError, lambda: sandbox.run(["echo", "a\0b"])),
        (libsandbox.InvalidError, lambda: client.create(name="cut\0short")),
        (libsandbox.InvalidError, lambda: client.create(cpus=2**32 + 1)),
        (libsandbox.InvalidError, lambda: client.create(reuse=True, ephemeral=True)),
        (libsandbox.InvalidError, lambda: sandbox._handle.call("sbx_sandbox_stop", 64, None)),
        (libsandbox.NotFoundError, lambda: sandbox.network.remove("absent.test")),
    ]:
        with pytest.raises(kind):
            action()
    assert [row["name"] for row in client.list()] == ["shared"]


def test_streams(sandbox):
    with sandbox.spawn(["sh", "-c", "read a; echo $a; echo err >&2; cat; kill $$"]) as process:
        with pytest.raises(libsandbox.DeadlineError):
            process.read(timeout=0.1)
        process.write(b"line\n")
        assert (process.read(), process.read(stderr=True)) == (b"line\n", b"err\n")
        process.close_input()
        assert (process.wait(), process.signal, process.read()) == (143, signal.SIGTERM, b"")
        with pytest.raises(libsandbox.ClosedError):
            process.write(b"late")
    with pytest.raises(libsandbox.InvalidError):
        process.read()


def test_a_cancelled_wait_leaves_the_process_running(sandbox):
    cancel = libsandbox.Cancel()
    with sandbox.spawn(["cat"]) as process:
        threading.Timer(0.2, cancel.trigger).start()
        with pytest.raises(libsandbox.CancelledError):
            process.wait(cancel=cancel)
        process.write(b"alive")
        assert process.read() == b"alive"
        process.kill()
        assert process.wait() == 137


def test_one_descriptor_serves_many_processes(client, sandbox):
    data = bytes(range(256)) * 8000
    outputs, statuses = {}, {}

    def begin(number):
        process = sandbox.spawn(["sh", "-c", f"cat; echo {number} >&2; exit {number}"])
        streams = outputs[number] = {EventKind.STDOUT: b"", EventKind.STDERR: b""}
        unsent = data

        def on_event(event):
            nonlocal unsent
            if event.kind is EventKind.WRITABLE:
                unsent = unsent[process.try_write(unsent):]
                if not unsent:
                    process.close_input()
            elif event.kind is EventKind.EXIT:
                statuses[number] = process.wait()
                process.close()
            else:
                streams[event.kind] += event.data

        process.watch(on_event)
        on_event(libsandbox.Event(EventKind.WRITABLE))

    for number in range(4):
        begin(number)
    while len(statuses) < 4:
        assert select.select([client], [], [], PATIENCE)[0]
        client.dispatch()
    assert select.select([client], [], [], 0)[0] == []
    for number in range(4):
        assert statuses[number] == number
        assert list(outputs[number].values()) == [data, b"%d\n" % number]


def test_a_denial_is_an_event(box):
    events = []
    sandbox = libsandbox.Client(box.home.path, STORE, on_event=events.append).open(box.name)
    sandbox.run(["curl", "-s", "http://a.test/", "http://a.test/"], capture_output=True)
    assert [(event.kind, event.sandbox, event.destination) for event in events] == [
        (EventKind.NETWORK_DENIED, "shared", "a.test:80")
    ]


def test_many_threads_share_a_handle_and_leak_no_descriptor(sandbox):
    def echo(number):
        return int(sandbox.run(["echo", str(number)], capture_output=True).stdout)

    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, range(64))) == list(range(64))
    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.vm
def test_a_cancelled_or_late_call_leaves_nothing(home):
    client = libsandbox.Client(home.path, STORE)
    cancel = libsandbox.Cancel()
    cancel.trigger()
    with pytest.raises(libsandbox.CancelledError):
        client.create(cancel=cancel)
    assert home.leftovers() == []
    sandbox = client.create(**SMALL)
    with pytest.raises(libsandbox.DeadlineError):
        sandbox.start(timeout=0.2)
    until(lambda: sandbox.inspect()["status"] == "stopped", "the boot is given up")


def test_a_handle_does_not_follow_its_name_to_a_new_sandbox(home):
    client = libsandbox.Client(home.path, STORE)
    old = client.create(name="twice")
    old.remove()
    client.create(name="twice")
    for action in (old.start, old.remove, old.inspect):
        with pytest.raises(libsandbox.NotFoundError):
            action()
    assert client.prune(dry_run=True)[0]["name"] == "twice"


def test_settings_and_mounts_from_python(home):
    client = libsandbox.Client(home.path, STORE)
    client.set_setting("sandbox.cpus", 3)
    assert client.get_setting("sandbox.cpus") == "3"
    mount = libsandbox.Mount(home.workspace, "/src", read_only=True)
    with client.create("shell", mount, allow_network=["A.test"], ephemeral=True) as sandbox:
        sandbox.network.deny("b.test")
        details = sandbox.inspect()
    assert (details["cpus"], details["workspaces"]) == (3, [f"{home.workspace}:/src:ro"])
    assert (details["network"]["allow"], details["network"]["deny"]) == (["a.test"], ["b.test"])
    assert home.leftovers() == []


def script(home, source):
    return home.python("import libsandbox, os, signal\nclient = libsandbox.Client()\n" + source)


@pytest.mark.vm
def test_ctrl_c_interrupts_a_script_that_ignores_sigchld(home):
    with script(home, """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with client.create(ephemeral=True) as sandbox:
        sandbox.run(["sh", "-c", "echo; sleep 900"])
except KeyboardInterrupt:
    print("interrupted")
""") as process:
        assert process.stdout.readline() == "\n"
        pid = home.json("ls")[0]["pid"]
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "interrupted\n"
    assert home.leftovers() == [] and not alive([pid])


def test_an_ephemeral_sandbox_that_never_ran_goes_with_its_killed_owner(home):
    with script(home, "kept = client.create(ephemeral=True); os.kill(os.getpid(), 9)") as process:
        process.wait()
    assert len(home.leftovers()) == 1
    assert home.names() == [] and home.leftovers() == []
