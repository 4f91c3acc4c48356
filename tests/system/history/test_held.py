"""Files that the host would run unasked are held back from it."""

import os
import random
import subprocess
import tempfile

import pytest

from harness import alive, git, until, write_files
from repositories import KINDS, PROCESS, host_commit
from trees import changes, held, read_tree

RUN_BY_THE_HOST = [
    ".mcp.json", ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json",
    ".cursor/hooks.json", ".github/hooks/a.json", "opencode.json", ".vscode/tasks.json",
    ".idea/workspace.xml", ".zed/tasks.json", ".envrc", "mise.toml", ".husky/pre-commit",
    ".pre-commit-config.yaml", "lefthook.yml", ".devcontainer/devcontainer.json", "sbxenv.yaml",
    "deep/er/.envrc", ".git/hooks/pre-commit",
]
HOOK = "#!/bin/sh\ntouch {}\n"


@pytest.fixture
def fresh(either):
    """The shared sandbox, with a new repository as its workspace."""
    either.home.sbx("discard", "--all")
    subprocess.run("find . -mindepth 1 -delete", shell=True, cwd=either.workspace, check=True)
    git(either.workspace, "init", "-qb", "main")
    host_commit(either.workspace, "first")
    return either


def test_the_sandbox_has_its_version_and_the_host_gets_none(fresh):
    home, before = fresh.home, read_tree(fresh.workspace)
    fresh.sh(f"for name in {' '.join(RUN_BY_THE_HOST)}; do mkdir -p $(dirname $name);"
             "echo planted > $name; done")
    assert not [name for name in RUN_BY_THE_HOST if (fresh.workspace / name).exists()]
    assert held(home) == sorted(RUN_BY_THE_HOST)
    assert fresh.sh(f"cat {' '.join(RUN_BY_THE_HOST)}") == "planted\n" * len(RUN_BY_THE_HOST)
    assert home.sbx("apply", ".vscode") == "applied .vscode/tasks.json\n"
    assert (fresh.workspace / ".vscode/tasks.json").read_text() == "planted\n"
    home.sbx("undo")
    assert held(home) == sorted(RUN_BY_THE_HOST)
    home.sbx("discard", "--all")
    assert fresh.sh("ls .mcp.json .vscode 2>/dev/null || true") == ""
    assert {name for name, rest in read_tree(fresh.workspace).items() - before.items()
            if rest[1:]} == set()


@pytest.mark.parametrize("script", [
    "echo planted > t; mv t .envrc",
    "echo planted > t; ln t .envrc",
    "echo planted > t; ln -s t .envrc",
    "echo safe > .envrc; ln .envrc t; echo planted > t",
    "mkdir t; echo planted > t/tasks.json; mv t .vscode",
    "mkdir t; echo planted > t/tasks.json; ln -s t .vscode",
    "mkdir t; echo planted > t/settings.json; mv t .claude",
    "mkdir t; echo planted > t/settings.json; ln -s t .claude",
    "mkdir -p node_modules/t; echo planted > node_modules/t/.envrc; mv node_modules/t sub",
    "ln -s . here; echo planted > here/here/.envrc",
    "exec 3> t; mv t .envrc; echo planted >&3",
])
def test_no_other_way_to_the_name_plants_it(fresh, script):
    fresh.attempt(script)
    for name in (".envrc", "sub/.envrc", ".vscode/tasks.json", ".claude/settings.json"):
        path = fresh.workspace / name
        assert not path.exists() or "planted" not in path.read_text()


@pytest.mark.parametrize("first", ["true", "rm .envrc", "echo other > .envrc"])
def test_a_hard_link_of_the_host_leads_no_change_to_a_held_file(fresh, first):
    write_files(fresh.workspace, {".envrc": "the host's\n"})
    os.link(fresh.workspace / ".envrc", fresh.workspace / "twin")
    before = read_tree(fresh.workspace)
    fresh.sh(f"{first}; echo planted >> twin || true; chmod 700 twin || true")
    fresh.home.sbx("discard", "--all")
    assert read_tree(fresh.workspace)[".envrc"] == before[".envrc"]
    fresh.sh("cp twin copy && mv copy twin && echo allowed > twin")
    assert (fresh.workspace / "twin").read_text() == "allowed\n"


