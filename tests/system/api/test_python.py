"""What makes the Python package read like Python."""

import copy
import os
import pickle
import select
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

import libsandbox
from harness import PATIENCE, STORE, alive, family, until

FETCH = "curl -sS https://one.test/"


@pytest.fixture
def sandbox(either):
    with libsandbox.Client(either.home.path, STORE).open(either.name) as sandbox:
        yield sandbox


def test_run_redirects_as_subprocess_does(sandbox, tmp_path, capfd):
    script = "cat; printf 'a\\r\\n\\351'; echo b >&2"
    for options in (
        {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT},
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE},
        {"capture_output": True, "encoding": "latin-1"},
        {"capture_output": True, "errors": "backslashreplace"},
    ):
        ours, theirs = (run(script, shell=True, stdin=subprocess.DEVNULL, **options)
                        for run in (sandbox.run, subprocess.run))
        assert vars(ours) == vars(theirs)
    (tmp_path / "in").write_text("given")
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        sink.write("first ")
        sandbox.run("cat; echo shown >&2", shell=True, stdin=source, stdout=sink)
    assert (tmp_path / "out").read_text() == "first given"
    assert capfd.readouterr() == ("", "shown\n")
    for options in ({"input": "", "stdin": 0}, {"capture_output": True, "stdout": 1},
                    {"stdin": subprocess.PIPE}, {"shell": True}):
        with pytest.raises(libsandbox.InvalidError):
            sandbox.run(["true"], **options)


def test_a_timeout_keeps_the_output_and_kills(sandbox):
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        sandbox.run("echo $$; trap '' HUP TERM; sleep 900", shell=True, capture_output=True,
                    text=True, timeout=5)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, libsandbox.DeadlineError) and "after 5 seconds" in str(error)
    check = ["test", "-d", f"/proc/{int(error.stdout)}"]
    until(lambda: sandbox.run(check).returncode == 1, "it is gone")


def test_a_timeout_is_the_same_while_it_starts_and_for_wait(home_client):
    with home_client.wrap() as sandbox:
        with pytest.raises(subprocess.TimeoutExpired):
            sandbox.run(["true"], timeout=0.001)
        with pytest.raises(libsandbox.InvalidError, match="empty"):
            sandbox.run([])
        with sandbox.spawn(["cat"]) as process:
            with pytest.raises(subprocess.TimeoutExpired, match="cat"):
                process.wait(timeout=0.01)
            process.stdin.close()
            assert process.wait() == 0
        assert process.wait() == 0


def test_a_start_that_is_given_up_spoils_no_later_one(home_client):
    for number in range(40):
        with home_client.wrap() as sandbox:
            with suppress(subprocess.TimeoutExpired):
                sandbox.run(["true"], timeout=0.001 * (1 + number % 8))
            assert sandbox.run(["true"]).returncode == 0


def test_streams_are_files(sandbox):
    data = os.urandom(1 << 20)
    with sandbox.spawn("read a; echo $a; echo two; cat; echo end >&2", shell=True) as process:
        process.stdin.write(b"one\n")
        assert next(process.stdout) == b"one\n" and process.poll() is None
        assert process.communicate(data) == (b"two\n" + data, b"end\n")
        assert process.poll() == process.returncode == 0
    with sandbox.spawn("echo early; exec sleep 900", shell=True) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.communicate(timeout=3)
        process.terminate()
        assert process.communicate() == (b"early\n", b"") and process.returncode == 143


def test_closing_a_process_frees_its_readers(sandbox):
    before = threading.active_count()
    with sandbox.spawn(["sleep", "900"]) as process, pytest.raises(subprocess.TimeoutExpired):
        process.communicate(timeout=0.1)
    until(lambda: threading.active_count() <= before, "the threads end")


def test_files(sandbox):
    sandbox.files.write_text("/tmp/é b", "a first and longer text", mode=0o700)
    sandbox.files.write_bytes("empty", b"")
    sandbox.run("ln -s '/tmp/é b' /tmp/link; mkdir /tmp/folder; mkfifo /tmp/pipe", shell=True)
    sandbox.files.write_text("/tmp/link", "#!/bin/sh\necho ran")
    said = sandbox.run("'/tmp/é b'; stat -c%a /tmp/é*", shell=True, capture_output=True)
    assert said.stdout == b"ran\n700\n"
    with pytest.raises(libsandbox.NotFoundError, match="/tmp/absent/file"):
        sandbox.files.write_bytes("/tmp/absent/file", b"")
    assert sandbox.files.read_text("/tmp/link").endswith("ran")
    assert sandbox.files.read_bytes("empty") == b""
    with pytest.raises(libsandbox.NotFoundError):
        sandbox.files.read_bytes("/tmp/absent")
    for path in ("/tmp/folder", "/tmp/pipe", "/", "/tmp/"):
        with pytest.raises(libsandbox.Error):
            sandbox.files.read_bytes(path)
    for path in ("/tmp/folder", "/tmp/pipe", "/tmp/folder/"):
        with pytest.raises(libsandbox.Error):
            sandbox.files.write_bytes(path, b"")
    assert sandbox.run("ls /tmp/folder; ls /tmp/absent", shell=True,
                       capture_output=True).stdout == b""


