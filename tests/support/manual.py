"""Runs the manual's samples, in the world that they speak of."""

import re
import shutil
import subprocess
import sys

from harness import ROOT, git, write_files
from oci import BUSYBOX, Image, script

PAGES = {path.name: path for path in
         [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*/*.md"))]}
# Their kits have recipes, so test_recipes.py runs them, beside its builder.
WITH_RECIPES = ["README.md", "kits.md", "python.md"]

# The start of a line that cannot run here, and where it runs instead.
ELSEWHERE = {
    "tools/start ": "test_manual.py, by itself",
    "tools/test ": "it is what runs this",
    "tools/lint": ".ci/run",
    "tools/package ": "tools/provide",
    "sudo apt install ": "test_install.py, with dpkg",
    "meson ": "test_install.py",
    "cc examples/run.c ": "test_install.py",
    "sbx    ": "test_tui.py, on a terminal",
    "sbx template pull default ": "test_image_build.py, which has a mirror",
    "sbx run --pull always shell ": "test_image_build.py",
    "tools/test-host ": "test_machine.py",
    "sbx prepare claude ": "tools/provide, which can reach the maker's package",
}
# What a person would type, choose or wait for.
TYPED = [
    (r"^sbx secret set anthropic ", "echo dummy-key | \\g<0>"),
    (r"^sbx exec -it ", "echo exit | \\g<0>"),
    (r"^sbx run .*--kit \S+", "\\g<0> --accept-grants"),
    (r"^sbx events ", "timeout --preserve-status 1 sbx events || test $? = 143 "),
    (r"^sbx attach \S+", "! \\g<0> 2>said; grep -q 'no running job' said"),
    (r"^sbx kill box \$job", "job=$(sbx exec -d box sleep 900); \\g<0>"),
    (r"^sbx policy check http --method DELETE \S+", "\\g<0> && exit 9"),
    (r"^sbx policy approval ls", "until sbx policy approval ls | grep org; do sleep 1; done"),
    (r"shell-myproject:5f0c21aa", "$(sbx policy approval ls | awk 'NR == 2 {print $1}')"),
    (r"^sbx proxy --listen .*&$", "\\g<0>\ntrap \"kill $!\" EXIT; until sbx ls | grep running; "
                                  "do sleep 1; done"),
    (r"^\$ (.*)\n.*",
     "{ \\1 || true; } | grep '^ask: an ask rule matches it (askCommand git push \\\\*'"),
]
LIGHT_BOX = "sbx create --name box shell . --isolation process\n"
NAMED = "sbx run --name shell-myproject shell --isolation process -- true\n"
# What a page takes for granted.
BEFORE = {
    "access.md": "sbx create --name box shell .\nsbx exec box mkdir build /tmp/out\n"
                 "sbx exec box touch build/report\n",
    "agents.md": "git config --global url.$HOME/skills.insteadOf "
                 "https://example.com/team/skills.git\n",
    "audit.md": NAMED,
    "c-api.md": LIGHT_BOX,
    "file-rules.md": NAMED,
    "images.md": "sbx run claude\nmkdir -p ~/.local/share\n"
                 "ln -s $SBX_STORE ~/.local/share/libsandbox\n",
    "jobs.md": LIGHT_BOX,
    "network.md": "sbx create shell . --isolation process --network-mode ask\n"
                  "sbx exec -d shell-myproject curl https://example.org\n",
    "snapshots.md": "sbx create --name box shell .\n",
    "troubleshooting.md": NAMED,
    "ssh-agent.md": "ssh-add -L | sed 's/^/github.com /' >~/.ssh/known_hosts\n",
}
# Other people's programs.
PROGRAMS = {
    "gh": "echo dummy-github-token", "pass": "echo dummy-openai-key", "code": "", "psql": "",
    "npm": "", "codex": "", "claude": "", "npx": "cat",
    "aws": """echo '{"AccessKeyId": "AKIADUMMY0123456789A", "SecretAccessKey": "dummy-secret"}'""",
    # OpenSSH takes the home folder from the user's account, and not from HOME.
    **{name: f'exec /usr/bin/{name} -F ~/.ssh/config "$@"' for name in ("ssh", "scp")},
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def make_world(home, web, mount):
    """Makes a project, a user, and stand-ins for the agents and the servers."""
    home.workspace = project = home.folder / "myproject"
    write_files(project, {
        "Makefile": "test:\n\ttrue\n", "notes.md": "", "file": "", ".env": "", "token.txt": "dummy",
        "../docs/a": "", "FILE": {}, "settings.json": {},
        ".claude/settings.json": {"permissions": {"ask": ["Bash(git push *)"]}}})
    write_files(home.user, {
        "datasets/a": "", "notes/a": "", ".vault-token": "dummy-vault-token", ".ssh/config": "",
        ".srt-settings.json": {}, ".netrc": "password dummy-password",
        ".npmrc": "registry=http://127.0.0.1:9\nfetch-retries=0",
        "skills/review/SKILL.md": "", ".claude/skills/own/SKILL.md": "",
        **{f"bin/{name}": f"#!/bin/sh\n{text}\n" for name, text in PROGRAMS.items()}})
    for program in (home.user / "bin").iterdir():
        program.chmod(0o755)
    # A secret's command has only the system's folders on its PATH.
    shutil.copytree(home.user / "bin", home.folder / "sbin",
                    ignore=lambda _, names: set(names) - {"gh", "pass", "aws"})
    mount("--bind", home.folder / "sbin", "/usr/local/sbin")
    write_files(web.root, {"user": {"login": "dummy"}})
    for repository in (project, home.user / "skills"):
        for arguments in (("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "first")):
            git(repository, *arguments)
    git(project, "clone", "-q", "--bare", ".", ".remote")
    git(project, "remote", "add", "origin", ".remote")
    git(project, "push", "-qu", "origin", "main")
    for name, target in (("examples", "examples"), ("gh", "examples/kits/gh"),
                         ("hello", "examples/kits/hello")):
        (project / name).symlink_to(ROOT / target)
    shell = {"bin/bash": script('shift; exec sh "$@"')}
    Image(BUSYBOX | shell).write(project / "tools.tar")
    Image(BUSYBOX | shell).load(home, "alpine:3")
    agent = {"opt/libsandbox/bin/claude": script("mkdir -p /tmp/report; echo I am Claude")}
    labels = {"Labels": {"io.libsandbox.agent.claude": "1.0.0"}}
    Image(agent, config=labels).load(home, "localhost/libsandbox/claude:latest")
    web.serve(home, f"example.com:443=127.0.0.1:{web.https}")
    home.env |= {
        "PATH": f"{home.user}/bin:{home.program[0].parent}:{home.env['PATH']}",
        "PYTHONPATH": str(ROOT / "bindings/python"), "NPM_TOKEN": "dummy-npm-token",
        "TRACKER_TOKEN": "dummy-tracker-token", "AWS_ACCESS_KEY_ID": "AKIADUMMY0123456789A",
        "AWS_SECRET_ACCESS_KEY": "dummy-aws-secret",
    }
    return home


def execute(home, *command, **options):
    options = {"input": ""} | options
    result = subprocess.run(command, env=home.env, cwd=home.workspace, text=True, timeout=1100,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert result.returncode == 0, result.stdout[-3000:]
    return result.stdout


def run_shell(home, page, registry=""):
    text = "".join(blocks(page, "sh")).replace("registry.example.com", registry)
    text = "".join(line for line in text.splitlines(True) if not line.startswith(tuple(ELSEWHERE)))
    for pattern, typed in TYPED:
        text = re.sub(pattern, typed, text, flags=re.M)
    printed = execute(home, "bash", "-exo", "pipefail", "-c", BEFORE.get(page, "") + text)
    # A block without a language that directly follows a sample is that sample's output.
    shown = "".join(re.findall(r"^```\n```\n(.*?)^```", PAGES[page].read_text(), re.S | re.M))
    assert set(shown.splitlines()) <= set(printed.splitlines()), printed
    return printed


def run_python(home, page, registry=""):
    given = "import libsandbox, os, subprocess\ntoken = 'dummy-token'\nask_the_user = bool\n"
    text = "".join(blocks(page, "python")).replace("registry.example.com", registry)
    return execute(home, sys.executable, "-uc", given + text, input="y\n" * 9)
