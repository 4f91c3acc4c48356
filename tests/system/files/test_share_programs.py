"""Real programs in a VM's workspace: CPython's file tests, and two that reload."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

from harness import ROOT, until, write_files
from isolation import provide

pytestmark = pytest.mark.vm
SUITE = ROOT / "build/cpython-tests/usr/lib/python3.13/test"
MODULES = "test_os test_posix test_shutil test_pathlib test_mmap test_fcntl test_tempfile"
# The manual says that a change of owner does nothing, and that setuid and setgid bits are dropped.
# For root, CPython also wants attributes outside "user" before it tries to copy any.
EXCUSED = {"agent": "chown|isgid", "root": "chown|isgid|(owner|group)_no_follow|copy2?_?xattr"}


def run_suite(box, folder, user):
    # The tests of timers use no file, and fail on a busy machine.
    run = box.attempt(f"mkdir {folder}; cd {folder}; TMPDIR=$PWD python3 -m test --tempdir $PWD "
                      f"-W -i '*Timerfd*' --junit-xml /tmp/{user}.xml {MODULES}",
                      "-u", user, patience=1000)
    print(*re.findall(r"^ERROR: .*?\n\n", run.stdout + run.stderr, re.M | re.S)[:3])
    cases = ElementTree.fromstring(box.sh(f"cat /tmp/{user}.xml")).iter("testcase")
    return {case.get("name"): [each.tag for each in case if not each.tag.startswith("system")]
            for case in cases if case.get("name")}


@pytest.mark.parametrize("user", ["agent", "root"])
def test_cpythons_file_tests_give_the_same_results_as_on_the_guests_disk(home, user):
    provide("cpython_tests")
    if not SUITE.exists():
        pytest.skip("the host has no Debian mirror")
    box = home.create("box", ".", f"{SUITE}:/suite:ro", "--memory", "1g")
    box.sh("cp -rs --update=none /suite/. /usr/lib/python3.13/test", "-u", "root")
    own, shared = run_suite(box, "/var/tmp/own", user), run_suite(box, "shared", user)
    assert sum(not outcome for outcome in own.values()) > 1000
    differences = [f"{name}: {own.get(name)}, {shared.get(name)}" for name in own | shared
                   if own.get(name) != shared.get(name) and not re.search(EXCUSED[user], name)]
    assert not differences, "\n".join(differences)


def save_in_place(path, text):
    path.write_text(text)


def save_by_rename(path, text):
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").rename(path)


def save_like_vim(path, text):
    path.rename(f"{path}~")
    path.write_text(text)
    path.with_name(f"{path.name}~").unlink()


@pytest.fixture(scope="module")
def project(module_home, docker_image, watcher_packages):
    write_files(module_home.workspace, {"src/main.js": "console.log('first')\n"})
    return module_home.create("project", ".", f"{ROOT}/build/watchers:/tools:ro", "--memory", "1g",
                              "-t", "default-docker")


def await_watch(project):
    """A save is missed on any disk while the program has yet to watch the file's new inode."""
    inode = int(project.sh("stat -c %i src/main.js"))
    until(lambda: f" ino:{inode:x} " in project.attempt("cat /proc/*/fdinfo/*").stdout,
          "the file is watched")


def test_nodemon_restarts_after_each_way_of_saving(project):
    script = "exec node /tools/node_modules/nodemon/bin/nodemon.js src/main.js >/tmp/nodemon.log"
    with project.begin(f"echo; {script}") as nodemon:
        try:
            for count, save in enumerate((save_in_place, save_by_rename, save_like_vim) * 2, 1):
                until(lambda: project.sh("cat /tmp/nodemon.log").count("clean exit") >= count,
                      "nodemon waits")
                await_watch(project)
                save(project.workspace / "src/main.js", f"console.log('run {count}.')\n")
                until(lambda: f"run {count}." in project.sh("cat /tmp/nodemon.log"), "it restarts")
        finally:
            nodemon.terminate()


def test_vite_serves_the_new_module_after_each_way_of_saving(project):
    def fetch():
        return project.attempt("curl -s 127.0.0.1:5173/src/main.js").stdout

    script = "exec node /tools/node_modules/vite/bin/vite.js --host 127.0.0.1"
    with project.begin(f"echo; {script}", stderr=subprocess.STDOUT) as vite:
        try:
            until(fetch, "vite listens", 180)
            # Vite serves a module from its memory until its watcher tells of a change.
            for count, save in enumerate((save_in_place, save_by_rename, save_like_vim) * 2):
                await_watch(project)
                save(project.workspace / "src/main.js", f"console.log('served {count}.')\n")
                until(lambda: f"served {count}." in fetch(), f"vite has save number {count}")
        finally:
            vite.terminate()
