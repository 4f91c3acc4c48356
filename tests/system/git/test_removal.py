"""Removing a sandbox loses no work in git."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import PATIENCE, files_with, git
from repositories import PROCESS, commit, host_commit, in_vm, subjects, tree_of

ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add"


def kept(repo, said):
    """The newest subject under each ref that a removal has named."""
    refs = re.findall(r"stay for 30 days at (\S+)", said)
    return sorted(subjects(repo, ref)[0] for ref in refs)


@pytest.mark.parametrize("verbs", [(["rm", "aa"], ["rm", "bb"]), (["prune"], ["prune"])])
def test_of_two_removals_at_once_one_keeps_the_commits(home, repo, verbs):
    home.create("aa", *PROCESS, "--branch", "aa").sh(commit("precious"))
    home.create("bb", *PROCESS, "--branch", "bb").sh("git merge -q aa")
    home.sbx("stop", "aa", "bb")
    for process in [home.popen(*verb) for verb in verbs]:
        process.communicate(timeout=PATIENCE)
    (left,) = home.names()
    assert subjects(repo, left)[0] == "precious"


@pytest.mark.parametrize("work, cause, undo", [
    ("echo work >first; git add first; printf first >first", "staged", "git reset -q"),
    ("git worktree add -q ~/side; touch ~/side/new", "in the worktree", "rm ~/side/new"),
    (f"git switch -q --detach; {commit('a')}; git tag a; git tag -d a; git switch -q mine",
     "on no branch", "git branch saved HEAD@{1}"),
    (f"git worktree add -q --detach ~/side; cd ~/side; {commit('a')}", "on no branch",
     "git -C ~/side switch -qc saved"),
    ("touch a; git stash -qu; touch b; git stash -qu; git branch saved stash@{0}", "stashes",
     "git branch saved-too stash@{1}"),
], ids=["staged", "worktree", "detached", "detached-worktree", "older-stash"])
def test_rm_and_prune_keep_a_sandbox_with_work(home, repo, work, cause, undo):
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(work)
    home.sbx("stop", "box")
    assert cause in home.refusal("rm", "box")
    assert home.sbx("prune") == "" and box.inspect()["status"] == "stopped"
    box.sh(undo)
    home.sbx("rm", "box")


def test_commits_on_a_head_that_the_host_detached_count(home, repo):
    box = home.create("box", *PROCESS, "--branch", "mine")
    git(tree_of(box), "switch", "-q", "--detach")
    host_commit(tree_of(box), "detached")
    assert "on no branch" in home.refusal("rm", "box")
    assert kept(repo, home.attempt("rm", "-f", "box").stderr) == ["detached"]


def test_a_worktree_that_only_a_plain_sandbox_has_counts(home, repo):
    box = home.create("box", ".", *PROCESS)
    box.sh("git worktree add -q ~/side; touch ~/side/new")
    assert "in the worktree" in home.refusal("rm", "box")
    box.sh("cd ~/side; git add new; git commit -qm new")
    home.sbx("rm", "box")
    assert subjects(repo, "side")[0] == "new"


@pytest.mark.parametrize("add", [f"{ADD_SUBMODULE} $0 sub", "git clone -q $0 sub; git add sub"],
                         ids=["added", "embedded"])
def test_commits_in_a_submodule_count_and_are_kept(home, repo, add):
    library = home.folder / "library"
    git(home.folder, "clone", "-q", repo, library)
    box = home.create("box", ".", f"{library}:ro", *PROCESS, "--branch", "other")
    box.sh(f"sh -ec '{add}' {library}; git commit -qm sub; touch sub/new")
    assert "changes in the submodule sub" in home.refusal("rm", "box")
    box.sh(f"cd sub; rm new; {commit('deep')}; cd ..; git commit -qam moved")
    assert "commits in the submodule sub" in home.refusal("rm", "box")
    assert kept(repo, home.attempt("rm", "-f", "box").stderr) == ["deep"]


def test_a_submodule_without_work_is_no_obstacle(home, repo):
    git(repo, *ADD_SUBMODULE.split()[1:], repo, "sub")
    git(repo, "commit", "-qm", "sub")
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh("git -c protocol.file.allow=always submodule -q update --init; test -e sub/first")
    home.sbx("rm", "box")


@pytest.mark.parametrize("flags", [["--branch", "mine", *PROCESS], in_vm(["--clone"])],
                         ids=["branch", "clone"])
def test_a_forced_removal_keeps_commits_for_30_days(home, repo, flags):
    old, young = (f"refs/sandboxes/removed/{day}/x/y" for day in ("2020-01-01", "2999-01-01"))
    box = home.create("box", *flags)
    for ref in (old, young):
        git(repo, "update-ref", ref, "HEAD")
    box.sh(f"{commit('a')}; git switch -q --detach HEAD~; {commit('b')}; git switch -q -")
    home.sbx("stop", "box")
    said = home.attempt("rm", "-f", "box").stderr
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    assert kept(repo, said) == ["a", "b"] and home.names() == []
    refs = git(repo, "for-each-ref")
    assert young in refs and old not in refs and "mine" not in git(repo, "branch")


def test_prune_tidies_after_a_killed_throwaway_sandbox(home, repo):
    before = git(repo, "for-each-ref")
    for branch, script in (("idle", "true"), ("busy", commit("a"))):
        with home.popen("run", "--rm", "shell", *PROCESS, "--branch", branch, "--", "sh", "-c",
                        f"{script}; echo; sleep 999") as process:
            process.stdout.readline()
            assert home.sbx("prune") == ""
            process.send_signal(signal.SIGKILL)
        result = home.attempt("prune")
    assert "unmerged commits on busy" in result.stderr and "idle" not in git(repo, "branch")
    git(repo, "merge", "-q", "busy")
    assert [row["resource"] for row in home.json("prune")] == ["worktree"]
    git(repo, "reset", "-q", "--hard", "HEAD~")
    assert git(repo, "for-each-ref") == before and not (repo / ".sbx").exists()
    assert list(home.path.glob("worktrees/*")) == list(repo.glob(".git/worktrees/*")) == []


@pytest.mark.parametrize("ending", [f"git switch -qc side; {commit('a')}", "git checkout -q HEAD~"])
def test_a_clean_sandbox_on_another_branch_has_no_uncommitted_changes(home, repo, ending):
    host_commit(repo, "second")
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(f"{ending}; echo more >>first")
    assert "uncommitted" in home.refusal("rm", "box")
    home.sbx("stop", "box")
    assert home.json("prune", "--dry-run") == []
    box.sh("git checkout -q first")
    home.sbx("rm", "box")


def test_a_worktree_that_git_has_removed_is_no_obstacle(home, repo):
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(commit("a"))
    git(repo, "merge", "-q", "mine")
    git(repo, "worktree", "remove", tree_of(box))
    assert home.refusal("exec", "box", "true").startswith("sbx: the worktree of sandbox 'box' has")
    assert home.attempt("rm", "box").stderr == "" and home.names() == []
    assert subjects(repo, "mine")[0] == "a" and git(repo, "for-each-ref", "refs/sandboxes") == ""


def test_a_stash_outlasts_the_users_own_worktree(home, repo):
    linked = home.folder / "linked"
    git(repo, "worktree", "add", "-q", linked, "other")
    assert "stash" in home.wrap("echo more >>first; git stash -qm note", cwd=linked).stderr
    git(repo, "worktree", "remove", linked)
    git(repo, "worktree", "add", "-q", linked, "other")
    assert kept(repo, home.wrap("true", cwd=linked).stderr) == ["On"]


def test_a_forced_removal_after_a_move_keeps_commits_in_a_file(home, repo):
    home.create("box", *PROCESS, "--branch", "mine").sh(f"git switch -q --detach; {commit('a')}")
    home.sbx("stop", "box")
    home.workspace = moved = repo.rename(home.folder / "moved")
    command = home.attempt("rm", "-f", "box").stderr.split("run: git ")[1]
    git(moved, *shlex.split(command))
    assert subjects(moved, "--glob=refs/sandboxes/rescued") == ["a", "first"]


def fetch_from_clone(said):
    """Follows the advice of a removal that has set a sandbox aside."""
    subprocess.run(shlex.split(said.split("run: ")[-1]), check=True)


@pytest.mark.vm
@pytest.mark.parametrize("fate", ["moved", "deleted"])
def test_a_clone_without_a_repository_is_set_aside(home, repo, fate):
    box = home.create("box", "--clone")
    home.sbx("secret", "set", "github", "--sandbox", "box", input="dummy-of-the-clone")
    box.sh(commit("a"))
    home.workspace = moved = repo.rename(home.folder / "moved")
    said = home.attempt("rm", "-f", "box").stderr
    assert f"no repository is at {repo}" in said and home.names() == []
    assert files_with(home.path, "dummy-of-the-clone") == []
    assert [row["count"] for row in home.json("df") if row["type"] == "rescued"] == [1]
    if fate == "moved":
        moved.rename(repo)
    else:
        git(home.folder, "init", "-q", repo)
    home.workspace = repo
    fetch_from_clone(said)
    home.sbx("start", "box")
    git(repo, "fetch", "-q", "sandbox-box")
    assert subjects(repo, "sandbox-box/main") == ["a", "first"]
    assert "rescued" not in home.sbx("df")


@pytest.mark.vm
def test_commits_that_only_a_snapshot_has_are_set_aside(home, repo):
    box = home.create("box", "--clone")
    box.sh(commit("a"))
    home.sbx("snapshot", "save", "box", "then")
    box.sh("git reset -q --hard HEAD~")
    fetch_from_clone(home.attempt("rm", "-f", "box").stderr)
    home.sbx("snapshot", "restore", "box", "then")
    home.sbx("snapshot", "rm", "box", "then")
    assert kept(repo, home.attempt("rm", "-f", "box").stderr) == ["a"]
    assert list(home.path.glob("rescued/sandboxes/*")) == []


@pytest.mark.vm
def test_a_clone_that_cannot_be_read_stays_for_30_days(home, repo):
    box = home.create("box", "--clone")
    box.sh(f"{commit('a')}; mv .git/HEAD ~")
    assert "cannot tell" in home.refusal("rm", "box")
    fetch_from_clone(home.attempt("rm", "-f", "box").stderr)
    assert box.sh("mv ~/HEAD .git; git log -1 --format=%s") == "a\n"

    home.sbx("stop", "box")
    (home.path / "sandboxes/box/sandbox.json").write_text("{")
    assert "cannot be read" in home.refusal("rm", "box")
    assert "stays for 30 days" in home.attempt("rm", "-f", "box").stderr
    for days, count in ((29, 1), (31, 0)):
        for entry in home.path.glob("rescued/sandboxes/*"):
            os.utime(entry, (0, time.time() - days * 86400))
        home.sbx("prune")
        assert len(list(home.path.glob("rescued/sandboxes/box-*"))) == count


def commit_in_a_submodule(home, flags=""):
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(f"git clone -q . ~/library; cd ~/library; {commit('b')}; {commit('c')}")
    box.sh(f"{ADD_SUBMODULE} {flags} file://$HOME/library sub; cd sub; {commit('deep')}")
    home.sbx("stop", "box")
    return box


def test_a_worktree_stays_if_its_submodules_commits_cannot_be_fetched(home, repo):
    tree = tree_of(commit_in_a_submodule(home, "--depth 1"))
    assert f"the worktree {tree} stays" in home.attempt("rm", "-f", "box").stderr
    assert home.names() == [] and home.sbx("prune") == ""
    assert home.wrapped("git -C sub log -1 --format=%s", cwd=tree) == "deep\n"


@pytest.mark.parametrize("fate", ["removed", "moved"])
def test_submodules_without_a_worktree_are_set_aside(home, repo, fate):
    tree = tree_of(commit_in_a_submodule(home))
    if fate == "moved":
        home.workspace = repo.rename(home.folder / "moved")
    else:
        shutil.rmtree(tree)
        git(repo, "worktree", "prune")
    home.refusal("rm", "box")
    folder = Path(home.attempt("rm", "-f", "box").stderr.split("sandbox: ")[1].split("\n")[0])
    assert git(home.folder, f"--git-dir={folder}/modules/sub", "--work-tree=.", "log", "-1",
               "--format=%s").strip() == "deep"


@pytest.mark.parametrize("base", ["pushed", "unpushed"])
def test_a_repository_that_was_cloned_anew_costs_no_commit(home, repo, base):
    git(home.folder, "clone", "-q", repo, "anew")
    if base == "unpushed":
        host_commit(repo, "base")
    home.create("box", *PROCESS, "--branch", "mine").sh(f"git switch -qc side; {commit('a')}")
    home.sbx("stop", "box")
    old = repo.rename(home.folder / "old")
    (home.folder / "anew").rename(repo)
    assert ("move the old one back" in home.refusal("rm", "box")) == (base == "unpushed")
    said = home.attempt("rm", "-f", "box").stderr
    assert "refs/sandboxes/box/side" not in said
    if base == "pushed":
        assert kept(repo, said) == ["a"]
    else:
        git(old, *shlex.split(said.split("run: git ")[1].splitlines()[0]))
        assert sorted(subjects(old, "--glob=refs/sandboxes/rescued")) == ["a", "base", "first"]


def test_a_deleted_worktree_has_no_uncommitted_changes(home, repo):
    shutil.rmtree(tree_of(home.create("box", *PROCESS, "--branch", "mine", "--no-start")))
    assert [row["name"] for row in home.json("prune", "--dry-run")] == ["box"]
    home.sbx("rm", "box")
    assert "mine" not in git(repo, "branch")


@pytest.mark.parametrize("flags, work, undo", [
    in_vm(["--clone"], commit("a"), "git reset -q --hard HEAD~"),
    ([".", *PROCESS], "git worktree add -q ~/side; touch ~/side/new", "rm ~/side/new"),
], ids=["clone", "further-worktree"])
def test_a_dry_run_foretells_prune_and_neither_counts_as_use(home, repo, flags, work, undo):
    def state():
        return [box.inspect()[key] for key in ("status", "last_used_at")]

    box = home.create("box", *flags)
    for script, expected in ((work, ""), (undo, "box\n")):
        box.sh(script)
        home.sbx("stop", "box")
        os.utime(box.folder / "used", (1000, 1000))
        before = state()
        assert home.sbx("prune", "--dry-run", "--filter", "until=168h") == expected
        assert state() == before
        assert home.sbx("prune", "--filter", "until=168h") == expected
        assert expected or state() == before
    assert home.names() == []