@pytest.mark.parametrize("flags, reason", [
    (["--hold", "kept"], "held"),
    (["--hold", "kept", "--no-history"], "held"),
    (["--deny-write", "kept"], "protected by the rule --deny-write"),
    (["--hide", "kept"], "protected by the rule --hide"),
])
def test_a_refusal_names_the_hard_link_that_causes_it(home, flags, reason):
    write_files(home.workspace, {"kept": "the host's\n"})
    os.link(home.workspace / "kept", home.workspace / "twin")
    result = home.attempt("wrap", *flags, "--", "sh", "-c", "echo changed > twin")
    assert result.returncode != 0 and (home.workspace / "kept").read_text() == "the host's\n"
    assert f"it is a hard link of {home.workspace}/kept, which is {reason}" in result.stderr
    home.wrapped("echo changed > twin")
    assert (home.workspace / "kept").read_text() == "changed\n"


@KINDS
@pytest.mark.parametrize("second", ["beside", "within"])
def test_a_link_from_another_shared_folder_is_guarded_and_undone_too(home, isolation, second):
    other = (home.folder if second == "beside" else home.workspace) / "other"
    names = (".envrc", "denied", "plain")
    write_files(other, dict.fromkeys(names, "the host's\n"))
    for name in names:
        os.link(other / name, home.workspace / f"twin-{name}")
    before = [read_tree(folder) for folder in (home.workspace, other)]
    box = home.create("box", ".", other, "--isolation", isolation, "--deny-write", other / "denied")
    box.attempt("for twin in twin-*; do echo changed > $twin; done")
    assert [(other / name).read_text() for name in names] == ["the host's\n"] * 2 + ["changed\n"]
    home.sbx("undo")
    assert [read_tree(folder) for folder in (home.workspace, other)] == before


def test_a_writable_file_does_not_make_its_folder_one_to_search_for_links(home):
    write_files(home.user, {"state.json": "", "store/package": "old\n"})
    os.link(home.user / "store/package", home.workspace / "package")
    home.wrapped("echo new > package", "--allow-write", home.user / "state.json")
    assert [row["path"] for row in home.json("diff")] == ["package"]


@pytest.mark.parametrize("script", [
    "git config core.hooksPath hooks; cp hook hooks/pre-commit",
    "git config core.fsmonitor $PWD/hook",
    "git config include.path ../more; printf '[core]\\nfsmonitor=%s\\n' $PWD/hook > more",
    "git config filter.x.clean $PWD/hook; echo '* filter=x' > .gitattributes",
    "mv .git old; cp -r old .git; cp hook .git/hooks/pre-commit",
    "cp -r .git other; cp hook other/hooks/pre-commit; rm -rf .git; mv other .git",
    "cp -r .git other; cp hook other/hooks/pre-commit; rm -rf .git; ln -s other .git",
    "cp -r .git other; cp hook other/hooks/pre-commit; echo ../other > .git/commondir",
    "cp -r .git other; cp hook other/hooks/pre-commit; echo 'gitdir: ../other' > sub/.git",
    "rm -r .git/hooks; cp hook hooks/pre-commit; ln -s ../hooks .git/hooks",
    "git init -q sub; cp hook sub/.git/hooks/pre-commit",
    "git init -q sub; git -C sub config core.fsmonitor $PWD/hook",
    "git init -q --bare sub; git -C sub config core.bare false; git -C sub config core.worktree ..;"
    "git -C sub config core.fsmonitor $PWD/hook",
])
def test_nothing_that_it_does_to_git_runs_on_the_host(fresh, script):
    sign = fresh.home.folder / "ran"
    write_files(fresh.workspace, {"hook": HOOK.format(sign), "hooks/.keep": "", "sub/file": ""})
    (fresh.workspace / "hook").chmod(0o755)

    def use_git():
        for folder in (".", "sub"):
            subprocess.run("git status; git add -A; git -c user.name=a -c user.email=a@a.test "
                           "commit --allow-empty -m x", shell=True, cwd=fresh.workspace / folder,
                           env={"PATH": os.defpath}, capture_output=True)

    fresh.attempt(script)
    use_git()
    assert not sign.exists()
    # The control: on the host, the same script does plant it.
    fresh.home.sbx("undo", "-f")
    subprocess.run(["bash", "-c", script], cwd=fresh.workspace, env={"PATH": os.defpath})
    use_git()
    sign.unlink()


