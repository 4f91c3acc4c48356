"""diff, history, undo and redo."""

import asyncio
import os
import shutil
import subprocess
import time

import pytest

import libsandbox
import libsandbox.aio
from harness import git, until, write_files
from repositories import KINDS, PROCESS, commit, host_commit, subjects
from terminals import Terminal
from trees import changes, read_tree


@KINDS
def test_a_wiped_workspace_comes_back_after_its_sandbox_is_gone(home, repo, isolation):
    write_files(repo, {".gitignore": ".env\n", ".env": "KEY=dummy\n", "notes/today": "mine\n"})
    host_commit(repo, "unpushed")
    other = home.folder / "other"
    write_files(other, {"data": "kept\n"})
    before = read_tree(repo)
    home.sbx("run", "--rm", "--isolation", isolation, "shell", ".", other, "--", "bash", "-c",
             f"git clean -fdxq; rm -rf .git; echo lost > {other}/data")
    assert not (repo / ".env").exists() and not (repo / ".git/objects").exists()
    assert changes(home)[".env"] == "deleted"
    home.sbx("undo")
    assert read_tree(repo) == before and (other / "data").read_text() == "kept\n"
    assert subjects(repo, "main") == ["unpushed", "first"]


def test_a_diff_is_a_patch_and_sums_up_git_and_dependencies(home, repo):
    write_files(repo, {"a b": "one\ntwo\n", "gone": "old\n", "run": "x\n", "same": "same\n"})
    copy = shutil.copytree(repo, home.folder / "copy")
    home.wrapped("echo three >> 'a b'; rm gone; chmod +x run; echo same > same; ln -s run link;"
                 "mkdir -p src node_modules/x; printf new > src/new; touch node_modules/x/{1,2};"
                 "git branch side")
    stat = home.sbx("diff", "--stat")
    assert "modified  a b  +1 -0\n" in stat and "deleted   gone  +0 -1\n" in stat
    assert [line.split()[1] for line in stat.splitlines() if "changes)" in line] == [
        ".git/", "node_modules/"]
    assert "same" not in stat and not [path for path in changes(home) if ".git" in path]
    subprocess.run(["git", "apply"], input=home.sbx("diff"), text=True, cwd=copy, check=True)
    for folder in (copy, repo):
        shutil.rmtree(folder / "node_modules", ignore_errors=True)
    assert git(copy, "status", "-s", "-uall") == git(repo, "status", "-s", "-uall")
    assert (copy / "src/new").read_text() == "new" and os.access(copy / "run", os.X_OK)
    assert changes(home, "new", cwd=repo / "src") == {"src/new": "added"}


def test_no_name_or_content_reaches_the_terminal_raw(home):
    home.wrapped(r"printf '\e]0;x\a\r\xe2\x80\xae\xc2\x9b\n' | tee $'a\e[2J\nb' > .envrc;"
                 r"touch $'\xff'; exec -a $'\e[2J' true")
    for command in ("diff", "diff --stat", "history", "apply --all --dry-run", "undo", "redo"):
        result = home.attempt(*command.split())
        assert result.returncode == 0 and result.stdout
        assert (result.stdout + result.stderr).replace("\n", "").isprintable(), command
    assert "a\x1b[2J\nb" in changes(home, "--since", "1")


@KINDS
def test_an_undo_leaves_what_the_host_has_changed_since(home, isolation):
    work = home.workspace
    write_files(work, {"both": "old", "its": "old", "hosts": "old"})
    box = home.create("box", ".", "--isolation", isolation)
    with box.begin("echo new | tee both its made; read", "-i", stdin=subprocess.PIPE) as command:
        write_files(work, {"hosts": "during"})
        command.communicate("\n")
    write_files(work, {"both": "later", "made": "later"})
    assert changes(home) == {"both": "modified", "its": "modified", "made": "added"}
    assert "would have restored its" in home.attempt("undo", "--dry-run").stdout
    assert (work / "its").read_text() == "new\n"
    result = home.attempt("undo")
    assert result.returncode == 1 and "left both" in result.stderr and "left made" in result.stderr
    assert box.sh("cat both its hosts made") == "lateroldduringlater"
    home.sbx("undo", "-f")
    assert box.sh("cat both; ls") == "oldboth\nhosts\nits\n"
    home.sbx("redo")
    assert box.sh("cat both made") == "laterlater"


