"""Shared folders."""

import os
import resource
import shutil
import sqlite3
import stat
from pathlib import Path

import pytest

from harness import git


def test_files_are_edited_on_either_side(box):
    path = box.workspace / "note"
    path.write_text("host\n")
    assert box.sh(f"cat {path}; echo guest >> note") == "host\n"
    assert path.read_text() == "host\nguest\n"


def test_sixty_alternating_commits_all_stay(box):
    repository = box.workspace / "repository"
    repository.mkdir()
    git(repository, "init", "-q")
    for turn in range(30):
        (repository / f"host{turn}").touch()
        git(repository, "add", "-A")
        git(repository, "commit", "-qm", "host")
        box.sh(f"touch guest{turn}; git add -A; git -c user.name=Test "
               "-c user.email=test@example.invalid commit -qm guest", "-w", repository)
    assert git(repository, "log", "--format=%s").split() == ["guest", "host"] * 30
    assert len(git(repository, "ls-files").split()) == 60
    assert box.sh("sudo git status --porcelain", "-w", repository) == ""


def test_fsync_locks_mmap_links_and_sqlite_work(box):
    box.python("""
import fcntl, mmap, os, sqlite3, time
os.mkdir("posix"); os.chdir("posix")
os.fsync(os.open(".", os.O_RDONLY))
for lock in (fcntl.flock, fcntl.lockf):
    with open("lock", "w") as held:
        lock(held, fcntl.LOCK_EX)
        if (child := os.fork()) == 0:
            held.close()
            lock(open("lock", "w"), fcntl.LOCK_EX)
            os._exit(0)
        time.sleep(0.3)
        assert os.waitpid(child, os.WNOHANG) == (0, 0)
    assert os.waitpid(child, 0)[1] == 0
with open("mapped", "w+b") as file:
    file.truncate(6)
    with mmap.mmap(file.fileno(), 6) as view:
        view[:] = b"mapped"
        view.flush()
os.link("mapped", "hard"); os.symlink("mapped", "soft")
for mode in ("delete", "wal"):
    database = sqlite3.connect(mode + ".db")
    assert database.execute("pragma journal_mode=" + mode).fetchone() == (mode,)
    database.executescript("create table t(n); insert into t values (7)")
    database.close()
""")
    folder = box.workspace / "posix"
    assert (folder / "soft").read_text() == "mapped" and (folder / "hard").stat().st_nlink == 2
    for name in ("delete.db", "wal.db"):
        assert sqlite3.connect(folder / name).execute("select n from t").fetchall() == [(7,)]


def test_sparse_and_large_files_attributes_sockets_and_removed_files_work(box):
    box.python("""
import os, socket
os.mkdir("more"); os.chdir("more")
large = os.open("large", os.O_RDWR | os.O_CREAT)
os.pwrite(large, b"end", 5 << 30)
assert os.lseek(large, 0, os.SEEK_DATA) == 5 << 30 and os.pread(large, 9, 5 << 30) == b"end"
data = os.urandom(5_000_000)
open("whole", "wb").write(data)
os.system("cp whole copy; fallocate -p -l 1M whole")
assert open("copy", "rb").read() == data and open("whole", "rb").read(9) == bytes(9)
os.setxattr("large", "user.note", b"kept")
assert os.listxattr("large") == ["user.note"]
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("socket"); server.listen(); client.connect("socket"); client.send(b"hello")
assert server.accept()[0].recv(9) == b"hello"
os.mkfifo("pipe"); pipe = os.open("pipe", os.O_RDWR); os.unlink("pipe")
assert os.fstat(pipe).st_nlink == 0
unnamed = os.open(".", os.O_TMPFILE | os.O_RDWR)
os.write(unnamed, b"linked")
assert open(f"/proc/self/fd/{unnamed}").read() == "linked"
os.link(f"/proc/self/fd/{unnamed}", "named", src_dir_fd=large, follow_symlinks=True)
""")
    folder = box.workspace / "more"
    assert (folder / "large").stat().st_blocks < 100 and (folder / "named").read_text() == "linked"
    assert os.getxattr(folder / "large", "user.note") == b"kept"
    os.setxattr(folder / "large", "user.note", b"changed")
    assert box.python("import os; print(os.getxattr('more/large', 'user.note'))") == "b'changed'\n"
    (folder / "large").unlink()


