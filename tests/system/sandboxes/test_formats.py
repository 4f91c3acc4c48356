"""What each release stored still opens, and what a later one stored is refused and left alone.

tests/formats has a home of each release, which never changes. With SBX_REGENERATE=1, one is written
for a version that has none.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, STORE, Box, Home, files_with, git, write_files
from isolation import run_as_root
from oci import Image, ask, write_kit
from servers import http_server
from trees import changes

RELEASES = ROOT / "tests/formats"
VERSION = re.search(r"version: '(.*)'", (ROOT / "meson.build").read_text())[1]
# Records hold absolute paths.
PLACE = Path("/var/tmp")
OWN_STORE = {"SBX_STORE": str(PLACE / "own-store")}
KIT = ("--kit", PLACE / "kits/data")
TOKEN = "dummy-stored-token"
LARGE = "more than a journal holds\n" * 9999


@pytest.fixture
def place(mount):
    mount("-t", "tmpfs", "none", PLACE)
    home = Home(PLACE)
    (PLACE / "store").mkdir()
    mount("--bind", STORE, PLACE / "store")
    home.env["SBX_STORE"] = str(PLACE / "store")
    yield home
    home.clean()


def store_everything(home):
    home.sbx("settings", "set", "timeout.idle", "7m")
    home.sbx("policy", "init", "locked-down")
    home.sbx("policy", "allow", "network", "one.test,api.github.com")
    home.sbx("policy", "deny", "network", "one.test", "--method", "DELETE")
    home.sbx("secret", "set", "github", input=TOKEN)
    home.sbx("mcp", "add", "tracker", "--url", "https://one.test/echo/", "--header", "Own: kept")
    write_files(home.user, {".claude/skills/review/SKILL.md": "Review."})
    home.sbx("skills", "import")
    write_files(home.workspace, {"file": "first"})
    for arguments in (("init", "-qb", "main", "--template="), ("add", "."), ("commit", "-qm", "1")):
        git(home.workspace, *arguments)
    light = home.create("light", ".", "--isolation", "process", "--branch", "side", "-e", "A=b",
                        "--static-mcp", "tracker")
    home.sbx("secret", "set-custom", "--sandbox", "light", "--env", "OWN", "--host", "one.test",
             input=f"{TOKEN}-own")
    light.sh("echo kept >~/note; echo staged >new; git add new; echo logged; exit 3", "-d")
    assert home.attempt("wait", "light", "1").returncode == 3
    write_kit(home, "data", ask("volume@1", path="/data", size="64m"),
              ask("network-policy@1", runtime={"allow": ["two.test"]}))
    heavy = home.create("heavy", "--disk", "64m", *KIT, "--accept-grants", "-p", "80")
    heavy.sh("echo old >/note; echo volume >/data/note", "-u", "root")
    home.sbx("snapshot", "save", "heavy", "before")
    heavy.sh("echo new >/note", "-u", "root")
    home.sbx("stop", "light", "heavy")
    write_files(home.workspace, {"small": "mine", "large": LARGE})
    home.wrapped("echo theirs >small; rm large; echo held >.envrc")
    image = Image({"note": "stored"}).write(PLACE / "image.tar")
    home.sbx("template", "load", image, "--tag", "localhost/kept:1", env=OWN_STORE)
    home.sbx("pool", "start", "--size", "1")
    plan = (home.path / "pool/pool.json").read_text()
    home.sbx("pool", "stop")
    write_files(home.path, {"pool/pool.json": plan})


@pytest.mark.vm
def test_this_version_has_a_home(place):
    archive = RELEASES / f"{VERSION}.tar.xz"
    if os.environ.get("SBX_REGENERATE") and not archive.exists():
        store_everything(place)
        # These are made anew at each start, in part from the host's own files.
        for passing in ("sandboxes/*/logs", "sandboxes/*/run"):
            for folder in place.path.glob(passing):
                shutil.rmtree(folder)
        assert files_with(place.path, str(ROOT)) == files_with(place.workspace, str(ROOT)) == []
        run_as_root("tar", "-cJf", archive, "--numeric-owner", "-C", PLACE, "home", "work", "kits",
                    "own-store")
    assert archive.exists()


def unpack(archive):
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", PLACE], check=True)


def lend_todays_image(home, name, *flags):
    """An image and a kernel are too large to keep, so the stored disk goes on top of today's."""
    home.sbx("create", "--name", "today", "shell", *flags, "--no-start")
    today, old = (home.path / f"sandboxes/{each}/sandbox.json" for each in ("today", name))
    keys = {key: json.loads(today.read_text())[key] for key in ("image", "kernel", "disks")}
    old.write_text(json.dumps(json.loads(old.read_text()) | keys))