def test_a_git_folder_goes_back_whole_or_not_at_all(home, repo):
    home.wrapped(commit("agents"))
    host_commit(repo, "mine")
    state = read_tree(repo / ".git")
    result = home.attempt("undo")
    assert result.returncode == 1 and "left .git" in result.stderr
    assert read_tree(repo / ".git") == state
    home.sbx("undo", "-f")
    assert subjects(repo, "main") == ["first"]
    git(repo, "fsck", "--no-dangling")
    assert "also git, taken back" in home.sbx("history")
    home.sbx("redo")
    assert subjects(repo, "main") == ["mine", "agents", "first"]


def test_a_status_on_the_host_does_not_stand_in_the_way_of_an_undo(home, repo):
    home.wrapped(commit("agents"))
    os.utime(repo / "first", (5, 5))
    git(repo, "status")
    home.sbx("undo")
    assert subjects(repo, "main") == ["first"] and git(repo, "status", "-s") == ""


def test_no_symlink_leads_an_undo_or_a_diff_outside(home):
    outside = home.folder / "outside"
    write_files(outside, {"file": "private"})
    write_files(home.workspace, {"first/file": "old", "second/file": "old"})
    home.wrapped(f"rm -r first; ln -s {outside} first; echo new > second/file")
    home.wrapped(f"rm -r second; ln -s {outside} second", "--no-history")
    assert "private" not in home.sbx("diff")
    assert "left second/file" in home.attempt("undo").stderr
    home.attempt("undo", "-f")
    assert read_tree(outside) == {"file": ("-rw-r--r--", b"private")}
    assert (home.workspace / "first/file").read_text() == "old"


def test_runs_are_listed_and_chosen_by_number_sandbox_and_path(home):
    box = home.create("box", ".", *PROCESS)
    box.sh("touch one two")
    box.sh("ls")
    home.sbx("wrap", "touch", "three")
    job = home.sbx("exec", "-d", "box", "rm", "one").strip()
    home.sbx("wait", "box", job)
    rows = home.json("history")
    assert [(row["sandbox"], row["program"], row["added"], row["deleted"]) for row in rows] == [
        ("box", "rm", 0, 1), ("wrap", "touch", 1, 0), ("box", "bash", 2, 0)]
    first = str(rows[-1]["run"])
    assert changes(home, "--sandbox", "wrap") == {"three": "added"}
    assert changes(home, "--since", first) == {"two": "added", "three": "added"}
    home.sbx("undo", "--since", first, "two")
    assert os.listdir(home.workspace) == ["three"]
    assert "no sandbox" in home.refusal("undo", "--sandbox", "typo")
    assert "no run 99" in home.refusal("undo", "--since", "99")
    assert "takes a run's number" in home.refusal("diff", "--since", "x")
    assert home.json("history", cwd=home.folder.parent) == []


@KINDS
def test_a_write_through_any_hard_link_is_undone_under_every_name(home, isolation):
    write_files(home.workspace, {name: "mine" for name in ("old", "inside", "outside")})
    os.link(home.workspace / "old", home.workspace / "old-2")
    before = read_tree(home.workspace)
    box = home.create("box", ".", "--isolation", isolation)
    # The first write makes the history search for links, and the other two are newer than that.
    with box.begin("echo x >> old-2; ln inside inside-2; echo x >> inside-2; echo; read;"
                   "echo x >> outside-2", "-i", stdin=subprocess.PIPE) as command:
        os.link(home.workspace / "outside", home.workspace / "outside-2")
        command.communicate("\n")
    assert (home.workspace / "outside").read_text() == "minex\n"
    home.sbx("undo")
    assert read_tree(home.workspace) == {**before, "outside-2": before["outside"]}


@pytest.mark.parametrize("script", ["echo x >> node_modules/twin", "mv src .vscode"])
def test_links_in_a_dependency_folder_or_a_folder_that_becomes_held_are_undone(home, script):
    write_files(home.workspace, {"src/plain": "", "src/a": "mine", "node_modules/own": ""})
    for name in ("node_modules/twin", "src/b", "src/c", "src/d"):
        os.link(home.workspace / "src/a", home.workspace / name)
    before = read_tree(home.workspace)
    home.wrapped(script)
    assert read_tree(home.workspace) != before
    home.sbx("undo")
    assert read_tree(home.workspace) == before