def test_no_setuid_bit_or_device_reaches_the_host(box):
    box.python("""
import os, stat
os.mkdir("modes"); os.chdir("modes"); os.umask(0)
open("changed", "w").close(); os.chmod("changed", 0o6751)
os.fchmod(os.open("by-descriptor", os.O_CREAT | os.O_WRONLY, 0o600), 0o4751)
os.close(os.open("created", os.O_CREAT | os.O_WRONLY, 0o6751))
os.mknod("node", stat.S_IFREG | 0o6751)
try:
    os.mknod("device", stat.S_IFBLK | 0o666, os.makedev(8, 0))
except PermissionError:
    pass
""", "-u", "root")
    modes = {path.name: path.stat().st_mode for path in (box.workspace / "modes").iterdir()}
    names = ["changed", "by-descriptor", "created", "node"]
    assert modes == dict.fromkeys(names, stat.S_IFREG | 0o751)


def test_a_symlink_never_reaches_a_host_file_outside(box):
    outside = box.home.folder / "outside"
    outside.write_text("dummy secret")
    (box.workspace / "inside").write_text("shared")
    for name, target in (("absolute", outside), ("relative", "../outside"), ("fine", "inside")):
        (box.workspace / name).symlink_to(target)
    assert box.sh("cat fine") == "shared"
    for name in ("absolute", "relative", "../outside"):
        assert box.attempt(f"cat {name}", "-u", "root").stdout == ""
    box.sh("echo x > absolute; mkdir /mnt/all; mount -t virtiofs share /mnt/all", "-u", "root")
    assert box.sh(f"ls -A /mnt/all{box.home.folder}; sudo umount /mnt/all") == "work\n"
    assert outside.read_text() == "dummy secret"


def test_qemu_and_the_file_server_have_separate_views(box):
    qemu = Path(f"/proc/{box.pid_of('qemu')}")
    server = Path(f"/proc/{box.pid_of('sbx-fs')}")
    assert (qemu / "root/vm/disks/writable.0").exists()
    assert not Path(f"{qemu}/root{box.home.folder}").exists()
    assert "disk.qcow2" not in (server / "mountinfo").read_text()
    assert str(box.workspace) in (server / "mountinfo").read_text()
    for namespace in ("user", "mnt", "pid", "net"):
        owners = (qemu, server, Path("/proc/self"))
        assert len({os.readlink(owner / "ns" / namespace) for owner in owners}) == 3
    status = (qemu / "status").read_text()
    assert "CapEff:\t0000000000000000" in status and "Seccomp:\t2" in status
    assert [line.split()[0] for line in (qemu / "net/route").open()] == ["Iface", "tap0"]


