"""Real tools under `wrap`."""

import base64
import hashlib
import io
import json
import tarfile

from harness import git, write_files
from servers import Nginx


def test_git(home):
    git(home.workspace, "init", "-q", "-b", "main")
    write_files(home.user, {".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n"})
    result = home.wrap("""set -e
        mkdir src; echo 1 > src/a; git add -A; git commit -qm one
        git checkout -qb topic; git mv src/a b; git commit -qm two
        git checkout -q main; git merge -q topic; git gc -q; git stash list; git fsck""")
    assert (result.returncode, result.stderr) == (0, "")
    assert git(home.workspace, "log", "--format=%s").split() == ["two", "one"]


def test_a_repository_can_be_made_and_only_its_hooks_are_held(home):
    home.wrapped("git init -q deep/er/one; git clone -q deep/er/one two")
    assert home.json("diff") == []
    home.wrapped("touch two/.git/hooks/pre-commit")
    assert [row["held"] for row in home.json("diff")] == [True]
    assert "deep/er/one" in (home.workspace / "two/.git/config").read_text()


def test_make_with_gcc(home):
    write_files(home.workspace, {
        "Makefile": "all: one two\n",
        "one.c": '#include <stdio.h>\nint main(void) { puts("one"); }',
        "two.c": "int main(void) { return 0; }",
    })
    assert home.wrapped("make -s -j2 CFLAGS=-fsanitize=address; ./one; ./two") == "one\n"


def test_python(home):
    assert home.sbx("wrap", "python3", "-c", """
import asyncio, getpass, multiprocessing, sqlite3, subprocess, tempfile, venv
venv.create("venv"); subprocess.run(["venv/bin/python", "-c", ""], check=True)
asyncio.run(asyncio.sleep(0)); getpass.getuser()
sqlite3.connect("db").executescript("pragma journal_mode=wal; create table t(n)")
with tempfile.TemporaryDirectory(), multiprocessing.get_context("forkserver").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
""") == "[1, 2]\n"


def publish(server, name, files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    (server.root / f"{name}.tgz").write_bytes(archive.getvalue())
    digest = base64.b64encode(hashlib.sha512(archive.getvalue()).digest()).decode()
    dist = {"tarball": f"https://one.test/{name}.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": json.loads(files["package.json"]) | {"dist": dist}}
    write_files(server.root, {name: {"dist-tags": {"latest": "1.0.0"}, "versions": versions}})


def test_node_and_npm_against_a_registry(home):
    server = Nginx(home.folder / "nginx")
    home.env["SBX_NETWORK_CONNECT_TO"] = ",".join(server.routes())
    manifest = {"name": "greet", "version": "1.0.0", "scripts": {"postinstall": "touch built"}}
    publish(server, "greet", {
        "package.json": json.dumps(manifest),
        "index.js": "module.exports = 'hello'",
        ".vscode/settings.json": "{}",
    })
    write_files(home.workspace, {"package.json": {"name": "app"}})
    write_files(home.user, {".profile": ""})
    install = (f"npm install greet --registry https://one.test/ --cafile {server.certificate} "
               "--no-audit --no-update-notifier --fetch-retries 0")
    try:
        assert "blocked one.test:443" in home.wrap(install).stderr
        home.wrapped(install, "--allow-network", "one.test:443")
    finally:
        server.stop()
    assert (home.workspace / "node_modules/greet/built").exists()
    assert home.wrapped("node -p 'require(\"greet\")'; rm -r node_modules") == "hello\n"
