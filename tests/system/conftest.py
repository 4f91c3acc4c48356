import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import libsandbox
from harness import BUILD, ROOT, Home, git, on_host, process_table, until, write_files
from isolation import SOURCE, as_root, provide, run_as_root
from repositories import host_commit
from servers import Nginx

# Python cannot load a sanitized library.
os.environ["SBX_LIBRARY"] = str(ROOT / "build/lib/libsandbox.so.0")


def new_home(scratch):
    provide("images")
    home = Home(Path(tempfile.mkdtemp(dir=scratch)))
    yield home
    home.clean()
    as_root(shutil.rmtree, home.folder)


@pytest.fixture
def home(scratch):
    yield from new_home(scratch)


@pytest.fixture
def stocked(home):
    """A home with a store of its own."""
    return home.own_store()


@pytest.fixture(scope="module", params=["vm", "process"])
def either(request, scratch):
    """A running sandbox of each kind, which a module's tests share."""
    for home in new_home(scratch):
        yield home.create("box", ".", "--isolation", request.param)


@pytest.fixture(scope="module")
def module_home(scratch):
    yield from new_home(scratch)


@pytest.fixture(scope="session")
def box(scratch):
    """A running sandbox, for the tests that do it no harm."""
    for home in new_home(scratch):
        yield home.create("shared", ".", "-e", "GREETING=hello")


@pytest.fixture
def mount():
    """Mounts something for the length of a test. Ask for it after `home`."""
    targets = []

    def add(*args):
        run_as_root("mount", *args)
        targets.append(args[-1])

    yield add
    for target in reversed(targets):
        run_as_root("umount", "--lazy", target)


@pytest.fixture
def remote(home):
    """Like NFS, `seen` shows what changes in `behind`, and raises no event. `pid` serves it."""
    seen, behind = home.folder / "remote", home.folder / "behind"
    for folder in (seen, behind):
        folder.mkdir()
    run_as_root("bindfs", "-o", "attr_timeout=0,entry_timeout=0,direct_io", behind, seen)
    (pid,) = [pid for pid, (name, _) in process_table().items() if name == "bindfs"
              and bytes(seen) in Path(f"/proc/{pid}/cmdline").read_bytes()]
    yield SimpleNamespace(seen=seen, behind=behind, pid=pid)
    home.clean()
    run_as_root("umount", "--lazy", seen)


@pytest.fixture
def own_etc(home, mount):
    """A copy of /etc that only this worker sees."""
    copy = home.folder / "etc"
    # What an ordinary user cannot read is left out.
    subprocess.run(["cp", "-RP", "--preserve=mode", "/etc", copy], stderr=subprocess.DEVNULL)
    (copy / "resolv.conf").unlink(missing_ok=True)
    (copy / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    mount("--bind", copy, "/etc")


@pytest.fixture(scope="module")
def web(scratch):
    server = Nginx(Path(tempfile.mkdtemp(dir=scratch)))
    yield server
    server.stop()


@pytest.fixture
def routed(home, web):
    """A home whose proxy finds and trusts nginx."""
    web.serve(home)
    return home


@pytest.fixture
def agent(home):
    """Holds one key, of which only the public half is left on disk. Yields its fingerprint."""
    key = home.workspace / "key"
    home.env["SSH_AUTH_SOCK"] = str(home.folder / "agent")
    command = ["ssh-agent", "-Da", home.folder / "agent"]
    with subprocess.Popen(command, env={"PATH": os.defpath}, stdout=subprocess.DEVNULL) as process:
        until((home.folder / "agent").exists, "the agent listens")
        on_host(home, "ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
        on_host(home, "ssh-add", key)
        key.write_text("")
        yield on_host(home, "ssh-add", "-l").split()[1]
        process.terminate()


@pytest.fixture
def home_client(home, monkeypatch):
    """A Python client in a process that has the home's variables, and none of this machine's."""
    for name in set(os.environ) - {"SBX_LIBRARY"}:
        monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    return libsandbox.Client()


@pytest.fixture(scope="session")
def installed(scratch):
    """The prefix of an installed copy, which any user can read."""
    destination = scratch / "installed"
    run_as_root("meson", "install", "--quiet", "--no-rebuild", "--destdir", destination,
                "-C", SOURCE / BUILD.relative_to(ROOT))
    return destination / "usr/local"


@pytest.fixture
def repo(home):
    """The workspace, with one commit on the branches main and other."""
    write_files(home.user, {".gitconfig": "[user]\nname = A User\nemail = user@example.invalid\n"})
    git(home.workspace, "init", "-qb", "main")
    host_commit(home.workspace, "first")
    git(home.workspace, "branch", "other")
    return home.workspace
