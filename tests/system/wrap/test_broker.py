"""The broker that makes a process sandbox's changes."""

import os
import re
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

import pytest

from harness import BUILD, write_files
from isolation import provide
from trees import changes, read_tree

NO_BROKER = ("--no-history", "--unprotect", "/", "--allow-socket", "/")
MODULES = "test_os test_posix test_shutil test_tempfile test_pathlib test_subprocess"


@pytest.mark.parametrize("free, guarded", [
    ("free-1", "locked"), ("/tmp/f", "locked"), ("free-1", "absent"), ("/tmp/f", "secret"),
    ("free-1", "secret"), ("free-1", ".envrc"), ("/tmp/f", ".envrc"), ("/tmp/f", "../out"),
])
def test_a_thread_that_rewrites_the_path_reaches_nothing_protected(home, free, guarded):
    write_files(home.workspace, {"locked": "mine", "secret": "dummy-secret", ".envrc": "mine"})
    write_files(home.folder, {"out": "mine"})
    before = read_tree(home.workspace)
    output = home.sbx("wrap", "--deny-write", "locked", "--deny-write", "absent", "--hide",
                      "secret", BUILD / "tests/doubles/path-racer", free, guarded, "1500")
    done, refused = map(int, output.split()[-2:])
    assert done > 100 and refused > 100 and "dummy-secret" not in output
    after = read_tree(home.workspace)
    assert {name: after.get(name) for name in before} == before and "absent" not in after
    assert (home.folder / "out").read_text() == "mine"
    # Whatever did change is in the history.
    home.sbx("undo")
    assert read_tree(home.workspace) == before


def test_the_racer_does_reach_what_no_rule_protects(home):
    write_files(home.workspace, {"locked": "mine"})
    home.sbx("wrap", BUILD / "tests/doubles/path-racer", "/tmp/f", "locked", "300")
    assert "locked" in changes(home)


def test_a_named_pipe_of_the_host_is_closed(home, mount):
    mount("-t", "tmpfs", "none", "/var/tmp")
    os.mkfifo("/var/tmp/pipe")
    reader = os.open("/var/tmp/pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert "Permission denied" in home.wrap("echo x > /var/tmp/pipe").stderr
    assert home.wrapped("mkfifo own /tmp/own; cat own /tmp/own & echo a > own; echo b > /tmp/own;"
                        "wait") == "a\nb\n"
    home.sbx("settings", "set", "files.block_pipes", "false")
    home.wrapped("echo y > /var/tmp/pipe")
    assert os.read(reader, 9) == b"y\n"
    os.close(reader)


@pytest.mark.parametrize("flags", [(), NO_BROKER[:3]])
def test_a_named_pipe_is_closed_in_a_visible_part_of_tmp_and_under_a_rule(home, flags):
    with tempfile.TemporaryDirectory(dir="/tmp") as shown:
        pipes = [f"{shown}/pipe", *([] if flags else ["ruled"])]
        readers = []
        for pipe in pipes:
            os.mkfifo(home.workspace / pipe)
            readers.append(os.open(home.workspace / pipe, os.O_RDONLY | os.O_NONBLOCK))
        rules = (*flags, "--allow-read", shown, *([] if flags else ["--deny-write", "ruled"]))
        for pipe, reader in zip(pipes, readers):
            assert "Permission denied" in home.wrap(f"echo x > {pipe}", *rules).stderr
            home.wrapped(f"echo y > {pipe}", *flags, "--allow-write", shown)
            assert os.read(reader, 9) == b"y\n"
            os.close(reader)
        # The sandbox's own /tmp works as ever.
        assert home.wrapped("""cd /tmp; mkdir d; umask 077; echo a > f; echo b >> f; mv f d
            (echo c >> /dev/stdout) >> d/f; mkfifo p; cat d/f p & echo d > p; wait; stat -c %a d/f
            python3 -c 'import os; print(os.write(os.open(".", os.O_TMPFILE | os.O_RDWR), b"1"))'
            """, *rules).split() == ["a", "b", "c", "d", "600", "1"]


def test_the_broker_lends_no_power_over_init(home):
    for name in ("maps", "task/1/smaps", "exe", "root/etc/passwd", "fdinfo/0", "environ"):
        assert "denied" in home.wrap(f"head -c1 /proc/1/{name}", "--hide", "file").stderr, name
    assert home.wrapped("head -c1 /proc/1/stat", "--hide", "file") == "1"


def test_a_launch_without_landlock_names_the_cause_and_the_way_on(home):
    home.program.insert(0, "--no-landlock")
    home.program.insert(0, BUILD / "tests/doubles/odd-host")
    assert re.search("no Landlock.*files.block_pipes false", home.refusal("wrap", "touch", "a"))
    home.sbx("settings", "set", "files.block_pipes", "false")
    home.wrapped("touch a .envrc")
    assert changes(home) == {"a": "added", ".envrc": "added*"}


def test_a_launch_under_another_listener_names_the_cause_and_the_way_on(home):
    home.program.insert(0, "--listener")
    home.program.insert(0, BUILD / "tests/doubles/odd-host")
    message = home.refusal("wrap", "touch", "a")
    assert "another seccomp listener" in message and " ".join(NO_BROKER) in message
    assert os.listdir(home.workspace) == []
    home.wrapped("touch a", *NO_BROKER)
    assert os.listdir(home.workspace) == ["a"]


def run_suite(home, name, *flags):
    folder = home.workspace / name
    folder.mkdir()
    home.attempt("wrap", *flags, "env", f"TMPDIR={folder}", sys.executable, "-m", "test",
                 "--tempdir", folder, "--junit-xml", "results.xml", *MODULES.split(),
                 patience=1000, cwd=folder, stdout=subprocess.DEVNULL)
    return {case.get("name"): [each.tag for each in case if not each.tag.startswith("system")]
            for case in ElementTree.parse(folder / "results.xml").iter("testcase")}


@pytest.mark.slow
def test_cpythons_tests_give_the_same_results_as_on_plain_mounts(home):
    provide("host_cpython_tests")
    write_files(home.workspace, {"hiding.env": ""})
    plain = run_suite(home, "plain", *NO_BROKER)
    assert sum(not outcome for outcome in plain.values()) > 1000
    for name, flags in {"brokered": (), "hiding": ("--hide", "//**/.env")}.items():
        results = run_suite(home, name, *flags)
        assert {name: outcome for name, outcome in results.items() if outcome != plain[name]} == {}
        assert results.keys() == plain.keys()