@KINDS
def test_overlapping_commands_each_have_their_own_changes(home, repo, isolation):
    write_files(repo, {".envrc": "committed"})
    git(repo, "add", ".envrc")
    host_commit(repo, "direnv")
    write_files(repo, {".envrc": "edited"})
    box = home.create("box", ".", "--isolation", isolation)
    work = "echo; read; mkdir {0}; for n in {{1..9}}; do setsid touch {0}/$n & done; wait; {1}"
    with (box.begin(work.format("old", "git show HEAD:.envrc > .envrc; read"), "-i",
                    stdin=subprocess.PIPE) as older,
          box.begin(work.format("new", "read"), "-i", stdin=subprocess.PIPE) as newer):
        for command in (older, newer):
            command.stdin.write("\n")
            command.stdin.flush()
        until(lambda: len(list(repo.glob("*/[1-9]"))) == 18 and
              (repo / ".envrc").read_text() == "committed", "both have made their changes")
        for command in (older, newer):
            command.communicate("\n")
    runs = []
    for _ in home.json("history"):
        runs.append(sorted(changes(home)))
        home.sbx("undo")
    assert sorted(runs) == [[".envrc", *(f"old/{n}" for n in range(1, 10))],
                            [f"new/{n}" for n in range(1, 10)]]


def test_a_jobs_log_has_a_summary_only_with_a_terminal(home):
    box = home.create("box", ".", *PROCESS)
    for flags in ("-d", "-dt"):
        box.sh(f"echo {flags} | tee file .envrc", flags)
        home.sbx("wait", "box")
    assert home.sbx("logs", "box", "1") == "-d\n"
    assert home.sbx("logs", "box", "2").count("sbx: 1 file changed, and 1 file is held") == 1


def test_the_history_follows_a_workspace_that_is_moved(home):
    write_files(home.workspace, {"old/file": "mine"})
    home.wrapped("rm file", cwd=home.workspace / "old")
    new = (home.workspace / "old").rename(home.workspace / "new")
    home.sbx("undo", cwd=new)
    assert (new / "file").read_text() == "mine"


def test_the_history_can_be_turned_off_and_files_are_still_held(home):
    home.wrapped("touch one .envrc", "--no-history")
    home.sbx("settings", "set", "history.enabled", "false")
    home.wrapped("touch two")
    assert home.json("history") == [] and changes(home) == {".envrc": "added*"}
    assert sorted(os.listdir(home.workspace)) == ["one", "two"]


@KINDS
def test_a_change_that_cannot_be_kept_is_refused(home, isolation):
    for name in ("one", "two", "three", "node_modules/big"):
        write_files(home.workspace, {name: os.urandom(400_000).hex()})
    before = read_tree(home.workspace)
    home.sbx("settings", "set", "history.max_size", "2m")
    box = home.create("box", ".", "--isolation", isolation)
    result = box.attempt("for name in one two three; do echo > $name; done; rm -r node_modules")
    assert "Disk quota exceeded" in result.stderr and "history.max_size" in result.stderr
    assert (home.workspace / "three").read_bytes() == before["three"][1]
    assert not (home.workspace / "node_modules").exists()
    assert "not kept" in home.sbx("diff", "--stat")
    assert "left node_modules" in home.attempt("undo").stderr
    assert read_tree(home.workspace).items() >= {
        name: before[name] for name in ("one", "two", "three")}.items()


def test_a_full_disk_refuses_the_change(home, mount):
    write_files(home.workspace, {"file": "x" * 3_000_000})
    (home.path / "history").mkdir(parents=True)
    mount("-t", "tmpfs", "-o", f"size=1m,mode=700,uid={os.getuid()}", "none", home.path / "history")
    result = home.wrap("echo > file")
    assert result.returncode == 1 and "cannot be kept" in result.stderr
    assert (home.workspace / "file").stat().st_size == 3_000_000


def test_the_oldest_runs_go_first_and_a_content_is_kept_once(home):
    def size():
        (row,) = [row for row in home.json("df") if row["type"] == "history"]
        return row["size_bytes"]

    content = os.urandom(400_000).hex()
    write_files(home.workspace, {f"copy{n}": content for n in range(4)})
    home.wrapped("for name in copy*; do echo >> $name; done")
    # It has the old content and the new one.
    assert 1_600_000 < size() < 2_000_000
    home.sbx("settings", "set", "history.max_size", "2m")
    for name in ("one", "two"):
        write_files(home.workspace, {name: os.urandom(400_000).hex()})
        home.sbx("wrap", "truncate", "-s0", name)
    assert [row["program"] for row in home.json("history")] == ["truncate"] * 2
    home.sbx("settings", "set", "history.max_age", "1s")
    time.sleep(1.1)
    home.sbx("prune", "--dry-run")
    assert size() > 1_600_000
    home.sbx("prune", "-f")
    assert size() < 100_000 and home.json("history") == []


def test_the_history_of_a_later_release_is_refused_and_left_alone(home):
    home.wrapped("touch file")
    write_files(home.path, {"history/history.json": {"version": 2}})
    before = read_tree(home.path / "history")
    for command in (("undo",), ("wrap", "rm", "file")):
        assert "newer" in home.refusal(*command)
    assert read_tree(home.path / "history") == before and (home.workspace / "file").exists()


