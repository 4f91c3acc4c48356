"""Locks, appends and SQLite, across the wall of a VM."""

import fcntl
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import PATIENCE, until
from isolation import as_root, needs_real_root

COUNT = """
import fcntl, os, time
file = os.open("count", os.O_RDWR)
for _ in range(150):
    fcntl.{0}(file, fcntl.LOCK_EX)
    os.pwrite(file, b"%6d" % (int(os.pread(file, 6, 0)) + 1), 0)
    fcntl.{0}(file, fcntl.LOCK_UN)
    time.sleep(0.002)
"""
INSERT = """
import sqlite3, time
database = sqlite3.connect("db", timeout=120, isolation_level=None)
for _ in range(40):
    database.execute("insert into t select count(*), randomblob(3000) from t")
    time.sleep(0.02)
"""


@pytest.fixture
def place(box):
    return Path(tempfile.mkdtemp(dir=box.workspace))


def begin(box, place, source):
    """Returns once the source has printed its first line."""
    process = box.home.popen("exec", "-i", "-w", place, box.name, "python3", "-uc", source,
                             stdin=PIPE)
    assert process.stdout.readline(), process.stderr.read()
    return process


def on_both_sides(box, place, source):
    with begin(box, place, "print()\n" + source) as guest:
        subprocess.run([sys.executable, "-c", source], cwd=place, check=True)
        assert guest.wait(PATIENCE) == 0, guest.stderr.read()


def is_free(lock, path, *span):
    with path.open("r+") as file:
        try:
            getattr(fcntl, lock)(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *span)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_a_lock_holds_both_ways_and_a_waiter_gets_it(box, place, lock):
    source = f"""import fcntl, sys
file = open("lock", "r+")
try:
    fcntl.{lock}(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
except BlockingIOError:
    print("busy")
    fcntl.{lock}(file, fcntl.LOCK_EX)
print(file.read())
sys.stdin.readline()"""
    with (place / "lock").open("w") as held:
        getattr(fcntl, lock)(held, fcntl.LOCK_EX)
        waiter = begin(box, place, source)
        assert box.sh("echo others go on >other; cat other", "-w", place) == "others go on\n"
        held.write("written under the lock")
    with waiter:
        assert waiter.stdout.readline() == "written under the lock\n"
        assert not is_free(lock, place / "lock")
    until(lambda: is_free(lock, place / "lock"), "the lock ends with its process")


def test_posix_locks_have_ranges_owners_and_end_at_any_close(box, place):
    source = """import fcntl, os, struct, sys
file = open("lock", "w+")
fcntl.lockf(file, fcntl.LOCK_EX, 10, 10)
if os.fork() == 0:
    asked = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    found = struct.unpack("hhqqi", fcntl.fcntl(file, fcntl.F_GETLK, asked))
    print(found[2:] == (10, 10, os.getppid()))
    os._exit(0)
os.wait()
print("child gone")
sys.stdin.readline()
open("lock").close()
print("closed another")
sys.stdin.readline()"""
    with begin(box, place, "print()\n" + source) as guest:
        assert [guest.stdout.readline() for _ in range(2)] == ["True\n", "child gone\n"]
        assert is_free("lockf", place / "lock", 10, 0) and not is_free("lockf", place / "lock", 1,
                                                                       19)
        print(file=guest.stdin, flush=True)
        assert guest.stdout.readline() and is_free("lockf", place / "lock")


def test_a_signal_ends_the_wait_for_a_lock(box, place):
    with (place / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        script = """flock -w 0.3 lock true; echo $?; timeout -s KILL 0.3 flock lock true; echo $?
            flock lock echo got it & sleep 0.3; kill -STOP $!; sleep 0.3; kill -CONT $!
            echo; wait"""
        with box.begin(f"echo; {script}", "-w", place) as guest:
            assert [guest.stdout.readline() for _ in range(3)] == ["1\n", "137\n", "\n"]
            held.close()
            assert guest.stdout.read() == "got it\n"


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_whoever_gets_a_lock_sees_what_its_last_holder_wrote(box, place, lock):
    (place / "count").write_text("     0")
    on_both_sides(box, place, COUNT.format(lock))
    assert int((place / "count").read_text()) == 300


def test_both_sides_write_one_sqlite_database(box, place):
    database = sqlite3.connect(place / "db")
    database.execute("create table t(n, filler)")
    on_both_sides(box, place, INSERT)
    assert [n for n, in database.execute("select n from t order by n")] == list(range(80))
    assert database.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_one_side_at_a_time_has_a_database_in_wal_mode(box, place):
    source = f"""import sqlite3, subprocess, sys
database = sqlite3.connect("db", isolation_level=None)
database.executescript("pragma journal_mode=wal; create table t(n, filler)")
for other in [subprocess.Popen([sys.executable, "-c", {INSERT!r}]) for _ in range(2)]:
    assert other.wait() == 0
print(*database.execute("select count(distinct n) from t").fetchone())
sys.stdin.readline()"""
    with begin(box, place, "print()\n" + source) as guest:
        assert guest.stdout.readline() == "80\n", guest.stderr.read()
        # SQLite does not map the index of the log unless it can share this byte.
        with (place / "db-shm").open("r+") as index, pytest.raises(BlockingIOError):
            fcntl.lockf(index, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 128)
    database = sqlite3.connect(place / "db")
    assert database.execute("select count(*) from t").fetchall() == [(80,)]
    share = "import fcntl; fcntl.lockf(open('db-shm', 'r+'), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 128)"
    assert "BlockingIOError" in box.attempt(f'python3 -c "{share}"', "-w", place).stderr
    database.close()
    (place / "db-shm").touch()
    box.sh(f'python3 -c "{share}"', "-w", place)


def test_appends_from_both_sides_arrive_whole(box, place):
    source = """import os, time
log = os.open("log", os.O_RDWR | os.O_APPEND | os.O_CREAT)
for number in range(600):
    os.write(log, b"%d %d %s\\n" % (os.getuid(), number, b"x" * (number * 13)))
    time.sleep(0.001)"""
    on_both_sides(box, place, source)
    rows = [line.split(" ") for line in (place / "log").read_text().splitlines()]
    assert len(rows) == 1200 and all(len(text) == int(number) * 13 for _, number, text in rows)
    assert box.sh("wc -l <log", "-w", place) == "1200\n"


@pytest.mark.vm
@needs_real_root("it mounts a FUSE file system")
def test_a_slow_fsync_holds_up_no_other_request(home, remote):
    # The whole file system stands still here, and the history would wait to look at the open file.
    box = home.create("box", ".", remote.seen, "--no-history")
    source = """import os, sys
file = os.open("file", os.O_WRONLY | os.O_CREAT)
print()
sys.stdin.readline()
os.fsync(file)
print("synced")"""
    server = box.pid_of("sbx-fs")
    script = "echo; read; echo served >other; sync other; cat other"
    with begin(box, remote.seen, source) as guest, box.begin(script, "-i", stdin=PIPE) as other:
        time.sleep(0.3)
        as_root(os.kill, remote.pid, signal.SIGSTOP)
        try:
            print(file=guest.stdin, flush=True)
            until(lambda: len(os.listdir(f"/proc/{server}/task")) == 2, "the fsync has begun")
            assert other.communicate("\n", timeout=PATIENCE)[0] == "served\n"
            assert guest.poll() is None
        finally:
            as_root(os.kill, remote.pid, signal.SIGCONT)
        assert guest.stdout.readline() == "synced\n"
