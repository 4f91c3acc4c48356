"""The library inside other people's programs, and the examples."""

import json
import os
import shutil
import subprocess
import sys
import termios

import pytest

from harness import PATIENCE, ROOT, until, write_files
from terminals import Terminal

BUILD = ROOT / "build"


def run(home, *command, **env):
    return subprocess.run(command, env=home.env | env, cwd=home.workspace, text=True,
                          capture_output=True, timeout=PATIENCE)


def test_it_survives_dlopen_and_dlclose(home):
    assert b"libsandbox" not in subprocess.check_output(["ldd", BUILD / "tests/hosts/loaded"])
    result = run(home, BUILD / "tests/hosts/loaded", BUILD / "lib/libsandbox.so.0")
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n" * 3, "")
    assert home.leftovers() == []


@pytest.mark.vm
@pytest.mark.parametrize("children", ["keep", "ignore"])
def test_it_leaves_the_hosts_loop_signals_and_children_alone(home, children):
    result = run(home, BUILD / "tests/hosts/main-loop", children)
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")


def test_threads_race_on_nothing(home, threads_build):
    # The helpers are other programs, so the ordinary ones serve.
    folder = home.folder / "lib"
    folder.mkdir()
    shutil.copy(ROOT / "build-threads/lib/libsandbox.so.0", folder)
    for helper in (BUILD / "lib").glob("sbx-*"):
        (folder / helper.name).symlink_to(helper)
    (folder / "ignored").write_text("".join(
        f"called_from_lib:lib{name}.so.0\n" for name in ("glib-2.0", "gobject-2.0")))
    env = {"LD_LIBRARY_PATH": str(folder), "G_SLICE": "always-malloc",
           "TSAN_OPTIONS": f"suppressions={folder}/ignored"}
    # The sanitizer cannot cope with every layout of addresses.
    program = ("setarch", "-R", ROOT / "build-threads/tests/hosts/threads")
    result = run(home, *program, **env)
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
    control = run(home, *program, "misuse", **env)
    assert "data race" in control.stderr and "sbx_command_set_terminal" in control.stderr
    assert home.leftovers() == []


def test_the_editor_streams_a_terminal_and_answers_a_question(routed):
    home = routed
    sbx, home.program = home.program, [BUILD / "examples/editor"]
    terminal = Terminal(home, "bash", "--norc")
    home.program = sbx
    terminal.expect(b"bash-")
    terminal.type(b"stty size; curl -sS https://one.test/\r")
    terminal.expect(b"31 97")
    terminal.expect(b"Allow one.test:443? [y/n]")
    terminal.type(b"y")
    terminal.expect(b"hello from one.test")
    termios.tcsetwinsize(terminal.master, (20, 60))
    terminal.type(b"curl -sS https://two.test/; stty size; exit 4\r")
    terminal.expect(b"Allow two.test:443? [y/n]")
    terminal.type(b"n")
    terminal.expect(b"not approved")
    terminal.expect(b"20 60")
    assert terminal.finish() == 4 and home.leftovers() == []


def test_the_policy_example_needs_no_home(home):
    write_files(home.workspace, {"settings.json": {
        "permissions": {"deny": ["Bash(git push *)"]},
        "sandbox": {"autoAllowBashIfSandboxed": True, "network": {"allowedDomains": ["a.test"]}}}})
    ask = (BUILD / "examples/policy", "settings.json")
    for question, decision in ((("command", "git push origin"), "deny"),
                               (("command", "ls"), "allow"),
                               (("GET", "https://a.test/"), "allow"),
                               (("GET", "https://b.test/"), "deny")):
        assert json.loads(run(home, *ask, *question).stdout)["decision"] == decision
    assert "does not exist" in run(home, ask[0], "absent", "command", "ls").stderr
    assert os.listdir(home.folder) == ["work"]


def test_the_review_example(home):
    write_files(home.workspace, {"gone": "mine\n", "shared": "old\n"})
    home.wrapped("rm gone; echo new > shared; echo planted > .envrc")
    shown = run(home, BUILD / "examples/review").stdout
    assert shown.startswith("This change is held:\n") and not (home.workspace / "gone").exists()
    assert {"+planted", "-mine", "-old", "+new"} <= set(shown.splitlines())
    write_files(home.workspace, {"shared": "later\n"})
    result = run(home, BUILD / "examples/review", "undo")
    assert (result.returncode, result.stdout) == (0, shown + "Paths left as they are: 1\n")
    assert {path.name: path.read_text() for path in home.workspace.iterdir()} == {
        "gone": "mine\n", "shared": "later\n"}


def test_the_fan_out_example(home):
    write_files(home.workspace, {"a/job": "echo one", "b/job": "exit 3", "c/job": "sleep 900"})
    result = run(home, sys.executable, ROOT / "examples/fan_out.py", "10", "sh job", "a", "b", "c",
                 PYTHONPATH=str(ROOT / "bindings/python"))
    assert sorted(result.stdout.splitlines()) == [
        "a: 'one'", "a: status 0", "b: status 3", "c: too slow"]
    assert (result.returncode, result.stderr) == (1, "")
    until(lambda: home.leftovers() == [], "all are gone")
