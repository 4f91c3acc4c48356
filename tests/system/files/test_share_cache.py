"""The guest caches a share, and still sees what the host changes."""

import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, git, until, write_files
from isolation import as_root, needs_real_root

CHURN = ROOT / "tests/support/churn.py"
GIT = "git -c user.name=Test -c user.email=test@example.invalid"
REQUESTS = "awk '/-requests/ { print $2 }' /proc/interrupts"
# It prints the value of each line, or for "EXPRESSION => VALUE" waits until the two are equal.
EVALUATOR = """
import ctypes, mmap, os, select, struct, sys, time
libc = ctypes.CDLL(None)
events = libc.inotify_init()
def watch(path):
    return libc.inotify_add_watch(events, path.encode(), 0xfce)
def read(path):
    return open(path).read() if os.path.exists(path) else None
def take(count):
    found = []
    while len(found) < count and select.select([events], [], [], 20)[0]:
        data = os.read(events, 65536)
        while data:
            number, mask, cookie, size = struct.unpack_from("iIII", data)
            found.append((number, mask, cookie, data[16:16 + size].rstrip(b"\\0").decode()))
            data = data[16 + size:]
    return found
print("ready", flush=True)
for line in sys.stdin:
    source, _, wanted = line.partition(" => ")
    deadline = time.monotonic() + 20
    while (value := eval(source)) != eval(wanted or "value") and time.monotonic() < deadline:
        time.sleep(0.005)
    print(repr(value), flush=True)
"""
MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
CREATE, DELETE, DELETE_SELF, MOVE_SELF, IS_FOLDER = 0x100, 0x200, 0x400, 0x800, 0x40000000


