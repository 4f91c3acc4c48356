"""Branches, worktrees and clones."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import libsandbox
from harness import Box, git, snapshot, until, write_files
from repositories import KINDS, PROCESS, commit, host_commit, in_vm, subjects, tree_of


@pytest.mark.vm
def test_three_sandboxes_commit_on_three_branches_at_once(home, repo):
    kinds = {"one": "vm", "two": "vm", "three": "process"}

    def work(name):
        script = "; ".join(commit(f"{name}{number}") for number in range(5))
        home.sbx("run", "shell", "--isolation", kinds[name], "--branch", f"b/{name}", "--",
                 "sh", "-ec", script)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, kinds))
    for name in kinds:
        assert subjects(repo, f"b/{name}") == [f"{name}{n}" for n in range(4, -1, -1)] + ["first"]
        assert git(tree_of(Box(home, f"shell-work-b-{name}")), "status", "--porcelain") == ""
    assert git(repo, "log", "-1", "--format=%an %ae", "b/one") == "A User user@example.invalid\n"
    assert subjects(repo, "main") == ["first"] and git(repo, "status", "--porcelain") == ""
    git(repo, "fsck", "--strict")
    work_again = home.sbx("run", "shell", *PROCESS, "--branch", "b/three", "--", "ls")
    assert "three4" in work_again and len(home.names()) == 3


@KINDS
def test_the_main_checkout_and_other_branches_are_out_of_reach(home, repo, isolation):
    box = home.create("box", "--isolation", isolation, "--branch", "mine")
    tree, planted = tree_of(box), home.folder / "planted"
    before = {path: state for path, state in snapshot(repo).items()
              if tree not in path.parents and path != tree and not path.is_dir()}
    hook = f"printf '#!/bin/sh\\ntouch {planted}\\n' >$0; chmod +x $0"
    box.attempt(f"""
        exec 2>/dev/null; own=$(git rev-parse --absolute-git-dir)
        git -C {repo} commit --allow-empty -m x; GIT_DIR={repo}/.git git branch -D other
        for file in first .git/index .git/refs/heads/other .git/config .git/HEAD; do
            echo x >{repo}/$file
        done
        rm -rf {repo}/.git/objects/*; mkdir -p $own/hooks
        for name in reference-transaction post-checkout pre-auto-gc; do
            sh -c "{hook.replace('$', chr(92) + '$')}" $own/hooks/$name
        done
        git config core.fsmonitor 'touch {planted}'; git config filter.f.clean 'touch {planted}'
        git branch -f other HEAD; git update-ref -d refs/heads/main; git tag sneaked
        echo gitdir: /tmp >.git""",
                *(["-u", "root"] if isolation == "vm" else []))
    assert {path: snapshot(repo)[path] for path in before} == before
    home.sbx("discard", ".git", cwd=tree)
    box.sh("git config --unset core.fsmonitor; echo '* filter=f' >.gitattributes;"
           "git -c core.hooksPath=/none -c filter.f.clean=cat commit -q --allow-empty -m in")
    git(tree, "status")
    assert subjects(repo, "mine") == ["in", "first"] and not planted.exists()
    assert git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags").split(
        ) == ["main", "mine", "other"]


def test_the_repositorys_own_configuration_is_never_obeyed(home, repo):
    planted = home.folder / "planted"
    write_files(repo, {".gitattributes": "* filter=f\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "attributes")
    for hook in ("reference-transaction", "post-checkout", "post-index-change"):
        write_files(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {planted}; true\n"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    for key in ("core.fsmonitor", "filter.f.smudge", "filter.f.clean"):
        git(repo, "config", key, f"touch {planted}; cat")
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(commit("inside"))
    assert "unmerged" in home.refusal("rm", "box")
    home.sbx("rm", "-f", "box")
    assert not planted.exists()
    git(repo, "branch", "control")
    assert planted.exists()


def test_changes_flow_both_ways_and_a_divergence_loses_nothing(home, repo):
    box = home.create("box", *PROCESS, "--branch", "auto")
    tree, branch = tree_of(box), box.inspect()["branch"]
    host_commit(tree, "by-host")
    host_commit(repo, "on-main")
    box.sh(f"test -z \"$(git status --porcelain)\"; git rebase -q main; {commit('inside')}")
    assert subjects(repo, branch) == ["inside", "by-host", "on-main", "first"]
    (tree / "staged").write_text("")
    git(tree, "add", "staged")
    box.sh("git commit -qm staged")
    assert git(tree, "status", "--porcelain") == ""

    with box.begin(f"echo; read; {commit('late')}", "-i", stdin=subprocess.PIPE) as running:
        host_commit(tree, "meanwhile")
        said = running.communicate("\n")[1]
    if "changed on the host too" in said:
        assert subjects(repo, f"refs/sandboxes/diverged/{branch}")[0] == "late"
        box.sh(f"git stash -qu; git rebase -q host/{branch}")
    assert subjects(repo, branch)[:2] == ["late", "meanwhile"]


def test_a_running_jobs_commits_come_back_and_so_do_those_before_a_cut(home, repo):
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh(f"{commit('a')}; until [ -e go ]; do sleep .1; done; {commit('b')}; touch done;"
           "sleep 999", "-d")
    until(lambda: "a" in subjects(repo, "mine"), "the commit is back")
    (tree_of(box) / "go").touch()
    until((tree_of(box) / "done").exists, "it has committed again")
    home.sbx("stop", "-f", "box")
    assert subjects(repo, "mine") == ["b", "a", "first"]


def test_a_damaged_commit_is_refused(home, repo):
    box = home.create("box", *PROCESS, "--branch", "mine")
    result = box.attempt("""
        tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:first) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)""")
    assert "has not come back" in result.stderr and subjects(repo, "mine") == ["first"]
    assert "git folder stays for 30 days" in home.attempt("rm", "-f", "box").stderr
    assert subjects(next(home.path.glob("rescued/box-*.git")), "mine") == ["bad", "first"]
    git(repo, "fsck", "--strict")


def test_the_hosts_gc_spares_what_a_sandbox_borrows(home, repo):
    git(repo, "switch", "-qc", "doomed")
    host_commit(repo, "borrowed")
    git(repo, "switch", "-q", "main")
    box = home.create("box", *PROCESS, "--branch", "mine")
    box.sh("git branch kept doomed")
    git(repo, "branch", "-D", "doomed")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    assert box.sh("git show kept:borrowed; git branch --list doomed") == "borrowed"
    home.sbx("rm", "-f", "box")
    assert git(repo, "for-each-ref", "refs/sandboxes/pins") == ""


def test_rm_refuses_to_lose_work_and_otherwise_leaves_nothing(home, repo):
    before = git(repo, "for-each-ref", "--format=%(refname)")
    box = home.create("box", *PROCESS, "--branch", "mine")
    for script, cause in (("touch new", "uncommitted"), ("git stash -qu", "stashes"),
                          (f"git stash drop -q; {commit('a')}", "unmerged commits on mine")):
        box.sh(script)
        assert cause in home.refusal("rm", "box")
    home.sbx("stop", "box")
    assert home.sbx("prune") == "" and home.names() == ["box"]
    git(repo, "merge", "-q", "mine")
    home.sbx("rm", "box")
    assert git(repo, "for-each-ref", "--format=%(refname)") == before
    assert not (repo / ".sbx").exists() and len(git(repo, "worktree", "list").splitlines()) == 1
    assert list(home.path.glob("worktrees/*")) == []

    home.create("box", *PROCESS, "--branch", "other").sh(commit("b"))
    home.sbx("rm", "box")
    assert subjects(repo, "other") == ["b", "first"]
    home.sbx("run", "--rm", "shell", *PROCESS, "--branch", "idle", "--", "true")
    home.sbx("run", "--rm", "shell", *PROCESS, "--branch", "busy", "--", "sh", "-c", commit("c"))
    assert git(repo, "branch", "--list", "idle") == "" and subjects(repo, "busy")[0] == "c"


@pytest.mark.parametrize("kind", ["vm", "process", "wrap"])
def test_an_existing_worktree_gets_the_same(home, repo, kind):
    home.workspace = tree = home.folder / "linked"
    git(repo, "worktree", "add", "-q", tree, "other")
    with home.shell(kind) as shell:
        shell("echo a >a; git add a")
        shell(f"git commit -qm a; git branch -f main; ! git -C {repo} tag t 2>/dev/null")
        assert subjects(repo, "other") == ["a", "first"] and subjects(repo, "main") == ["first"]
        git(tree, "switch", "-qc", "next")
        shell(commit("b"))
        git(tree, "switch", "-q", "--detach")
        shell(commit("c"))
    assert [subjects(tree, ref)[0] for ref in ("other", "next", "HEAD")] == ["a", "b", "c"]
    home.clean()
    assert git(tree, "status", "--porcelain") == "" and git(repo, "tag") == ""


def test_a_forged_pointer_opens_no_other_repository(home, repo):
    git(repo, "worktree", "add", "-q", home.folder / "linked", "other")
    home.workspace = home.folder / "forged"
    for target in (".git/worktrees/linked", ".git"):
        write_files(home.workspace, {".git": f"gitdir: {repo}/{target}\n"})
        result = home.wrap("git commit --allow-empty -m forged")
        assert result.returncode != 0 and "does not name it" in result.stderr
        assert "does not name it" in home.refusal("create", "shell", *PROCESS, "--branch", "b")
    assert subjects(repo, "--all") == ["first"]


@pytest.mark.vm
def test_shallow_empty_and_submodule_repositories_work_or_fail_loudly(home, repo):
    host_commit(repo, "second")
    shallow, empty, parent = (home.folder / name for name in ("shallow", "empty", "parent"))
    git(home.folder, "clone", "-q", "--depth=1", f"file://{repo}", shallow)
    for folder in (empty, parent):
        git(home.folder, "init", "-q", folder)
    git(parent, "-c", "protocol.file.allow=always", "submodule", "-q", "add", repo, "sub")
    git(parent, "commit", "-qm", "parent")
    for folder in (shallow, parent, parent / "sub"):
        home.sbx("run", "shell", folder, *PROCESS, "--branch", "b", "--", "sh", "-c", commit("in"))
        assert subjects(folder, "b")[0] == "in"
    assert "submodule" in home.wrap("true", cwd=parent / "sub").stderr
    home.clean()

    git(repo, "worktree", "add", "-q", home.folder / "linked", "other")
    for folder, flags, cause in (
        (empty, ["--branch", "b"], "no commit yet"), (repo, ["--branch", "main"], "checked out"),
        (repo, ["--branch", "a..b"], "no name"), (parent / "sub", ["--clone"], "submodule"),
        (home.folder / "linked", ["--clone"], "linked worktree"),
        (repo, ["--clone", *PROCESS], "needs a VM"),
        (repo, ["--branch", "b", "-t", "localhost/none"], "localhost/none"),
    ):
        assert cause in home.refusal("create", "shell", folder, *flags)
        assert home.leftovers() == [] and not (folder / ".sbx").exists()
    assert git(repo, "branch", "--list", "b") == ""
    for folder, count in ((shallow, "2\n"), (empty, "1\n")):
        script = f"{commit('in')}; git rev-list --count HEAD"
        assert home.sbx("run", "shell", folder, "--clone", "--", "sh", "-ec", script) == count


@pytest.mark.vm
def test_a_clone_is_private_and_the_host_fetches_from_it(home, repo):
    git(repo, "remote", "add", "origin", "https://user:password@one.test/repo.git")
    box = home.create("box", "--clone")
    before = snapshot(repo)
    assert box.sh(f"pwd; git remote get-url origin; {commit('a')}; touch dirty").split() == [
        str(repo), "https://one.test/repo.git"]
    assert box.attempt("touch /run/sandbox/source/x", "-u", "root").returncode == 1
    assert snapshot(repo) == before
    home.sbx("stop", "box")
    refusal = home.refusal("rm", "box")
    assert "not fetched" in refusal and "uncommitted" in refusal
    git(repo, "fetch", "-q", "sandbox-box")
    assert subjects(repo, "sandbox-box/main") == ["a", "first"]
    home.sbx("run", "shell", "--clone", "--", "rm", "dirty")
    home.sbx("rm", "box")
    assert git(repo, "remote") == "origin\n" and subjects(repo, "refs/sandboxes/box/main")[0] == "a"


def test_python_makes_a_branch(home, repo, home_client):
    sandbox = home_client.create("shell", repo, isolation="process", branch="auto")
    sandbox.run(["sh", "-c", commit("a")], check=True)
    assert subjects(repo, sandbox.inspect()["branch"]) == ["a", "first"]
    with pytest.raises(libsandbox.InUseError):
        sandbox.remove()
    with pytest.raises(libsandbox.InvalidError, match="ephemeral"):
        home_client.create("shell", repo, clone=True, ephemeral=True)


@KINDS
def test_what_the_user_ignores_everywhere_is_ignored_inside_and_by_rm(home, repo, isolation):
    write_files(home.user, {".config/git/ignore": "\ufeff*.swp\r\n.notes"})
    box = home.create("box", ".", "--isolation", isolation, "--branch", "work")
    assert box.sh("touch a.swp .notes kept; git status --porcelain") == "?? kept\n"
    home.sbx("stop", "box")
    assert "such as kept" in home.refusal("rm", "box")
    assert str(tree_of(box)) in home.refusal("create", "shell", "--name", "bb", "--branch", "work")
    (tree_of(box) / "kept").unlink()
    home.sbx("rm", "box")


def test_an_ignore_file_that_leads_to_another_kind_of_file_stays_out(home, repo):
    write_files(home.user, {".gitconfig": "[core]\nexcludesFile = ~/list\n",
                            "key": "dummy-key\n", "dotfiles/gitignore": "*.swp\n"})
    for target, expected in (("dotfiles/gitignore", "*.swp"), ("key", "")):
        (home.user / "list").unlink(missing_ok=True)
        (home.user / "list").symlink_to(target)
        shown = home.sbx("run", "--rm", "shell", *PROCESS, "--", "sh", "-c",
                         "grep -sv '^#' ~/.config/git/ignore; true")
        assert shown.strip() == expected


@pytest.mark.parametrize("condition", [
    "gitdir:{repo}/", "gitdir:work/", "gitdir:WORK/", "gitdir/i:WORK/.git", "gitdir:w*/",
    "gitdir:~/",
])
def test_a_conditional_identity_is_the_one_that_git_chooses(home, repo, condition):
    with (home.user / ".gitconfig").open("a") as config:
        config.write(f'[includeIf "{condition.format(repo=repo)}"]\npath = at work\n')
    write_files(home.user, {"at work": "[user]\nemail = work@example.invalid\n"})
    ask = ("git", "config", "user.email")
    expected = subprocess.check_output(ask, cwd=repo, env=home.env, text=True)
    assert ("work@" in expected) == (condition not in ("gitdir:WORK/", "gitdir:~/"))
    assert home.sbx("run", "shell", *PROCESS, "--branch", "b", "--", *ask) == expected


