"""Building and refreshing the default image, from a copy of Debian's mirror on loopback."""

import lzma
import re
import socket

import pytest

from harness import ROOT, Box, until
from isolation import provide
from oci import registry, skopeo
from servers import free_port, http_server

MIRROR = ROOT / "build/debian-mirror"
SLOW = {"patience": 900}


class Mirror:
    """Has the archives in `archives`, and no other."""

    def __init__(self):
        self.archives, self.requests = {"debian"}, []

    def __call__(self, request):
        self.requests.append(request.path)
        name = request.path.replace("%2b", "+").replace("%7e", "~").lstrip("/")
        if name.split("/")[0] in self.archives and (MIRROR / name).is_file():
            request.answer((MIRROR / name).read_bytes())
        else:
            request.answer(b"", 404)


@pytest.fixture
def mirror(home):
    provide("debian_mirror")
    if not MIRROR.exists():
        pytest.skip("the host has no Debian mirror")
    served = Mirror()
    with http_server(served) as port:
        home.store = home.folder / "store"
        home.env |= {"SBX_STORE": str(home.store), "SBX_VM_ACCEL": "tcg",
                     "SBX_IMAGE_MIRROR": f"http://127.0.0.1:{port}/debian"}
        yield served


def find_refresh_time(index):
    return re.search(r'"io.libsandbox.refreshed" : "(.*)"', index)[1]


def find_newest_kernel(*archives):
    lists = [lzma.decompress(path.read_bytes()).decode() for archive in archives
             for path in (MIRROR / archive).glob("dists/*/main/*/Packages.xz")]
    releases = re.findall(r"^Depends: linux-image-(\d\S+-cloud-\w+) ", "".join(lists), re.M)
    return max(releases, key=lambda release: [int(part) for part in re.findall(r"\d+", release)])


@pytest.mark.slow
def test_the_image_is_built_without_apt_and_refreshed_with_the_security_suite(
    home, mirror, home_client, own_etc, mount
):
    # A host like Fedora: no mmdebstrap, and a registry that has Debian's base image.
    plain = home.program
    home.program = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", "/usr/bin/apt-get",
                    "--ro-bind", "/dev/null", "/usr/bin/mmdebstrap", *plain]
    home.env["SBX_IMAGE_BASE"] = f"127.0.0.1:{free_port()}/debian:13"
    assert "image.base" in home.refusal("prepare")
    assert "store has no image" in home.refusal("prepare", env={"SBX_IMAGE_BASE": "localhost/a"})
    with registry(home.folder) as address:
        pushed = skopeo(home, "copy", "--dest-tls-verify=false",
                        f"docker-archive:{MIRROR}/base.tar", f"docker://{address}/debian:13")
        assert pushed.returncode == 0, pushed.stderr
        home.env["SBX_IMAGE_BASE"] = f"{address}/debian:13"
        built = home.attempt("prepare", **SLOW)
    assert built.returncode == 0 and "lacks Debian's security updates" in built.stderr, built.stderr
    home.program = plain
    box = home.create("box", ".")
    assert box.sh("uname -r; sudo id -u; stat -c %G /etc/shadow; touch ~/kept").split() == [
        find_newest_kernel("debian"), "0", "shadow"]
    first = box.inspect()["image_digest"]
    home.sbx("pool", "start")

    # A host like Ubuntu: it has mmdebstrap, and its apt trusts none of Debian's keys.
    mount("-t", "tmpfs", "tmpfs", "/etc/apt/trusted.gpg.d")
    mirror.archives.add("debian-security")
    refreshed = home.attempt("create", "--name=new", "--pull=always", "--no-start", "shell", **SLOW)
    assert refreshed.returncode == 0 and "lacks" not in refreshed.stderr, refreshed.stderr
    second = Box(home, "new").inspect()["image_digest"]
    assert second != first
    assert "-security" in Box(home, "new").sh("cat /etc/apt/sources.list")

    # The older sandbox keeps its image and its files, and the spares follow the kernel too.
    until(lambda: home.json("pool", "status")["ready"] == 1, "the pool is full")
    spare = home.json("pool", "status")["spares"][0]["pid"]
    home.sbx("stop", "box")
    home.sbx("template", "prune")
    assert box.sh("uname -r; sudo modprobe bridge; cd; ls kept").split() == [
        find_newest_kernel("debian", "debian-security"), "kept"]
    assert (box.inspect()["pid"], box.inspect()["image_digest"]) == (spare, first)

    mirror.requests.clear()
    index = (home.store / "index.json").read_text()
    assert home_client.images.pull("default")["digest"] == second
    assert find_refresh_time((home.store / "index.json").read_text()) > find_refresh_time(index)
    assert mirror.requests and not any("linux-image" in path for path in mirror.requests)
    mirror.requests.clear()
    again = home.attempt("run", "--name=box", "--pull=always", "shell", "--", "true", **SLOW)
    assert again.returncode == 0 and "keeps the image" in again.stderr and mirror.requests
    mirror.archives.remove("debian-security")
    assert "trixie-security" in home.refusal("template", "pull", "default")


def test_a_failed_image_build_shows_progress_and_its_cause_and_leaves_no_draft(home):
    with http_server(lambda request: request.answer(b"", 404)) as port:
        store, mirror = home.folder / "store", f"http://127.0.0.1:{port}/debian"
        home.env |= {"SBX_STORE": str(store), "SBX_IMAGE_MIRROR": mirror}
        result = home.attempt("create", "shell")
    assert result.returncode == 1 and "running apt-get update" in result.stderr
    assert f"'{mirror} trixie Release' does not have a Release file: the" in result.stderr
    assert "image.mirror" in result.stderr and "lacks" not in result.stderr
    assert sorted(path.name for path in store.iterdir()) == [
        "blobs", "index.json", "locks", "oci-layout", "store.json"]
    assert home.leftovers() == []


def test_a_mirror_that_never_answers_is_named_and_pull_never_does_not_ask_it(home):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mirror = f"http://127.0.0.1:{silent.getsockname()[1]}/debian"
        home.env |= {"SBX_STORE": str(home.folder / "store"), "SBX_IMAGE_MIRROR": mirror}
        assert "the store has no image" in home.refusal("create", "--pull=never", "shell")
        said = home.refusal("prepare", env={"SBX_TIMEOUT_BUILD": "5s"})
    assert mirror in said and "timeout.build" in said


def test_a_failed_refresh_keeps_the_image_and_goes_through_the_proxy(stocked):
    asked = []
    before = stocked.json("template", "ls")

    def refuse(request):
        asked.append(request.path)
        request.answer(b"", 404)

    with http_server(refuse) as port:
        stocked.sbx("settings", "set", "proxy", f"http://127.0.0.1:{port}")
        stocked.sbx("settings", "set", "image.mirror", "http://me:dummy@mirror.test/debian")
        stocked.sbx("settings", "set", "image.security_mirror", "http://fixes.test/Debian")
        said = stocked.refusal("template", "pull", "default")
    assert "stays as it is: with http://mirror.test/debian" in said and "dummy" not in said
    assert "http://fixes.test/Debian/dists/trixie-security/InRelease" in asked
    assert stocked.json("template", "ls") == before
