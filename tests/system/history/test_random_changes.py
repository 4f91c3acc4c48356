"""Whatever a sandbox does, and whenever it is killed, an undo gives the same tree back."""

import os
import random
import signal
from pathlib import Path

import pytest

from harness import ROOT, alive, until, write_files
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
        home.sbx("undo")
        assert differences(home.workspace, before) == {}, f"seed {seed}"
        assert home.json("discard", "--all") == [], f"seed {seed}"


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


def kill_while_writable(pid, folder):
    """Kills the process at a moment when it has made the read-only folder writable."""
    def is_caught():
        os.kill(pid, signal.SIGSTOP)
        stat = Path(f"/proc/{pid}/stat")
        until(lambda: ") T " in stat.read_text(), "the process has stopped")
        is_writable = folder.stat().st_mode & 0o200
        os.kill(pid, signal.SIGKILL if is_writable else signal.SIGCONT)
        return is_writable

    while not (folder.stat().st_mode & 0o200 and is_caught()):
        assert alive([pid])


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
    home.sbx("undo")
    assert differences(home.workspace, before) == {}