def test_a_new_branch_starts_from_the_remote_that_has_it(home, repo):
    git(repo, "switch", "-qc", "review")
    host_commit(repo, "theirs")
    git(repo, "switch", "-q", "main")
    home.workspace = clone = home.folder / "clone"
    git(home.folder, "clone", "-q", repo, clone)
    box = home.create("box", *PROCESS, "--branch", "review")
    assert box.sh("cat theirs; git rev-parse --abbrev-ref @{upstream}") == "theirsorigin/review\n"
    home.sbx("rm", "box")
    assert "review" not in git(clone, "branch") + (clone / ".git/config").read_text()
    git(clone, "remote", "add", "-f", "second", repo)
    assert "several remotes" in home.refusal("create", "shell", *PROCESS, "--branch", "review")
    git(clone, "config", "checkout.defaultRemote", "second")
    assert "second/review" in home.attempt("create", "shell", *PROCESS, "--branch", "review").stderr


def test_the_branches_that_an_agent_makes_come_back(home, repo):
    def returned():
        return git(repo, "for-each-ref", "--format=%(refname:lstrip=3) %(subject)",
                   "refs/sandboxes/box").splitlines()

    box = home.create("box", *PROCESS, "--branch", "mine")
    result = box.attempt(f"git branch idle; git branch brief; git switch -qc fix/a; {commit('a')};"
                         f"git switch -q other; {commit('b')}; git switch -q mine")
    assert "refs/sandboxes/box/fix/a" in result.stderr and subjects(repo, "other") == ["first"]
    box.sh("git branch -qD brief")
    assert returned() == ["fix/a a", "idle first", "other b"]
    assert "fix/a stays" in home.attempt("rm", "box").stderr
    assert returned() == ["fix/a a", "other b"]
    home.create("box", *PROCESS, "--branch", "mine").sh(f"git switch -qc fix/a; {commit('c')}")
    assert returned()[0] == "fix/a c" and "a" in subjects(repo, "--all")