@pytest.mark.vm
@pytest.mark.parametrize("archive", sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_releases_home_opens_whole(place, web, archive):
    def serve(request):
        heard.append(request.headers)
        request.answer(b"", 404)

    home, heard = place, []
    unpack(archive)
    light, heavy = Box(home, "light"), Box(home, "heavy")
    assert home.names() == ["heavy", "light"] and home.json("pool", "status")["size"] == 1
    home.sbx("pool", "stop")
    assert home.sbx("settings", "get", "timeout.idle") == "7m\n"
    assert "review" in home.sbx("skills", "ls")
    assert home.sbx("logs", "light", "1") == "logged\n"
    assert home.attempt("wait", "light", "1").returncode == 3
    assert "localhost/kept" in home.sbx("template", "ls", env=OWN_STORE)

    web.serve(home)
    with http_server(serve, web.echo):
        assert light.sh("""cat ~/note; echo $A; git diff --cached --name-only
            git -c user.name=A -c user.email=a@example.invalid commit -qm later
            curl -s -H "Authorization: Bearer $GH_TOKEN" https://api.github.com/echo/
            curl -s -H "Authorization: $OWN" https://one.test/echo/
            curl -s -d '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' -o /dev/null \\
                $MCP_GATEWAY_URL
            curl -s -o /dev/null -w %{http_code} -X DELETE https://one.test/
            """) == "kept\nb\nnew\n403"
    assert [row["Authorization"] for row in heard[:2]] == [f"Bearer {TOKEN}", f"{TOKEN}-own"]
    assert heard[2]["Own"] == "kept"
    assert git(home.workspace, "log", "--format=%s", "side").split() == ["later", "1"]

    # Without the stored consent this would be refused.
    lend_todays_image(home, "heavy", *KIT)
    assert heavy.sh("cat /note /data/note; curl -s two.test") == "new\nvolume\nhello from two.test"
    assert home.json("ports", "heavy")[0]["sandbox_port"] == 80
    home.sbx("snapshot", "restore", "heavy", "before")
    assert heavy.sh("cat /note") == "old\n"
    for name in ("light", "heavy", "wrap"):
        home.sbx("audit", "verify", name)


@pytest.mark.parametrize("archive", sorted(set(RELEASES.glob("*.tar.xz")) -
                                           {RELEASES / "0.1.0.tar.xz"}), ids=lambda path: path.name)
def test_a_releases_history_and_held_files_open_whole(place, archive):
    unpack(archive)
    assert changes(place) == {".envrc": "added*", "large": "deleted", "small": "modified"}
    place.sbx("apply", ".envrc")
    place.sbx("undo", "large", "small")
    assert [(place.workspace / name).read_text() for name in (".envrc", "large", "small")] == [
        "held\n", LARGE, "mine"]


@pytest.mark.vm
def test_a_vm_of_the_first_release_keeps_its_shares_and_its_guest_folder(place):
    """It was made with `. ../docs:/docs:ro ../single:ro --guest-dir deps`, under virtiofsd."""
    unpack(RELEASES / "shares/0.1.0.tar.xz")
    lend_todays_image(place, "shared")
    box = Box(place, "shared")
    assert box.sh("cat file made deps/kept /docs/page ../single").split() == [
        "host", "made", "guest", "page", "single"]
    write_files(place.workspace, {"file": "edited"})
    box.sh("cp file deps/new; cp file new")
    assert (place.workspace / "new").read_text() == "edited"
    assert os.listdir(place.workspace / "deps") == []
    assert "Read-only" in box.attempt("touch /docs/new").stderr


@pytest.mark.parametrize("pattern, commands", [
    ("home/settings.json", "settings ls; settings set timeout.idle 1m"),
    ("home/policy.json", "policy ls; policy allow network two.test; policy reset"),
    ("home/secrets/github.secret", "secret ls; secret rm github"),
    ("home/sandboxes/light/sandbox.json", "inspect light; start light; rm light"),
    ("home/sandboxes/light/jobs/1.json", "wait light 1; logs light 1; jobs light; rm light"),
    ("home/sandboxes/light/audit/head", "audit verify light; exec light true; rm light"),
    ("home/audit/wrap/head", "audit verify wrap; wrap -- true"),
    ("home/sandboxes/light/secrets/OWN.secret", "secret ls --sandbox light; rm light"),
    ("home/sandboxes/heavy/disks.json", "snapshot rm heavy before; start heavy; rm heavy"),
    ("home/worktrees/*/worktree.json", "start light; rm light"),
    ("home/mcp/tracker/server.json", "mcp ls; mcp rm tracker"),
    ("home/grants/*.json", "create shell --kit ../kits/data --no-start --accept-grants"),
    ("home/volumes/*/volume.json", "volume ls; volume rm {folder}; start heavy"),
    ("home/history/history.json", "diff; undo; apply --all; wrap -- true"),
    ("home/pool/pool.json", "pool status; pool start; pool stop"),
    ("own-store/store.json", "template ls; template rm localhost/kept:1"),
])
def test_a_newer_format_is_named_and_left_alone(place, pattern, commands):
    unpack(RELEASES / f"{VERSION}.tar.xz")
    (path,) = PLACE.glob(pattern)
    # A start would fill the stored pool.
    if "pool" not in pattern:
        place.sbx("pool", "stop")
    lend_todays_image(place, "heavy", *KIT)
    newer, count = re.subn(rb'("version" ?: ?)\d+', rb"\g<1>9", path.read_bytes(), count=1)
    assert count == 1
    path.write_bytes(newer)
    for command in commands.format(folder=path.parent.name).split(";"):
        result = place.attempt(*command.split(), env=OWN_STORE if "own-store" in pattern else None)
        assert "newer libsandbox" in result.stdout + result.stderr, result
        assert path.read_bytes() == newer, result
