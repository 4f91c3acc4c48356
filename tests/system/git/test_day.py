"""A day of git gives the same commits and files inside as outside."""

import os
import subprocess

import pytest

from harness import ROOT, git, write_files
from repositories import KINDS
from trees import held, read_tree

IDENTITY = "export " + " ".join(
    f"GIT_{role}_{field}" for role in ("AUTHOR", "COMMITTER")
    for field in ("NAME=A", "EMAIL=a@example.invalid", "DATE='1700000000 +0000'")
) + " HOME=$(mktemp -d) PATH=$PATH:$TOOLS; git config --global protocol.file.allow always\n"
ORIGIN = """
git init -qb main library; echo {} > library/.mcp.json; git -C library add -A
git -C library commit -qm library
git init -qb main origin; cd origin; mkdir .vscode .husky
edit() { for name in .vscode/settings.json .mcp.json .husky/pre-commit $2; do echo "# $1" > $name
done; git add -A; git commit -qm $1; }
edit first a; git switch -qc theirs; echo {} > .vscode/tasks.json; edit theirs b
git switch -qc bare main; git rm -qr .vscode .husky .mcp.json; git commit -qm bare
git switch -q main; cd ..; git clone -q --bare origin origin.git; rm -rf origin
git clone -q origin.git old
"""
DAY = [
    "git switch theirs; git switch bare; git switch main",
    "git switch -c work; echo work > c; git add c; git commit -m work; git rebase theirs",
    "git switch main; echo main > d; git add d; git commit -m main; git merge --no-edit work",
    "echo '# draft' >> .vscode/settings.json; echo draft >> a; git stash; git switch bare",
    "git switch main; git stash pop; git reset --hard HEAD~1; git merge --no-edit work",
    "git worktree add side theirs; echo side > side/e; git -C side add e; git -C side commit -m e",
    "git worktree remove side; git worktree prune; git gc -q",
    "git submodule add ../library library; git commit -m submodule",
    "git submodule deinit -f library; git submodule update --init",
    "git lfs install --local; git lfs track '*.bin'; seq 9999 > data.bin; git add -A;"
    "git commit -m large; rm data.bin; git checkout data.bin; git lfs fsck",
    "git switch -c pushed; git -c core.hooksPath=/dev/null push -u origin pushed",
    "node $TOOLS/../husky/bin.js; echo 'echo hooked >> log' > .husky/pre-commit; git add -A;"
    "git commit -m hooks; git add -A; git commit -m hooked",
]
CLONES = ("old", "new", "at-once")
REPORT = "git for-each-ref; git status -s; git submodule status; git config branch.pushed.merge"


def live(run, folder):
    """Returns what git reports in the host's clone and two new ones. The last has one command."""
    run(f"cd {folder}; git clone origin.git new; git clone origin.git at-once")
    for name in ("old", "new"):
        for step in DAY:
            run(f"cd {folder}/{name}; {step}")
    run(f"cd {folder}/at-once; {'; '.join(DAY)}")
    return [run(f"cd {folder}/{name}; {REPORT}") for name in CLONES]


def read_files(folder):
    return {name: rest for name, rest in read_tree(folder).items() if ".git" not in name.split("/")}


@pytest.mark.slow
@KINDS
def test_a_day_of_git_is_the_same_inside(home, git_packages, docker_image, isolation):
    tools = ROOT / "build/git-tools/node_modules/.bin"
    if not tools.exists():
        pytest.skip("the host has no npm registry")
    write_files(home.folder, {"outside/.keep": ""})
    prelude = f"TOOLS={tools}; {IDENTITY}"

    def outside(script):
        return subprocess.check_output(["bash", "-ec", prelude + script], text=True,
                                       env={"PATH": os.defpath}, stderr=subprocess.DEVNULL)

    for folder in (home.workspace, home.folder / "outside"):
        outside(f"cd {folder}; {ORIGIN}")
    expected = live(outside, home.folder / "outside")
    in_vm = ("-t", "default-docker", "--memory", "1g") if isolation == "vm" else ()
    box = home.create("box", ".", f"{tools.parent}:ro", "--isolation", isolation, *in_vm)
    assert live(lambda script: box.sh(prelude + script), home.workspace) == expected
    # Of the day's work, only what the host would run has been kept from it.
    assert {path for path in held(home) if path.startswith("old/") and "/hooks/" not in path
            and "/_/" not in path} == {
        "old/.git/config", "old/.husky/pre-commit", "old/library/.mcp.json"}
    assert git(home.workspace / "old", "config", "branch.pushed.remote") == "origin\n"
    home.sbx("apply", "--all")
    for name in CLONES:
        assert read_files(home.workspace / name) == read_files(home.folder / "outside" / name)
    assert [outside(f"cd {home.workspace}/{name}; {REPORT}") for name in CLONES] == expected