def test_a_repository_that_has_moved_gets_a_plain_error(home, repo):
    home.create("box", *PROCESS, "--branch", "mine").sh(commit("a"))
    home.workspace = repo.rename(home.folder / "moved")
    for arguments in (("exec", "box", "true"), ("rm", "box")):
        assert home.refusal(*arguments).startswith(
            f"sbx: the repository of sandbox 'box' is no longer at {repo}; if it has moved")
    assert "has moved" in home.refusal("create", "shell", *PROCESS, "--branch", "mine")
    home.workspace = home.workspace.rename(repo)
    home.sbx("exec", "box", "test", "-e", "a")


@pytest.mark.parametrize("flags", [
    ["--branch", "mine", *PROCESS], in_vm(["--branch", "mine"]), in_vm(["--clone"]),
], ids=["process", "vm", "clone"])
def test_git_lfs_files_are_real_inside_and_their_objects_come_back(home, repo, flags):
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.bin")
    git(repo, "add", ".gitattributes")
    host_commit(repo, "old.bin")
    box = home.create("box", *flags)
    assert box.sh("cat old.bin; git status --porcelain; rm old.bin; git checkout -q old.bin;"
                  f"cat old.bin; {commit('new.bin')}") == "old.binold.bin"
    if "--clone" in flags:
        git(repo, "fetch", "-q", "sandbox-box")
    git(repo, "merge", "-q", "sandbox-box/main" if "--clone" in flags else "mine")
    assert (repo / "new.bin").read_text() == "new.bin\n"
    assert git(repo, "show", "HEAD:new.bin").startswith("version https:")
    home.sbx("rm", "box")


def test_an_lfs_object_is_believed_only_by_its_hash(home, repo):
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.bin")
    git(repo, "add", ".gitattributes")
    host_commit(repo, "old.bin")
    (stored,) = (path for path in repo.glob(".git/lfs/objects/*/*/*"))
    write_files(home.user, {".ssh/key": "dummy secret"})
    stored.unlink()
    stored.symlink_to(home.user / ".ssh/key")
    assert "lacks some" in home.attempt("create", "--name", "box", "shell", *PROCESS, "--branch",
                                        "mine").stderr
    forged = f"$(git rev-parse --git-dir)/lfs/objects/aa/aa/{'a' * 64}"
    assert "dummy" not in Box(home, "box").sh(
        f"cat old.bin; mkdir -p $(dirname {forged}); echo forged >{forged}; {commit('a')}")
    assert not (repo / ".git/lfs/objects/aa").exists()