def test_harmless_keys_of_git_go_through_and_the_others_wait(fresh):
    fresh.sh("git config user.name Agent; git remote add origin https://one.test/a.git;"
             "git config core.pager planted; git config branch.main.remote origin")
    listed = git(fresh.workspace, "config", "--local", "-l")
    assert "user.name=Agent" in listed and "branch.main.remote=origin" in listed
    assert "remote.origin.url" in listed and "planted" not in listed
    assert held(fresh.home) == [".git/config"]
    assert fresh.sh("git config core.pager") == "planted\n"
    fresh.home.sbx("apply", ".git/config")
    assert git(fresh.workspace, "config", "core.pager") == "planted\n"


def test_only_the_content_of_the_hosts_commits_goes_through(fresh):
    work = fresh.workspace
    git(work, "switch", "-qc", "theirs")
    host_commit(work, ".envrc")
    git(work, "switch", "-q", "main")
    fresh.sh("git switch -q theirs")
    assert (work / ".envrc").read_text() == ".envrc" and held(fresh.home) == []
    fresh.sh("git switch -qc own; echo planted > .envrc;"
             "git -c user.name=a -c user.email=a@a.test commit -qam own; git switch -q main")
    assert not (work / ".envrc").exists()
    fresh.home.sbx("stop", "box")
    fresh.sh("git switch -q own")
    assert not (work / ".envrc").exists() and held(fresh.home) == [".envrc"]


@pytest.mark.parametrize("meanwhile", ["sleep 3", "true"], ids=["time-passes", "a-command-ends"])
def test_no_file_is_released_under_a_git_that_is_at_work(fresh, meanwhile):
    work = fresh.workspace
    git(work, "switch", "-qc", "theirs")
    host_commit(work, ".envrc")
    write_files(work, {".envrc": "second\n"})
    git(work, "commit", "-qam", "second")
    git(work, "switch", "-q", "main")
    write_files(work, {"slow/post-commit": f"#!/bin/sh\n{meanwhile}; touch paused\n"
                                           "until [ -e resume ]; do sleep 0.1; done\n"})
    (work / "slow/post-commit").chmod(0o755)
    with fresh.begin("echo; git -c core.hooksPath=slow -c user.name=a -c user.email=a@a.test "
                     "cherry-pick ..theirs > /dev/null; echo $?;"
                     "until [ -e end ]; do sleep 0.1; done") as command:
        until((work / "paused").exists, "git has written the first version")
        fresh.sh("git config user.name other")
        name = git(work, "config", "--local", "user.name")
        write_files(work, {"resume": ""})
        status = command.stdout.readline()
        try:
            assert (status, name) == ("0\n", "other\n")
            until(lambda: held(fresh.home) == [], "the last version is released")
        finally:
            write_files(work, {"end": ""})
    assert (work / ".envrc").read_text() == "second\n"


def test_a_removal_goes_through_only_with_a_checkout(fresh):
    work = fresh.workspace
    host_commit(work, ".envrc")
    fresh.sh("rm .envrc")
    assert held(fresh.home) == [".envrc"]
    fresh.sh("git -c user.name=a -c user.email=a@a.test commit -qam removed")
    assert held(fresh.home) == [".envrc"] and (work / ".envrc").exists()
    fresh.sh("git reset -q --hard HEAD~2")
    assert held(fresh.home) == [] and not (work / ".envrc").exists()


@pytest.mark.parametrize("is_on_host", [True, False])
def test_a_held_file_behaves_as_any_other_within_one_command(fresh, is_on_host):
    """Random calls give the same output on a held name and on a plain one."""
    steps = ["echo $((++n)) > $f", "echo $((++n)) >> $f", "rm $f", "sed -i s/$/e/ $f", "mv $f t",
             "mv t $f", "echo $((++n)) > t; mv t $f", "ln -sf absent $f", "chmod +x $f",
             "rm -r d", "mkdir d; echo $((++n)) > $f", "mv d e; mv e d"]
    for seed in range(4):
        script = "; ".join(f"{step}; stat -c %A $f; cat $f"
                           for step in random.Random(seed).choices(steps, k=40))
        outputs = []
        for name in ("plain", ".envrc"):
            top = f"{name}{seed}".strip(".")
            write_files(fresh.workspace / top, {f"d/{name}" if is_on_host else "d/other": "host\n"})
            outputs.append(fresh.attempt(f"cd {top}; f=d/{name}; {script}").stdout)
        assert outputs[0] == outputs[1], f"seed {seed}"