class Program:
    """A process that keeps running inside, so that no new command brings it up to date."""

    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "ready\n", process.stderr.read()

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        return eval(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def comes_to(self, source, wanted):
        assert self(f"{source} => {wanted!r}") == wanted


@contextmanager
def running(box, folder):
    with box.home.popen("exec", "-i", "-w", folder, box.name, "python3", "-c", EVALUATOR,
                        stdin=subprocess.PIPE) as process:
        yield Program(process)


@pytest.fixture
def place(box):
    return Path(tempfile.mkdtemp(dir=box.workspace))


def rewrite_unseen(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def check_every_kind_of_change(box, seen, changed):
    """`seen` is the folder inside, and `changed` is where the host changes it."""
    path = changed / "file"
    with running(box, seen) as inside:
        assert inside("read('file'), os.listdir()") == (None, [])
        for text in ("first", "a longer one", "s", "same"):
            path.write_text(text)
            inside.comes_to("read('file'), os.listdir()", (text, ["file"]))
        inside("(kept := open('file', 'rb', 0)).read()")
        rewrite_unseen(path, "size")
        inside.comes_to("os.pread(kept.fileno(), 9, 0)", b"size")
        path.chmod(0o600)
        inside.comes_to("os.stat('file').st_mode & 0o777", 0o600)
        write_files(changed, {"draft": "renamed"})
        (changed / "draft").rename(path)
        inside.comes_to("read('file'), os.pread(kept.fileno(), 9, 0)", ("renamed", b"size"))
        before = changed.stat()
        path.unlink()
        os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
        inside.comes_to("os.path.exists('file'), os.listdir()", (False, []))
    path.touch()
    for text in ("one", "two", "six"):
        rewrite_unseen(path, text)
        assert box.sh("cat file", "-w", seen) == text


def test_each_kind_of_change_reaches_a_running_program_and_the_next_command(box, place):
    check_every_kind_of_change(box, place, place)


def test_what_is_warm_costs_no_request(box, place):
    write_files(place, {f"folder{number % 10}/file{number}": "x" for number in range(500)})
    look = f"find . -type f -size +1; for n in $(seq 200); do test ! -e absent$n; done; {REQUESTS}"
    script = "; ".join([look] * 3)
    before, after = map(int, box.sh(script, "-w", place).split()[-2:])
    assert after - before < 20 < before


def test_a_mapping_and_a_working_folder_follow_the_host(box, place):
    write_files(place, {"old/deep/file": "before"})
    with running(box, place / "old/deep") as inside:
        inside("(view := mmap.mmap(os.open('file', 0), 6, prot=mmap.PROT_READ))[:]")
        (place / "old").rename(place / "new")
        inside.comes_to("libc.getcwd(b := ctypes.create_string_buffer(999), 999) and b.value",
                        bytes(place / "new/deep"))
        with (place / "new/deep/file").open("r+") as file:
            file.write("edited")
        inside.comes_to("view[:], read('file')", (b"edited", "edited"))


def test_a_change_through_a_link_outside_the_share_is_seen(box, place):
    write_files(place, {"file": "old"})
    os.link(place / "file", box.home.folder / place.name)
    with running(box, place) as inside:
        assert inside("read('file'), os.stat('file').st_size") == ("old", 3)
        (box.home.folder / place.name).write_text("longer")
        assert inside("os.stat('file').st_size, read('file')") == (6, "longer")


def test_a_change_through_a_new_link_outside_the_share_is_seen(box, place):
    write_files(place, {"one": "old", "two": "old"})
    look = "stat -c '%s %h %a' one"
    assert box.sh(f"cat one; {look}", "-w", place) == "old3 1 644\n"
    for name in ("one", "two"):
        link = box.home.folder / f"{place.name}-{name}"
        with running(box, place) as inside:
            assert inside(f"os.stat({name!r}).st_size") == 3
            os.link(place / name, link)
            link.write_text("longer")
            link.chmod(0o600)
            if name == "one":
                assert box.sh(f"{look}; cat one", "-w", place) == "6 2 600\nlonger"
            else:
                inside.comes_to("read('one') and os.stat('two').st_size", 6)


def test_an_open_that_looks_no_name_up_hides_no_change(box, place):
    write_files(place, {"file": "old"})
    with running(box, place) as inside:
        assert inside("os.fstat(kept := os.open('file', os.O_PATH)).st_size") == 3
        os.link(place / "file", box.home.folder / place.name)
        (box.home.folder / place.name).write_text("longer")
        inside("os.open(f'/proc/self/fd/{kept}', os.O_RDONLY)")
        assert box.sh("stat -c %s file", "-w", place) == "6\n"


def check_writes_through_a_mapping(box, path):
    """Only the first of these writes changes the file's time, and none raises an event."""
    path.write_text("old")
    read = f"cat {path} {path} {path}"
    assert box.sh(read) == "old" * 3
    with running(box, path.parent) as inside, path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as view:
            assert view[:] == b"old"
            for text in ("one", "two", "six"):
                view[:] = text.encode()
                assert box.sh(f"date -r {path} +%s%N; {read}") == (
                    f"{path.stat().st_mtime_ns}\n{text * 3}")
            view[:] = b"ten"
            assert inside(f"read({path.name!r})") == "ten"
            view[:] = b"end"
    assert box.sh(read) == "end" * 3


def test_writes_through_a_mapping_that_stays_open_are_seen(box, place):
    check_writes_through_a_mapping(box, place / "file")
    os.link(place / "file", place / "unleased")
    check_writes_through_a_mapping(box, place / "unleased")


@pytest.mark.vm
def test_writes_through_a_mapping_on_a_tmpfs_are_seen(home, mount):
    mount("-t", "tmpfs", "none", home.workspace)
    check_writes_through_a_mapping(home.create("box", "."), home.workspace / "file")


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_working_folder_is_found_in_a_place_that_the_guest_has_not_seen(box, place, is_edited):
    write_files(place, {"old/deep/file": "before"})
    moved = place / "far/away/new"
    with running(box, place / "old/deep") as inside:
        assert inside("read('file'), watch('.')") == ("before", 1)
        moved.parent.mkdir(parents=True)
        (place / "old").rename(moved)
        if is_edited:
            (moved / "deep/file").write_text("edited")
        box.sh("true")
        assert inside("read('file'), os.mkdir('made')") == (
            "edited" if is_edited else "before", None)
        inside.comes_to("libc.getcwd(b := ctypes.create_string_buffer(999), 999) and b.value",
                        bytes(moved / "deep"))
    assert (moved / "deep/made").is_dir()


@pytest.mark.vm
@pytest.mark.parametrize("share", ["../notes", "../notes:/mnt/notes:ro", "notes:/mnt/notes",
                                   "notes:/mnt/notes:ro"])
@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_file_that_is_shared_by_itself_follows_the_hosts_editor(home, share, is_added_later):
    path = (home.workspace / share.split(":")[0]).resolve()
    seen = "/mnt/notes" if ":" in share else str(path)
    path.write_text("first")
    box = home.create("box", ".", *[share] * (not is_added_later))
    if is_added_later:
        box.sh("cat notes || true")
        home.sbx("mount", "box", share)

    def save(text):
        write_files(path.parent, {"draft": text})
        (path.parent / "draft").rename(path)

    for text in ("other", "a longer one"):
        save(text)
        assert box.sh(f"stat -c %s {seen}; cat {seen}") == f"{len(text)}\n{text}"
    path.rename(path.with_name("backup"))
    path.write_text("made anew")
    assert box.sh(f"cat backup >/dev/null || true; cat {seen}") == "made anew"
    with running(box, home.workspace) as inside:
        assert inside(f"(kept := open({seen!r})).name") == seen
        save("live")
        inside.comes_to(f"read({seen!r})", "live")
        assert inside("kept.read()") == "made anew"
    path.unlink()
    assert box.attempt(f"cat {seen}").returncode == 1
    path.symlink_to(home.path / "settings.json")
    assert box.attempt(f"cat {seen}").returncode == 1
    save("back")
    box.attempt(f"mount -o remount,rw {seen}; echo ' and more' >>{seen}", "-u", "root")
    assert box.sh(f"cat {seen}") == path.read_text()
    assert path.read_text() == ("back" if share.endswith(":ro") else "back and more\n")


def test_the_hosts_changes_raise_the_events_that_they_raise_on_the_host(box, place):
    write_files(place, {"watched/old": "", "unwatched/far": ""})
    folder = place / "watched"
    with running(box, place) as inside:
        assert inside("watch('watched'), watch('watched/old')") == (1, 2)

        def check(*wanted):
            events = inside(f"take({len(wanted)})")
            assert [(number, mask, name) for number, mask, _, name in events] == list(wanted)
            return events

        (folder / "new").write_text("text")
        check((1, CREATE, "new"), (1, MODIFY, "new"), (1, CLOSE_WRITE, "new"))
        (folder / "old").chmod(0o600)
        check((1, ATTRIB, "old"), (2, ATTRIB, ""))
        (folder / "old").rename(folder / "moved")
        left, came, _ = check((1, MOVED_FROM, "old"), (1, MOVED_TO, "moved"), (2, MOVE_SELF, ""))
        assert left[2] == came[2] != 0
        (folder / "moved").unlink()
        check((2, ATTRIB, ""), (2, DELETE_SELF, ""), (2, 0x8000, ""), (1, DELETE, "moved"))
        (place / "unwatched/far").rename(folder / "near")
        (folder / "near").rename(box.home.folder / place.name)
        check((1, MOVED_TO, "near"), (1, MOVED_FROM, "near"))
        (folder / "sub").mkdir()
        check((1, CREATE | IS_FOLDER, "sub"))
        (folder / "sub").rmdir()
        check((1, DELETE | IS_FOLDER, "sub"))
        # The guest's own change raises its events once, and no echo follows.
        inside("os.rename('watched/new', 'watched/own')")
        check((1, MOVED_FROM, "new"), (1, MOVED_TO, "own"))
        shutil.rmtree(folder)
        check((1, DELETE, "own"), (1, DELETE_SELF, ""), (1, 0x8000, ""))
    assert os.listdir(place) == ["unwatched"]


def test_a_move_is_seen_though_the_guest_forgets_the_folder_at_its_other_end(box, place):
    write_files(place, {"watched/leaving": "", "source/coming": "", "target/other": ""})
    with running(box, place) as inside:
        inside("watch('watched'), os.stat('source').st_size, os.stat('target').st_size")
        server = box.pid_of("sbx-fs")
        os.kill(server, signal.SIGSTOP)
        (place / "source/coming").rename(place / "watched/coming")
        (place / "watched/leaving").rename(place / "target/leaving")
        shutil.rmtree(place / "source")
        shutil.rmtree(place / "target")
        os.kill(server, signal.SIGCONT)
        assert [event[1::2] for event in inside("take(2)")] == [
            (MOVED_TO, "coming"), (MOVED_FROM, "leaving")]


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_flood_of_changes_is_all_seen(box, place, is_watched):
    write_files(place, {f"old{number}": "old" for number in range(3000)})
    with running(box, place) as inside:
        assert inside("{read(name) for name in os.listdir()}") == {"old"}
        inside(f"{is_watched} and libc.inotify_add_watch(events, b'.', {DELETE})")
        for number in range(0, 3000, 2):
            (place / f"old{number}").chmod(0o400)
            (place / f"old{number + 1}").unlink()
        inside.comes_to("[os.stat(name).st_mode & 0o777 for name in os.listdir() "
                        "if os.path.exists(name)].count(0o400), os.path.exists('old2999')",
                        (1500, False))
        assert not is_watched or inside("len({event[3] for event in take(1500)})") == 1500


@pytest.mark.vm
def test_lost_events_lose_no_change(home):
    write_files(home.workspace, {"file": "old", "gone": "", "a": "", "b": "", "held/x": ""})
    box = home.create("box", ".")
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    server = box.pid_of("sbx-fs")
    with running(box, home.workspace) as inside:
        state = "kept.seek(0) or kept.read(), [os.path.exists(n) for n in ('gone', 'new', 'held')]"
        inside("watch('held'), (kept := open('file', 'rb', 0)).name")
        assert inside(state) == (b"old", [True, False, True])
        os.kill(server, signal.SIGSTOP)
        for number in range(limit + 2):
            os.utime(home.workspace / "ab"[number % 2])
        rewrite_unseen(home.workspace / "file", "new")
        (home.workspace / "gone").rename(home.workspace / "new")
        shutil.rmtree(home.workspace / "held")
        os.kill(server, signal.SIGCONT)
        inside.comes_to(state, (b"new", [False, True, False]))


def count_watches(pid):
    return subprocess.getoutput(f"cat /proc/{pid}/fdinfo/*").count("inotify wd")


@pytest.mark.vm
def test_a_spent_watch_limit_costs_no_change(home):
    box = home.create("box", ".")
    server = box.pid_of("sbx-fs")
    lower = f"""import ctypes, os
assert ctypes.CDLL(None).setns(os.open("/proc/{server}/ns/user", 0), 0) == 0
open("/proc/sys/user/max_inotify_watches", "w").write("0")"""
    subprocess.run([sys.executable, "-c", lower], check=True)
    (home.workspace / "unwatched").mkdir()
    before = count_watches(server)
    with running(box, home.workspace / "unwatched"):
        assert count_watches(server) <= before
    check_every_kind_of_change(box, home.workspace / "unwatched", home.workspace / "unwatched")


@pytest.mark.vm
@needs_real_root("it mounts a FUSE file system")
def test_a_file_system_that_raises_no_events_costs_no_change(home, remote):
    box = home.create("box", ".", remote.seen)
    check_every_kind_of_change(box, remote.seen, remote.behind)


@pytest.mark.vm
@pytest.mark.parametrize("seed", [1, 2])
def test_after_random_changes_from_both_sides_the_trees_are_equal(home, seed):
    box = home.create("box", ".", "--cpus", str(seed))
    home.sbx("cp", CHURN, "box:/tmp/churn.py")

    def on_host(*args):
        return subprocess.check_output([sys.executable, CHURN, *map(str, args)], text=True,
                                       cwd=home.workspace)

    def inside(*args):
        return home.sbx("exec", "box", "python3", "/tmp/churn.py", *map(str, args))

    changes, sizes = [], []
    with box.begin("python3 /tmp/churn.py watch", "-i", stdin=subprocess.PIPE) as watcher:
        for turn in range(12):
            with box.begin(f"echo; python3 /tmp/churn.py change {seed}.{turn} 400") as guest:
                # In every other turn the two sides work at the same time.
                while turn % 2 and guest.poll() is None:
                    changes.append(on_host("change", f"{seed}.{turn}.{len(changes)}", 100))
                changes.append(guest.communicate(timeout=PATIENCE)[0])
            assert json.loads(inside("describe")) == json.loads(on_host("describe")), turn
            changes.append(on_host("change", f"{seed}.{turn}.alone", 300))
            tree = json.loads(on_host("describe"))
            assert json.loads(inside("describe")) == tree, turn
            sizes.append(len(tree["listed"]))
        assert watcher.poll() is None
    assert sum(map(int, changes)) > 3000 and max(sizes) > 10


def test_no_commit_is_lost_when_both_sides_commit_at_once(box, place):
    git(place, "init", "-qb", "main")
    git(place, "commit", "-qm", "first", "--allow-empty")
    # Each commit also changes its side's own file, and takes along whatever else has changed.
    # Neither side gets more than three commits ahead, so they compete on a machine of any speed.
    loop = f"""for n in $(seq 25); do
        until (($(cat $1 2>/dev/null) + 3 >= n || SECONDS > {PATIENCE})); do sleep 0.01; done
        echo $n >$0.draft; mv $0.draft $0
        until git add $0 && {GIT} commit -qam "$0 $n" --allow-empty; do
            sleep 0.0$((RANDOM % 9))
        done
    done 2>>$2"""
    log = box.home.folder / f"{place.name}.log"
    with subprocess.Popen(["bash", "-c", loop, "host", "guest", log], cwd=place,
                          env={"PATH": os.defpath}):
        box.home.sbx("exec", "-w", place, box.name, "bash", "-c", loop, "guest", "host",
                     "/tmp/git.log")
    subjects = git(place, "log", "--format=%s").splitlines()
    assert set(subjects) == {"first"} | {f"{side} {n + 1}" for side in ("host", "guest")
                                         for n in range(25)}
    assert sum(one[0] != other[0] for one, other in zip(subjects, subjects[1:])) > 3
    assert git(place, "show", "main:host", "main:guest") == "25\n25\n"
    assert git(place, "fsck", "--no-dangling") == ""
    complaints = log.read_text() + box.sh("cat /tmp/git.log")
    assert "Stale" not in complaints and "bad object" not in complaints


@pytest.mark.parametrize("setting", ["index.version=2", "index.version=4", "sha256"])
def test_gits_index_stays_valid_on_both_sides(box, place, setting):
    git(place, "init", "-q", *["--object-format=sha256"] * (setting == "sha256"))
    git(place, "config", *(setting.split("=") if "=" in setting else ("index.version", "3")))
    write_files(place, {f"folder/{'long' * number}name": "" for number in range(20)})
    git(place, "add", "-A")
    # This command lists each file whose record in the index is out of date, and mends nothing.
    assert box.sh("git diff-files --name-only; git fsck --no-dangling 2>/dev/null", "-w",
                  place) == ""
    box.sh("echo inside >added; git add added", "-w", place)
    assert git(place, "diff-files", "--name-only") == git(place, "fsck", "--no-dangling") == ""
    assert f"uid: {os.getuid()}" in git(place, "ls-files", "--debug", "added")
    assert "uid: 1000" in box.sh("git ls-files --debug added", "-w", place)
    rewrite_unseen(place / "added", "edited\n")
    until(lambda: (place / "added").chmod(0o644) or git(place, "diff-files"), "git sees its ctime")
    assert box.sh("git diff-files --name-only", "-w", place) == "added\n"


@needs_real_root("it gives a folder to another group")
def test_gits_index_stays_valid_in_a_teams_folder(box, place):
    as_root(os.chown, place, -1, 4343)
    as_root(os.chmod, place, 0o2775)
    git(place, "init", "-q")
    write_files(place, {"first": ""})
    git(place, "add", "-A")
    assert box.sh("git diff-files --name-only; echo >second; git add second", "-w", place) == ""
    assert git(place, "diff-files", "--name-only") == ""
    assert git(place, "ls-files", "--debug").count("gid: 4343") == 2
