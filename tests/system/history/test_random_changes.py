"""Whatever a sandbox does, and whenever it is killed, an undo gives the same tree back."""

import os
import random
import signal
import time
from glob import glob
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, alive, until, write_files
from trees import read_tree

VANDAL = (ROOT / "tests/support/vandal.py").read_text()
CALLS = {"write", "write_later", "mmap", "exchange", "chmod", "rename", "rename_over", "link",
         "symlink", "truncate", "mkdir", "unlink", "utime", "rmtree"}
SEEDS = int(os.environ.get("SBX_TEST_SEEDS", 0))


def plant_tree(folder):
    write_files(folder, {f"{top}{name}": f"{top}{name}\n" * 50
                         for top in ("", "d/", "d/d/", "e/", "e/f/", ".git/", ".vscode/")
                         for name in ("a", "b", "config", ".env")})
    (folder / "link").symlink_to("d/a")
    (folder / "e/a").chmod(0o755)
    (folder / "empty").mkdir()
    os.link(folder / "a", folder / "e/twin")
    return read_tree(folder)


def differences(folder, wanted):
    found = read_tree(folder)
    return {name: [tree.get(name, [None])[0] for tree in (found, wanted)]
            for name in found | wanted if found.get(name) != wanted.get(name)}


@pytest.mark.parametrize("isolation, seeds", [("process", 12), ("vm", 3)])
def test_an_undo_after_a_kill_at_any_moment_gives_the_same_tree(home, isolation, seeds):
    before = plant_tree(home.workspace)
    box = home.create("box", ".", "--isolation", isolation)
    for seed in range(SEEDS or seeds):
        chance = random.Random(seed)
        home.sbx("start", "box")
        processes = box.processes()
        with home.popen("exec", "box", "python3", "-c", VANDAL, str(seed), "100000") as vandal:
            calls = [vandal.stdout.readline() for _ in range(chance.randrange(1, 120))]
            # Either the keeper has time to finish, or it is the first to go.
            victims = ["sbx-supervisor"] if seed % 2 else ["sbx-keeper", "sbx-supervisor"]
            for pid in [pid for name in victims for pid in processes if processes[pid] == name]:
                if alive([pid]):
                    os.kill(pid, signal.SIGKILL)
            vandal.communicate()
        until(lambda: not alive(processes), "the sandbox is gone")
        assert all(calls), f"seed {seed}"
        # A busy machine can stall a change until it passes for a later one of the host's.
        max(home.path.glob("history/runs/*/journal"), key=os.path.getmtime).touch()
        home.sbx("undo")
        assert differences(home.workspace, before) == {}, f"seed {seed}"
        assert home.json("discard", "--all") == [], f"seed {seed}"


@pytest.mark.parametrize("is_later", [False, True])
def test_a_file_that_was_open_at_a_kill_is_left_only_if_it_changed_seconds_later(home, is_later):
    file = home.workspace / "notes"
    file.write_text("old\n")
    box = home.create("box", ".", "--isolation", "process")
    home.sbx("start", "box")
    processes = box.processes()
    script = "exec 3>>notes; echo new >&3; echo; sleep 600"
    with home.popen("exec", "box", "sh", "-c", script) as command:
        command.stdout.readline()
        os.kill(box.pid_of("sbx-keeper"), signal.SIGKILL)
        command.communicate()
    until(lambda: not alive(processes), "the sandbox is gone")
    journal, = home.path.glob("history/runs/*/journal")
    os.utime(journal, (file.stat().st_ctime - (3 if is_later else 1),) * 2)
    undo = home.attempt("undo")
    assert (undo.returncode, file.read_text()) == ((1, "old\nnew\n") if is_later else (0, "old\n"))
    assert ("left notes: it has been changed since" in undo.stderr) == is_later


def test_runs_of_random_changes_can_be_taken_back_and_done_again_one_by_one(either):
    home = either.home
    trees, seen = [plant_tree(home.workspace)], set()
    for seed in range(SEEDS or 6):
        seen |= set(home.sbx("exec", "box", "python3", "-c", VANDAL, str(seed), "90").split())
        trees.append(read_tree(home.workspace))
    assert seen == CALLS
    runs = [row["run"] for row in home.json("history") if row["kind"] == "command"]
    assert len(runs) == len(trees) - 1
    for seed, tree in list(enumerate(trees))[-2::-1]:
        home.sbx("undo")
        assert differences(home.workspace, tree) == {}, f"seed {seed}"
    for tree in trees[1:]:
        home.sbx("redo")
        assert differences(home.workspace, tree) == {}
    home.sbx("undo", "--since", str(runs[-1]))
    assert differences(home.workspace, trees[0]) == {}