def test_stats_count_the_whole_sandbox(sandbox, either):
    client = libsandbox.Client(either.home.path, STORE)
    (before,) = client.stats()
    burn = "import time\nheld = b'x' * (100 << 20)\nwhile time.process_time() < 1: pass\n"
    with sandbox.spawn(["python3", "-uc", burn + "print(); input()"]) as process:
        process.stdout.readline()
        (row,) = either.home.json("stats")
        assert row["name"] == "box" and row["processes"] == len(either.processes())
    assert row["cpu_ms"] - before["cpu_ms"] >= 500 and row["memory_bytes"] > 100 << 20


def test_a_paused_stream_holds_back_the_end(either):
    client = libsandbox.Client(either.home.path, STORE)
    events = []
    process = client.open("box").spawn("echo out; echo err >&2", shell=True)
    with pytest.raises(libsandbox.InvalidError):
        process.set_paused(True)
    process.watch(lambda event: events.append(event.kind.name))
    process.set_paused(True)
    process.wait()
    client.dispatch()
    assert events == ["STDERR"] and not select.select([client], [], [], 0)[0]
    process.set_paused(False)
    client.dispatch()
    assert events == ["STDERR", "STDOUT", "EXIT"]


def test_ctrl_c_in_a_handler_reaches_the_program(either):
    def interrupt(event):
        raise KeyboardInterrupt

    client = libsandbox.Client(either.home.path, STORE)
    with client.open("box").spawn(["true"]) as process, pytest.raises(KeyboardInterrupt):
        process.watch(interrupt)
        while select.select([client], [], [], PATIENCE)[0]:
            client.dispatch()


def test_an_approval_callback(routed, caplog):
    def decide(question):
        asked.append((question.sandbox, question.destination))
        return answers.pop(0)

    asked, answers = [], [True, False, "yes"]
    client = libsandbox.Client(routed.path, STORE)
    options = {"isolation": "process", "preset": "locked-down", "network_mode": "ask"}
    before = threading.active_count()
    with client.create(name="box", **options) as sandbox:
        early = sandbox.jobs.start(["sh", "-c", FETCH])
        until(sandbox.network.approvals, "it asks")
        sandbox.on_approval(decide)
        assert early.wait() == 0 and early.log().endswith(b"\nhello from one.test")
        # A no, what is no answer, and an exception.
        for _ in range(3):
            with sandbox.spawn(FETCH, shell=True) as process:
                assert b"not approved" in process.stdout.read()
        assert "'yes' is no answer" in caplog.text and "IndexError" in caplog.text
        answers.append("sandbox")
        result = sandbox.run(f"{FETCH}; {FETCH}", shell=True, capture_output=True)
        assert result.stdout == b"hello from one.test" * 2
    assert asked == [("box", "one.test:443")] * 5
    until(lambda: threading.active_count() <= before, "the callback's thread ends")


@pytest.mark.vm
def test_a_killed_scripts_sandboxes_go(home):
    source = """import libsandbox
client = libsandbox.Client()
kept = [client.create(ephemeral=True), client.wrap(), client.proxy()]
running = [sandbox.spawn(["sleep", "900"]) for sandbox in kept[:2]]
print(); input()"""
    with home.python(source) as process:
        assert process.stdout.readline() == "\n"
        pids = [pid for row in home.json("ls") for pid in family(row["pid"])]
        process.kill()
    until(lambda: not alive(pids) and not home.leftovers(), "all are gone")
    assert len(pids) > 8


def test_policies_and_kits_pickle_but_for_what_must_stay():
    policy = pickle.loads(pickle.dumps(libsandbox.Policy(allow_network="a.test")))
    assert policy.check_network("a.test") and not policy.check_network("b.test")
    assert isinstance(pickle.loads(pickle.dumps(libsandbox.Kits("./a"))), libsandbox.Kits)
    with pytest.raises(TypeError, match="build_secrets"):
        pickle.dumps(libsandbox.Kits(build_secrets={"id": "dummy"}))


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_handle_cannot_be_copied_out_of_its_owners_reach(home_client, duplicate):
    with home_client.wrap() as wrap:
        for handle in (home_client, wrap, wrap.network, libsandbox.Cancel()):
            with pytest.raises(TypeError, match="pickle"):
                duplicate(handle)
        twin = copy.copy(wrap)
        assert twin.run(["true"]).returncode == 0
    with pytest.raises(libsandbox.Error):
        twin.run(["true"])


def test_ctrl_z_suspends_a_command_that_allows_it(either):
    def go_on(event):
        kinds.append(event.kind)
        process.send_signal(signal.SIGCONT)

    kinds = []
    with libsandbox.Client(either.home.path, STORE, on_event=go_on).open(either.name) as sandbox:
        with sandbox.spawn(["sh", "-c", "kill -TSTP $$; exit 4"], terminal=(24, 80),
                           allow_suspend=True) as process:
            assert process.wait() == 4
    assert kinds == [libsandbox.EventKind.SUSPENDED]