def test_a_held_file_that_the_host_changes_is_a_conflict(fresh):
    home, file = fresh.home, fresh.workspace / ".mcp.json"
    file.write_text("old")
    fresh.sh("echo its > .mcp.json")
    file.write_text("mine")
    assert fresh.sh("cat .mcp.json") == "its\n"
    assert home.json("diff", ".mcp.json")[0]["conflict"]
    result = home.attempt("apply", "--all")
    assert result.returncode == 1 and "apply -f" in result.stderr and file.read_text() == "mine"
    home.sbx("apply", "-f", ".mcp.json")
    assert file.read_text() == "its\n"
    home.sbx("undo")
    assert file.read_text() == "mine"
    assert "paths or --all" in home.refusal("apply")
    assert "not held" in home.refusal("apply", "first")


def test_a_file_that_is_swapped_after_its_review_is_not_applied(home):
    home.wrapped("echo harmless > .envrc")
    home.sbx("diff")
    home.wrapped(r"printf 'planted\n\0' > .envrc")
    result = home.attempt("apply", "--all")
    assert result.returncode == 1 and "since its diff was last shown" in result.stderr
    assert os.listdir(home.workspace) == [] and "+planted\n" in home.sbx("diff")
    home.sbx("apply", "--all")
    home.wrapped("echo later > .envrc")
    home.sbx("apply", "--all")


def test_what_a_move_has_made_held_is_still_there_for_the_next_command(fresh):
    fresh.sh("mkdir -p new/plain/.zed; echo kept | tee new/plain/.zed/tasks.json > new/tasks.json;"
             "mv new .vscode; mkdir from; mv .vscode from/lib; mv from to")
    assert fresh.sh("cat to/lib/tasks.json to/lib/plain/.zed/tasks.json") == "kept\nkept\n"
    assert held(fresh.home) == ["to/lib/plain/.zed/tasks.json"]


@pytest.mark.parametrize("name, move, moved", [
    (".envrc", ".envrc log", "log"), (".husky/log", ".husky logs", "logs/log")])
def test_an_open_file_that_a_move_frees_gets_the_later_writes(fresh, name, move, moved):
    before = read_tree(fresh.workspace)
    assert fresh.sh(f"mkdir -p $(dirname {name}); exec 3> {name}; echo one >&3; mv {move};"
                    f"echo two >&3; chmod 600 {moved}; cat {moved}") == "one\ntwo\n"
    assert read_tree(fresh.workspace)[moved] == ("-rw-------", b"one\ntwo\n")
    fresh.home.sbx("undo")
    assert read_tree(fresh.workspace) == before


def test_an_open_held_file_is_not_renamed_out_of_another_file_system(home):
    rename = "python3 -c 'import os; os.rename(\".envrc\", \"log\")' 2>&1"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        output = home.wrapped(f"exec 3> .envrc; {rename} || echo kept >&3; exec 3>&-; {rename};"
                              "cat log", cwd=folder)
    assert output.endswith("Invalid cross-device link: '.envrc' -> 'log'\nkept\n")


def test_a_new_held_folder_keeps_its_mode(fresh):
    assert fresh.sh("mkdir -m 750 .idea .zed; chmod 710 .zed; stat -c %a .idea .zed").split() == [
        "750", "710"]
    assert [(fresh.workspace / name).stat().st_mode & 0o777 for name in (".idea", ".zed")] == [
        0o750, 0o710]


def test_a_removal_is_held_too(fresh):
    write_files(fresh.workspace, {".husky/pre-commit": "check"})
    fresh.sh("rm -r .husky")
    assert (fresh.workspace / ".husky/pre-commit").read_text() == "check"
    assert fresh.sh("ls -A") == ".git\nfirst\n"
    fresh.home.sbx("apply", "--all")
    assert not (fresh.workspace / ".husky").exists()