def test_an_undo_that_is_killed_can_be_run_again(home):
    write_files(home.workspace, {f"d{n % 30}/f{n}": f"{n}\n" for n in range(1500)})
    before = read_tree(home.workspace)
    home.wrapped("rm -r d1*; mv d2 moved; sed -i s/$/changed/ d[3-9]/*")
    after = read_tree(home.workspace)
    for sign in ("d1", "d15", "d2"):
        with home.popen("undo") as undo:
            while not (home.workspace / sign).exists():
                assert undo.poll() is None
            undo.kill()
    assert read_tree(home.workspace) != before
    home.sbx("undo")
    assert differences(home.workspace, before) == {}
    home.sbx("redo")
    assert differences(home.workspace, after) == {}


def kill_while(pid, condition):
    """Kills the process at a moment when the condition holds."""
    def is_caught():
        os.kill(pid, signal.SIGSTOP)
        stat = Path(f"/proc/{pid}/stat")
        until(lambda: ") T " in stat.read_text(), "the process has stopped")
        holds = condition()
        os.kill(pid, signal.SIGKILL if holds else signal.SIGCONT)
        return holds

    deadline = time.monotonic() + PATIENCE
    while not (condition() and is_caught()):
        assert time.monotonic() < deadline


def kill_while_writable(pid, folder):
    kill_while(pid, lambda: folder.stat().st_mode & 0o200)


def test_a_read_only_folder_keeps_its_mode_if_the_keeper_is_killed_while_it_writes_there(home):
    before = plant_tree(home.workspace)
    box = home.create("box", ".", "--isolation", "process")
    home.sbx("start", "box")
    processes = box.processes()
    script = "chmod 500 d; echo; while :; do : > d/.mcp.json; rm d/.mcp.json; done"
    with home.popen("exec", "box", "sh", "-c", script) as command:
        command.stdout.readline()
        kill_while_writable(box.pid_of("sbx-keeper"), home.workspace / "d")
        command.communicate()
    until(lambda: not alive(processes), "the sandbox is gone")
    home.sbx("undo")
    assert differences(home.workspace, before) == {}


def test_a_read_only_folder_keeps_its_mode_if_an_undo_is_killed_while_it_writes_there(home):
    write_files(home.workspace, {f"d/f{n}": f"{n}\n" for n in range(1500)})
    (home.workspace / "d").chmod(0o555)
    before = read_tree(home.workspace)
    home.wrapped("for file in d/*; do echo more >> $file; done")
    with home.popen("undo") as undo:
        kill_while_writable(undo.pid, home.workspace / "d")
    note, = home.path.glob("loans/*")
    later = note.with_name("later")
    later.write_bytes(b"\2" + note.read_bytes()[1:])
    home.sbx("undo")
    assert list(home.path.glob("loans/*")) == [later]
    assert differences(home.workspace, before) == {}


@pytest.mark.parametrize("top, pattern", [
    pytest.param("path", "history/held/*/staged/*/f*", id="in the history"),
    pytest.param("workspace", ".vscode/f*", id="in its place"),
    pytest.param("workspace", ".sbx-draft-*/f*", id="on its way back"),
])
def test_a_folder_that_is_set_aside_by_a_copy_stays_whole_if_a_kill_finds_half(home, top, pattern):
    write_files(home.workspace, {f".vscode/f{n}": f"{n}\n" for n in range(200)})
    # A rename cannot move such a folder, as it cannot reach another file system.
    (home.workspace / ".vscode").chmod(0o555)
    before = read_tree(home.workspace)
    box = home.create("box", ".", "--isolation", "process")
    home.sbx("start", "box")
    processes = box.processes()
    script = "while mv .vscode x && mv x .vscode; do :; done"
    with home.popen("exec", "box", "sh", "-c", script) as command:
        kill_while(box.pid_of("sbx-keeper"), lambda: 0 < len(
            glob(pattern, root_dir=getattr(home, top), include_hidden=True)) < 200)
        command.communicate()
    until(lambda: not alive(processes), "the sandbox is gone")
    home.sbx("undo")
    assert differences(home.workspace, before) == {}
