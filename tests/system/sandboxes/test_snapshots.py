"""Snapshots, forks and guest folders."""

import json
import os
import random
import signal
import subprocess
import time

import pytest

import libsandbox
from harness import Box, git, until, write_files

CA = "/usr/local/share/ca-certificates/proxy-ca.crt"


def layers(box):
    return sorted(box.folder.glob("*.qcow2"))


def room(box):
    return sum(path.stat().st_blocks * 512 for path in layers(box))


def names(box):
    return [row["name"] for row in box.home.json("snapshot", "ls", box.name)]


@pytest.mark.vm
def test_a_restore_undoes_the_loss_of_usr_and_leaves_the_workspace(home):
    box = home.create("box", ".", "--guest-dir", "build/out")
    assert "Guest folders build/out\n" in home.sbx("inspect", "box")
    box.sh("echo unflushed >~/note; echo old >build/out/x; echo old >shared")
    saved = home.attempt("snapshot", "save", "box", "good")
    assert saved.stdout == "good\n" and "workspace" in saved.stderr and "processes" in saved.stderr
    box.sh("echo new >build/out/x; echo new >shared; echo later >~/note; sudo rm -rf /usr || true")
    assert home.attempt("exec", "box", "ls").returncode == 127
    assert home.sbx("snapshot", "restore", "box") == "good\n"
    assert box.inspect()["status"] == "running"
    assert box.sh("cat ~/note build/out/x shared; python3 -c 'print(1)'") == (
        "unflushed\nold\nnew\n1\n")
    assert list((home.workspace / "build/out").iterdir()) == []


@pytest.mark.vm
def test_snapshots_outlive_restores_and_removed_ones_give_back_their_room(home):
    box = home.create("box")
    for number in "123":
        box.sh(f"cd; echo {number} >>log; dd if=/dev/urandom of=big bs=1M count=20 conv=notrunc")
        assert home.sbx("snapshot", "save", "box") == f"{number}\n"
    assert "--force" in home.refusal("snapshot", "save", "box", "2")
    with box.begin("echo; sleep 600") as busy:
        assert "in use" in home.refusal("snapshot", "restore", "box", "1")
        home.sbx("snapshot", "restore", "box", "1", "--force")
        assert busy.wait(60) != 0
    assert box.sh("cat ~/log") == "1\n"
    home.sbx("snapshot", "rm", "box", "1", "2")
    assert room(box) > 60 << 20
    home.sbx("stop", "box")
    home.sbx("snapshot", "restore", "box", "3")
    home.sbx("snapshot", "rm", "box", "3")
    assert names(box) == [] and len(layers(box)) == 1 and room(box) < 40 << 20
    assert box.sh("cat ~/log") == "1\n2\n3\n"


@pytest.mark.vm
def test_forks_diverge_have_their_own_identity_and_survive_their_parent(home):
    parent = home.create("parent", ".", "-e", "KEPT=yes", "-p", "18123:80")
    parent.sh("cd; echo both >log; head -c 30M /dev/urandom >big; "
              "echo 0123 | sudo tee /etc/machine-id")
    assert "18123" in home.attempt("fork", "parent", "one").stderr
    one = Box(home, "one")
    assert sum(path.stat().st_size for path in layers(one) if path.stat().st_nlink == 1) < 1 << 20
    look = (f"hostname; cat /etc/hostname /etc/machine-id; sha256sum <{CA}; echo $SANDBOX_ID; "
            "head -c 16 /dev/urandom | sha256sum")
    ours, theirs = (box.sh(look).splitlines() for box in (parent, one))
    assert theirs[:2] == ["one", "one"] and not set(ours) & set(theirs)
    bundle = one.sh("cat /etc/ssl/certs/ca-certificates.crt /etc/hosts")
    assert one.sh(f"cat {CA}") in bundle and "parent" not in bundle
    assert parent.sh(f"cat {CA}") not in bundle
    parent.sh("echo parent >>~/log")
    one.sh("echo one >>~/log")
    assert parent.sh("cat ~/log") == "both\nparent\n"
    digest = parent.sh("sha256sum ~/big")
    home.sbx("rm", "parent")
    one.restart()
    assert one.sh("cat ~/log; echo $KEPT; sha256sum ~/big") == "both\none\nyes\n" + digest
    assert len(layers(one)) == 1


@pytest.mark.vm
def test_a_clone_and_the_docker_disk_are_covered(home, docker_image):
    write_files(home.user, {".gitconfig": "[user]\nname = A User\nemail = user@example.invalid\n"})
    git(home.workspace, "init", "-qb", "main")
    git(home.workspace, "commit", "-qm", "first", "--allow-empty")
    box = home.create("box", ".", "--clone", "-t", "libsandbox/default-docker")
    change = "git commit -qm {0} --allow-empty; echo {0} | sudo tee /var/lib/docker/mark"
    box.sh(change.format("second"))
    home.sbx("snapshot", "save", "box", "then")
    box.sh(change.format("third"))
    home.sbx("stop", "box")
    home.sbx("fork", "box", "past", "--snapshot", "then")
    assert Box(home, "past").sh("sudo cat /var/lib/docker/mark") == "second\n"
    git(home.workspace, "fetch", "-q", "sandbox-past")
    assert git(home.workspace, "log", "--format=%s", "sandbox-past/main") == "second\nfirst\n"
    assert "has snapshots" in home.refusal("rm", "box")