def test_no_sandbox_reaches_the_history(home):
    write_files(home.workspace, {"file": "dummy-old-content" * 9999})
    home.wrapped("rm file")
    result = home.wrap(f"grep -r dummy-old {home.path}; rm -rf {home.path}/history",
                       "--allow-write", home.folder, "--allow-read", home.folder)
    assert "dummy-old" not in result.stdout
    home.sbx("undo")
    assert (home.workspace / "file").exists()


def test_a_terminal_gets_one_summary_and_a_pipe_none(home):
    terminal = Terminal(home, "wrap", "-c", "touch a b .envrc")
    terminal.expect(b"2 files changed, and 1 file is held back from the host (.envrc). To review: "
                    b"sbx diff  To release: sbx apply PATH  To take back: sbx undo")
    assert terminal.finish() == 0
    assert home.wrap("touch c").stderr == ""


@KINDS
def test_changes_holds_and_refusals_are_events_and_records(home, home_client, isolation):
    events = []
    client = libsandbox.Client(on_event=events.append)
    policy = libsandbox.Policy(home.workspace, deny_write="locked")
    with client.create("shell", home.workspace, isolation=isolation, policy=policy) as box:
        box.run("touch a b .envrc locked; touch locked", shell=True, stderr=subprocess.DEVNULL)
        kinds = libsandbox.EventKind
        (refused,), (held,), (changed,) = (
            [event for event in events if event.kind == kind]
            for kind in (kinds.CHANGE_REFUSED, kinds.FILE_HELD, kinds.FILES_CHANGED))
        assert refused.path == f"{home.workspace}/locked" and "To allow it" in refused.message
        assert held.path == f"{home.workspace}/.envrc"
        assert (changed.run, changed.files, changed.held) == (box.history()[0].id, 2, 1)
        until(lambda: home.records(box.name, type="changes", files="2"), "it is on record")
        assert home.records(box.name, type="hold", path=held.path)
        assert len(home.records(box.name, type="refusal", path=refused.path)) == 1


def test_python_reviews_and_takes_back(home, home_client):
    work = home.workspace
    write_files(work, {"old": "one\n"})
    with home_client.wrap(work, policy=libsandbox.Policy(work, hold="*.sh")) as box:
        box.run(["bash", "-c", r"echo two > old; touch $'\xff' run.sh .envrc"], check=True)
        assert box.changes() == [
            libsandbox.Change(".envrc", "added", held=True), libsandbox.Change("old", "modified"),
            libsandbox.Change("run.sh", "added", held=True), libsandbox.Change("\udcff", "added")]
        assert box.changes("old", patches=True)[0].patch.endswith("-one\n+two\n")
        assert [change.path for change in box.apply("run.sh") + box.discard(".")] == [
            "run.sh", ".envrc"]
        write_files(work, {"old": "mine\n"})
        assert [change.left for change in box.undo("old")] == [True]
    workspace = home_client.workspace(work)
    assert [run.kind for run in workspace.history()] == ["discard", "apply", "command"]
    workspace.undo(since=workspace.history()[-1].id, force=True)
    assert read_tree(work) == {"old": ("-rw-r--r--", b"one\n")}

    async def redo():
        async with libsandbox.aio.Client() as client:
            return await client.workspace(work).redo()

    assert asyncio.run(redo()) and (work / "old").read_text() == "mine\n"
    with home_client.wrap(work, history=False) as box:
        box.run(["touch", "unkept"])
    assert workspace.history()[0].kind == "redo"
    with pytest.raises(libsandbox.NotFoundError):
        home_client.workspace(work / "absent").changes()


@pytest.mark.vm
def test_a_restore_of_a_snapshot_offers_the_workspace_too(home, home_client):
    box = home.create("box", ".")
    box.sh("touch before")
    home.sbx("snapshot", "save", "box", "then")
    box.sh("touch after; rm before")
    assert "--workspace" in home.attempt("snapshot", "restore", "box").stderr
    assert os.listdir(home.workspace) == ["after"]
    terminal = Terminal(home, "snapshot", "restore", "box")
    terminal.expect(b"[y/N]")
    terminal.type(b"y\n")
    terminal.expect(b"Take back its changes to the workspace")
    terminal.type(b"y\n")
    assert terminal.finish() == 0 and os.listdir(home.workspace) == ["before"]
    home.sbx("redo")
    home.sbx("snapshot", "restore", "box", "then", "--workspace")
    assert os.listdir(home.workspace) == ["before"]
    home.sbx("redo")
    assert len(home_client.open("box").snapshots.restore_workspace("then")) == 2
    assert os.listdir(home.workspace) == ["before"]