@pytest.fixture(scope="module")
def guarded(module_home):
    """Its workspace is the user's home folder, which holds SBX_HOME."""
    home = module_home
    home.path = home.workspace / "deep/sbx"
    home.env |= {"HOME": str(home.workspace), "SBX_HOME": str(home.path)}
    for name in ("docs/file", "extra/file", "work/a/locked/file", "work/single"):
        (home.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (home.folder / name).write_text("original")
    return home.create(
        "guarded", ".", "../docs:ro", "../extra:/mnt/extra", "a/locked:ro", "--mount", "single:ro"
    )


@pytest.mark.vm
@pytest.mark.parametrize("path", ["../docs/file", "a/locked/file", "single"])
def test_guest_root_cannot_write_a_read_only_path(guarded, path):
    target = (guarded.workspace / path).resolve()
    assert guarded.sh(f"cat {path}") == "original"
    result = guarded.attempt(f"""
        mkdir -p /mnt/all; mountpoint -q /mnt/all || mount -t virtiofs share /mnt/all
        cd /mnt/all{guarded.workspace} && echo control > control || exit 99
        for file in {target} /mnt/all{target}; do
            mount -o remount,rw $(stat -c %m $file)
            echo changed > $file; chmod 777 $file; ln $file link; mv $file moved; rm -f $file
        done
        mv a renamed""", "-u", "root")
    assert result.returncode == 1 and "Read-only file system" in result.stderr
    assert target.read_text() == "original" and target.stat().st_mode & 0o777 != 0o777
    assert not {"link", "renamed"} & set(os.listdir(guarded.workspace))


@pytest.mark.vm
def test_a_further_path_is_writable_at_its_target(guarded):
    guarded.sh("echo changed > /mnt/extra/file")
    assert (guarded.home.folder / "extra/file").read_text() == "changed\n"


@pytest.mark.vm
def test_our_own_folders_are_hidden_inside_a_workspace(guarded):
    assert (guarded.folder / "ca/ca.key").exists()
    for folder in ("deep/sbx", ".config/libsandbox", ".local/share/libsandbox"):
        assert guarded.sh(f"sudo ls -A {folder}") == ""
        assert "denied" in guarded.attempt(f"sudo touch {folder}/settings.json").stderr
    assert guarded.attempt("sudo mv deep elsewhere").returncode == 1


@pytest.mark.vm
def test_a_file_stays_read_only_when_the_host_replaces_it(guarded):
    (guarded.workspace / "draft").write_text("replaced")
    (guarded.workspace / "draft").rename(guarded.workspace / "single")
    result = guarded.attempt("cat single; echo changed > single", "-u", "root")
    assert (result.stdout, result.returncode) == ("replaced", 1)


@pytest.mark.vm
def test_a_read_only_folder_that_the_host_makes_anew_is_still_read_only(guarded):
    shutil.rmtree(guarded.workspace / "a")
    (guarded.workspace / "a/locked").mkdir(parents=True)
    assert "Read-only" in guarded.attempt("touch a/locked/new", "-u", "root").stderr
    assert "Read-only" in guarded.attempt("mv a b", "-u", "root").stderr


def test_a_shared_path_that_became_a_symlink_is_refused(home):
    (home.workspace / "part").mkdir()
    home.create("swapped", "part", "--no-start")
    (home.workspace / "part").rmdir()
    (home.workspace / "part").symlink_to(home.folder)
    result = home.attempt("start", "swapped")
    assert result.returncode == 1 and "has become a symlink" in result.stderr


@pytest.mark.vm
def test_odd_names_long_paths_and_a_read_only_workspace(home):
    home.path = home.folder / ("long, <é>" * 20) / ("h" * 200)
    home.env["SBX_HOME"] = str(home.path)
    workspace = home.folder / "it's <a> \"b\", $(c) & é\\\n--x"
    workspace.mkdir()
    script = 'printf %s "$PWD"; ! touch file 2>/dev/null'
    assert home.sbx("run", "shell", f"{workspace}:ro", "--", "sh", "-c", script) == str(workspace)
    assert home.names() == ["shell-it-s-a-b-c-e-x"]
    assert home.sbx("ls").count("\n") == 2


@pytest.mark.vm
def test_a_workspace_below_a_private_guest_folder_is_reachable(home):
    (home.workspace / "file").write_text("found")
    assert home.sbx("run", "shell", ".:/root/project", "--", "cat", "/root/project/file") == "found"


@pytest.mark.vm
def test_more_files_than_the_file_servers_descriptor_limit(home):
    limit = 1000
    box = home.create(
        "many", ".", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    )
    assert resource.prlimit(box.pid_of("sbx-fs"), resource.RLIMIT_NOFILE) == (limit, limit)
    for number in range(3 * limit):
        (home.workspace / f"host{number}").write_text("x")
    assert box.sh("cat host* | wc -c") == f"{3 * limit}\n"
    box.sh(f"for n in $(seq {3 * limit}); do echo > guest$n; done; ls -l > /dev/null")
    assert len(os.listdir(home.workspace)) == 6 * limit


@pytest.mark.vm
def test_an_ordinary_user_owns_what_the_sandbox_creates(home):
    uid = os.getuid()
    assert uid != 0
    script = "touch by-agent; sudo mkdir by-root; sudo touch by-root/x; sudo chown 5:5 by-root/x"
    home.sbx("run", "--rm", "shell", "--", "sh", "-ec", script)
    owners = {path.name: path.stat().st_uid for path in home.workspace.rglob("*")}
    assert owners == dict.fromkeys(["by-agent", "by-root", "x"], uid)
