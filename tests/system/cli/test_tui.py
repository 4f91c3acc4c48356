"""The live view in tmux, and completion in real shells."""

import re
import shlex

import pytest

from harness import until, write_files
from terminals import tmux

LOCKED = ("--isolation", "process", "--preset", "locked-down")


def shows(run, pattern):
    try:
        return until(lambda: re.search(pattern, run("capture-pane", "-p"), re.M), pattern)
    except AssertionError:
        pytest.fail(f"no {pattern!r} in:\n" + run("capture-pane", "-p"))


def test_one_key_allows_the_blocked_host(routed):
    box = routed.create("box", *LOCKED)
    box.attempt("curl -s https://one.test/")
    with tmux(routed) as run:
        shows(run, r"^> box +shell +process +running +\d+% +[\d.]+.MB")
        shows(run, r"^> [\d:]+ blocked one.test:443 +box +1")
        # A newer refusal does not take the selection.
        box.attempt("curl -s https://two.test/")
        shows(run, r"^  [\d:]+ blocked two.test:443.*\n> [\d:]+ blocked one.test:443")
        run("send-keys", "a")
        shows(run, "Allowed one.test:443 for box")
        assert box.sh("curl -s https://one.test/") == "hello from one.test"
        assert "Blocked" in box.sh("curl -s https://two.test/")
        shows(run, r"^> [\d:]+ allowed one.test:443 +box +2")
        routed.sbx("policy", "deny", "network", "two.test")
        run("send-keys", "Up", "A")
        shows(run, "Press A again to allow two.test:443")
        run("send-keys", "A")
        shows(run, "Still blocked")
        run("send-keys", "q")
        shows(run, "status 0")
        assert run("display", "-p", "#{alternate_on}") == "0\n"


def test_it_shows_changes_and_applies_or_takes_them_back(home):
    work, box = home.workspace, home.create("box", ".", *LOCKED)
    with tmux(home, "tui") as run:
        shows(run, "^> box")
        run("send-keys", "c")
        shows(run, r"CHANGES of box.*\n +None")
        box.sh(r"touch .mcp.json plain; printf 'planted\e[2J' > .envrc")
        shows(run, r"^> added +.envrc +\(held\)\n  added +.mcp.json +\(held\)\n  added +plain")
        run("send-keys", "Enter")
        shows(run, r"\+planted\\x1b\[2J")
        run("send-keys", "p")
        shows(run, "Press p again to apply .envrc")
        assert not (work / ".envrc").exists()
        run("send-keys", "p")
        shows(run, r"^> added +.envrc$")
        assert (work / ".envrc").exists()
        run("send-keys", "Down", "d", "d")
        shows(run, "Discarded 1 change")
        # The discard, the apply and the command are a run each.
        for runs in (4, 5, 6):
            run("send-keys", "u", "u")
            until(lambda: len(home.json("history")) == runs, "the run is taken back")
            shows(run, "Took back")
        assert list(work.iterdir()) == []
        run("send-keys", "r", "r")
        shows(run, r"added +plain")


def test_it_follows_sandboxes_questions_and_the_window(routed):
    # The refusal of a sandbox that is gone does not hold the selection.
    routed.wrap("curl -s https://two.test/")
    with tmux(routed, "tui") as run:
        shows(run, "None yet")
        folder = routed.workspace / "a\x1b[2J界"
        folder.mkdir()
        box = routed.create("box", folder, *LOCKED, "--network-mode", "ask", "--no-start")
        run("resize-window", "-x", "160", "-y", "30")
        shows(run, r"^> box .*stopped.*a\\x1b\[2J界")
        run("send-keys", "s")
        shows(run, "^> box .*running")
        with box.begin("echo; curl -s https://one.test/") as process:
            shows(run, r"^> [\d:]+ waiting one.test:443")
            run("send-keys", "a")
            assert process.stdout.read() == "hello from one.test"
        shows(run, "Allowed")
        run("resize-window", "-x", "3", "-y", "2")
        run("send-keys", "Down")
        run("resize-window", "-x", "80", "-y", "24")
        run("send-keys", "s")
        shows(run, "Press s again to stop box")
        run("send-keys", "s")
        shows(run, "^> box .*stopped")
        run("send-keys", "C-c")
        until(lambda: run("display", "-p", "#{alternate_on}") != "1\n", "the screen is given back")


def test_what_is_completed(home):
    home.create("box", *LOCKED, "--no-start")
    for line, wanted in {
        "st": "words stats start stop", "help sna": "words snapshot", "stop ": "words box",
        "rm box b": "words box", "inspect box ": "words", "run co": "files codex copilot",
        "run shell ": "files", "run --preset l": "words locked-down", "ls --j": "words --json",
        "run --isolation = ": "words vm process", "run -w ": "files", "exec -it ": "words box",
        "exec box ls -": "files", "policy allow ": "words network", "absent ": "words",
        "policy ls --sandbox ": "words box", "pool stop --s": "words", "settings g": "words get",
        "pool start --s": "words --size", "snapshot save ": "words box",
        "settings get vm.": "words vm.accel vm.nested_virtualization",
        "secret set anth": "words anthropic",
    }.items():
        kind, *words = home.sbx("__complete", *line.split(" ")).split()
        assert [kind, *sorted(words)] == wanted.split()[:1] + sorted(wanted.split()[1:]), line


@pytest.mark.parametrize("shell, load", [
    ("bash --norc", "source <(sbx completion bash)"),
    ("zsh -f", "autoload compinit; compinit -D -u; source <(sbx completion zsh)"),
    ("fish --no-config", "set fish_autosuggestion_enabled 0; sbx completion fish | source"),
])
def test_completion_in_each_shell(home, shell, load):
    home.create("boxed", *LOCKED, "--no-start")
    write_files(home.workspace, {"variables.env": ""})
    home.user.mkdir()
    home.env["PATH"] += f":{home.program[0].parent}"
    sbx, home.program = home.program, shlex.split(shell)
    with tmux(home) as run:
        home.program = sbx
        run("resize-window", "-x", "200")
        run("send-keys", f"{load}; printf '%s-%s\\n' is loaded", "Enter")
        shows(run, "is-loaded")
        for typed, whole in (("sbx sna", "sbx snapshot"), ("sa", "snapshot save"),
                             ("b", "save boxed"), ("; sbx run --env-f", "--env-file"),
                             ("va", "--env-file variables.env")):
            run("send-keys", "-l", "--", typed.replace(";", "&&"))
            run("send-keys", "Tab")
            shows(run, whole)