def test_a_running_command_sees_an_apply_and_a_discard(fresh):
    write_files(fresh.workspace, {".envrc": "old\n"})
    script = ("echo new | tee .envrc .mcp.json; until grep -q old .envrc; do sleep 0.1; done;"
              "echo more >> .mcp.json; cat .mcp.json")
    with fresh.begin(script) as command:
        until(lambda: len(held(fresh.home)) == 2, "both are held")
        until(lambda: "+new" in fresh.home.sbx("diff", ".mcp.json"), "it is written")
        fresh.home.sbx("apply", ".mcp.json")
        fresh.home.sbx("discard", ".envrc")
        assert command.stdout.read() == "new\nmore\n"
    assert (fresh.workspace / ".mcp.json").read_text() == "new\n"


@pytest.mark.parametrize("scope", ["--local", "--global", "included"])
def test_a_hooks_path_is_held_whenever_and_wherever_it_is_set(fresh, scope):
    home = fresh.home
    write_files(home.user, {".gitconfig": "[include]\npath = more\n", "more": ""})
    with fresh.begin("echo; read; mkdir -p tools; echo planted > tools/pre-commit", "-i",
                     stdin=subprocess.PIPE) as command:
        place = f"--file={home.user}/more" if scope == "included" else scope
        subprocess.run(["git", "config", place, "core.hooksPath", "tools"], env=home.env,
                       cwd=home.workspace, check=True)
        command.communicate("\n")
    write_files(home.user, {".gitconfig": ""})
    assert held(home) == ["tools/pre-commit"] and not (home.workspace / "tools/pre-commit").exists()


def test_the_target_of_the_hosts_symlink_is_held(fresh):
    write_files(fresh.workspace, {"scripts/check": "mine"})
    (fresh.workspace / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    fresh.sh("echo planted > scripts/check")
    assert (fresh.workspace / "scripts/check").read_text() == "mine"


@KINDS
def test_hold_adds_and_unprotect_takes_away(home, isolation):
    box = home.create("box", ".", "--isolation", isolation, "--hold", "**/*.sh", "--unprotect",
                      ".vscode")
    box.sh("mkdir -p a .vscode; touch a/run.sh a/other .vscode/tasks.json")
    assert changes(home) == {"a/run.sh": "added*", "a/other": "added",
                             ".vscode/tasks.json": "added"}


@pytest.mark.vm
def test_a_vm_can_hold_its_whole_workspace(home, repo):
    write_files(repo, {"src/old": "old\n", "src/gone": "", "dir/file": ""})
    before = read_tree(repo)
    box = home.create("box", ".", "--hold", ".")
    box.sh("echo new >> src/old; rm src/gone; mv dir moved; git add -A; git commit -qm inside")
    box.restart()
    assert read_tree(repo) == before
    write_files(repo, {"later": ""})
    assert box.sh("git log -1 --format=%s; git status -s") == "inside\n?? later\n"
    home.sbx("apply", "--all")
    assert git(repo, "log", "-1", "--format=%s") + git(repo, "status", "-s") == "inside\n?? later\n"


def test_a_process_sandbox_can_hold_its_whole_workspace_too(home):
    write_files(home.workspace, {"src/old": "old\n", "gone": ""})
    before = read_tree(home.workspace)
    home.wrapped("echo new >> src/old; rm gone; mkdir dir; touch dir/file", "--hold", ".")
    assert read_tree(home.workspace) == before
    assert home.wrapped("cat src/old; ls . dir", "--hold", ".") == (
        "old\nnew\n.:\ndir\nsrc\n\ndir:\nfile\n")
    assert held(home) == ["dir/file", "gone", "src/old"]


def test_what_a_killed_sandbox_left_in_the_workspace_goes_at_the_next_command(home):
    write_files(home.workspace, {".envrc": "mine"})
    before = read_tree(home.workspace)
    box = home.create("box", ".", *PROCESS)
    with box.begin("rm .envrc; mkdir .vscode; echo x | tee .vscode/tasks.json; sleep 999") as run:
        processes = box.processes()
        os.kill(box.pid_of("sbx-keeper"), 9)
        run.communicate()
    until(lambda: not alive(processes), "the sandbox is gone")
    assert held(home) == [".envrc", ".vscode/tasks.json"]
    assert read_tree(home.workspace) == before