@pytest.mark.vm
def test_a_kill_during_a_save_or_a_restore_leaves_one_state_whole(home, docker_image):
    """The root and the Docker disk always hold the same number."""
    chance = random.Random(8)
    box = home.create("box", "-t", "libsandbox/default-docker")
    files = "/mark /var/lib/docker/mark"
    box.sh(f"echo 0 | sudo tee {files}")
    began = time.monotonic()
    home.sbx("snapshot", "save", "box", "0")
    span = time.monotonic() - began
    for turn, verb in enumerate(["save", "restore"] * 3, 1):
        box.sh(f"echo {turn} | sudo tee {files}; sync")
        victim = box.inspect()["pid"] if verb == "save" and turn != 3 else None
        if verb == "restore":
            home.sbx("stop", "box")
        with home.popen("snapshot", verb, "box", str(turn) if verb == "save" else "0") as call:
            time.sleep(chance.uniform(0.05, 0.9 if verb == "save" else 0.3) * span)
            if victim:
                os.kill(victim, signal.SIGKILL)
            call.kill()
        first, second = box.sh(f"sudo touch /thawed; sudo cat {files}").split()
        assert first == second and first in ({str(turn)} if verb == "save" else {str(turn), "0"})
    home.sbx("stop", "box")
    newest = home.sbx("snapshot", "restore", "box")
    assert box.sh(f"sudo cat {files}") == newest * 2
    home.sbx("stop", "box")
    for layer in layers(box):
        assert subprocess.run(["qemu-img", "check", "-q", layer]).returncode in (0, 3)


@pytest.mark.vm
def test_a_snapshot_is_consistent_while_both_disks_are_written(home, docker_image):
    box = home.create("box", "-t", "libsandbox/default-docker")
    box.sh("sudo sh -c 'for n in $(seq 999999); do echo $n >>/a; echo $n >>/var/lib/docker/b; "
           "done'", "-d")
    until(lambda: box.attempt("sudo test -s /var/lib/docker/b").returncode == 0, "it writes")
    home.sbx("fork", "box", "copy")
    home.sbx("rm", "-f", "box")
    copy = Box(home, "copy")
    a, b = (copy.sh(f"sudo cat {path}").split() for path in ("/a", "/var/lib/docker/b"))
    assert b and len(a) - len(b) in (0, 1) and a == [str(n + 1) for n in range(len(a))]


def test_what_cannot_be_done_is_refused_by_name(home):
    (home.workspace / "link").symlink_to(home.folder)
    home.create("light", "--isolation", "process", "--no-start")
    box = home.create("box", "--no-start")
    (home.workspace / "file").touch()
    for arguments, cause in (
        (("snapshot", "save", "light"), "no disk"), (("fork", "light", "other"), "no disk"),
        (("snapshot", "save", "box", "../x"), "not a snapshot's name"),
        (("snapshot", "restore", "box"), "no snapshot"), (("fork", "box", "light"), "exists"),
        (("snapshot", "rm", "box", "x"), "snapshot ls"), (("fork", "box", "A/B"), "sandbox name"),
        (("fork", "box", "other", "--snapshot", "x"), "no snapshot 'x'"),
        (("create", "shell", ".", "--guest-dir", "../x"), "within the workspace"),
        (("create", "shell", ".", "--guest-dir", "file"), "is a file"),
        (("create", "shell", ".", "--guest-dir", "link/x"), "through a symlink"),
        (("create", "shell", ".:ro", "--guest-dir", "x"), "read-only"),
        (("create", "shell", ".", "--guest-dir", "x/y", "--deny-write", "x"), "cannot be enforced"),
        (("create", "shell", ".", "--guest-dir", "x", "--deny-write", "x/*"), "cannot be enforced"),
        (("create", "shell", ".", "--guest-dir", "x", "--isolation", "process"), "no disk"),
    ):
        assert cause in home.refusal(*arguments)
    for number in range(3):
        home.sbx("snapshot", "save", "box", "same", "--force")
        home.sbx("fork", "box", f"fork{number}")
    assert names(box) == ["same"] and len(layers(box)) == 2
    newer = json.dumps({"version": 2})
    (box.folder / "disks.json").write_text(newer)
    for arguments in (("snapshot", "save", "box"), ("start", "box")):
        assert "newer" in home.refusal(*arguments)
    assert (box.folder / "disks.json").read_text() == newer and len(layers(box)) == 2


@pytest.mark.vm
def test_python_saves_restores_and_forks(home, home_client):
    sandbox = home_client.create("shell", home.workspace, guest_dirs="target")
    assert sandbox.snapshots.save() == "1" and sandbox.snapshots.save("1", replace=True) == "1"
    sandbox.run(["touch", "target/made"], check=True)
    fork = sandbox.fork("other")
    sandbox.stop()
    assert fork.run(["ls", "target"], capture_output=True, text=True).stdout == "made\n"
    assert sandbox.snapshots.restore() == "1"
    assert sandbox.snapshots.list() == home.json("snapshot", "ls", sandbox.name)
    sandbox.snapshots.remove("1")
    with pytest.raises(libsandbox.NotFoundError):
        sandbox.snapshots.restore("1")
    assert fork.inspect()["guest_dirs"] == ["target"]
    keys = ("name", "status", "agent", "isolation", "accelerator", "workspaces")
    whole = [{key: row[key] for key in keys if key in row} for row in home_client.list()]
    assert home_client.list(brief=True) == whole and len(whole) == 2
