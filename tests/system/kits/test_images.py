"""Pulling, loading, booting and collecting images."""

import base64
import json
import os
import shutil
import subprocess
import tarfile
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

import libsandbox
from harness import Box, Home, write_files
from oci import BUSYBOX, Image, digest, registry, script, shelved, skopeo, stored, tar
from servers import http_server
from terminals import Terminal

LOGIN = base64.b64encode(b"ada:dummy-password").decode()
# The same login, under bcrypt.
HTPASSWD = "ada:$2b$04$98pbq2rlpNjPzWU/AvKi8eIc3hrZCfS2W4pT9pcw6/W9dRHfI/Jru"
NOISE = {"noise": os.urandom(300_000)}


def small(**options):
    return Image(BUSYBOX | {"etc/mark": "small"}, **options)


def contents(home):
    return sorted(path for path in home.store.rglob("*") if path.is_file())


def names(home):
    return [row["name"] for row in home.json("template", "ls") if "libsandbox/" not in row["name"]]


def in_image(home, image, command, *flags):
    return home.sbx("run", "--rm", "-t", image, *flags, "shell", "--", "sh", "-ec", command)


@pytest.mark.vm
def test_layers_are_applied_as_the_specification_says(stocked):
    raw_sockets = b"\x01\0\0\x02\0\x20" + b"\0" * 14
    attributes = {"SCHILY.xattr.user.note": "kept",
                  "SCHILY.xattr.security.capability": raw_sockets.decode("latin-1")}
    image = Image(
        {
            "srv/gone": "1",
            "srv/old/a": "1",
            "srv/stays": "1",
            "srv/first": "linked",
            "srv/becomes-file/inner": "1",
            "srv/becomes-folder": "1",
        },
        {
            "srv/.wh.gone": "",
            "srv/old/b": "2",
            "srv/old/.wh..wh..opq": "",
            "etc/.wh.issue": "",
            "srv/second": dict(type=tarfile.LNKTYPE, linkname="srv/first"),
            "srv/becomes-file": "2",
            "srv/becomes-folder/inner": "2",
            "bin/by-symlink": "2",
            "srv/é \udcff": "2",
            "srv/marked": dict(pax_headers=attributes, uid=7, gid=8, mode=0o4750),
        },
        base=stored(stocked, "libsandbox/default:"),
        compress="zstd",
    )
    stocked.sbx("create", "--name", "it", "-t", image.write(stocked.folder / "i.tar"), "shell")
    facts = json.loads(Box(stocked, "it").python("""if True:
        import json, os
        os.chdir("/srv")
        marked = os.stat("marked")
        print(json.dumps([
            sorted(os.listdir()), os.listdir("old"), os.path.exists("/etc/issue"),
            os.path.samefile("first", "second"), open("becomes-file").read(),
            os.listdir("becomes-folder"), os.path.exists("/usr/bin/by-symlink"),
            [marked.st_uid, marked.st_gid, marked.st_mode & 0o7777],
            {name: os.getxattr("marked", name).hex() for name in os.listxattr("marked")}]))
        """, "-u", "root"))
    assert facts == [
        ["becomes-file", "becomes-folder", "first", "marked", "old", "second", "stays", "é \udcff"],
        ["b"], False, True, "2", ["inner"], True, [7, 8, 0o4750],
        {"user.note": b"kept".hex(), "security.capability": raw_sockets.hex()},
    ]


@pytest.mark.vm
def test_an_images_own_settings_are_merged_with_ours(stocked, web):
    web.serve(stocked)
    image = Image(
        {"etc/gitconfig": "[user]\n\tname = Baked\n", "etc/hosts": "10.9.8.7 baked.test\n"},
        config={"Env": ["PATH=/opt/bin:/usr/bin", "BAKED=1", "NO_PROXY=baked.test", "OURS=theirs"]},
        base=stored(stocked, "libsandbox/default:"),
    ).load(stocked, "localhost/baked")
    path, baked, ours, bypass, name, page = in_image(
        stocked, image, "printenv PATH BAKED OURS NO_PROXY; git config user.name; "
        "curl -sS https://one.test/", "-e", "OURS=ours", "--allow-network", "one.test").splitlines()
    assert (path, baked, ours, name) == ("/opt/bin:/usr/bin", "1", "ours", "Baked")
    assert {"baked.test", "localhost"} <= set(bypass.split(",")) and page == "hello from one.test"


@pytest.mark.vm
def test_an_image_by_umoci_boots_from_a_private_registry(stocked, web):
    layout, bundle = stocked.folder / "layout", stocked.folder / "bundle"

    def umoci(*args):
        subprocess.run(["umoci", *args], check=True, capture_output=True)

    umoci("init", "--layout", layout)
    umoci("new", "--image", f"{layout}:1")
    # umoci does not pad a layer that ends in a file, as the last one does.
    for change in (f"tar -x -f {stocked.folder}/files.tar", "rm etc/gone", "cp etc/a last"):
        (stocked.folder / "files.tar").write_bytes(tar(BUSYBOX | {"etc/gone": "", "etc/a": "hi"}))
        umoci("unpack", "--rootless", "--image", f"{layout}:1", bundle)
        subprocess.run(change.split(), cwd=bundle / "rootfs", check=True)
        umoci("repack", "--image", f"{layout}:1", bundle)
        subprocess.run(["rm", "-r", bundle], check=True)
    write_files(stocked.folder, {"htpasswd": HTPASSWD})
    auth = {"htpasswd": {"realm": "test", "path": str(stocked.folder / "htpasswd")}}
    tls = {"tls": {"certificate": str(web.certificate), "key": str(web.key)}}
    with registry(stocked.folder, auth=auth, http=tls) as address:
        result = skopeo(stocked, "copy", "--dest-tls-verify=false", "--dest-creds",
                        "ada:dummy-password", f"oci:{layout}:1", f"docker://{address}/tools:1")
        assert result.returncode == 0, result.stderr
        stocked.sbx("settings", "set", "network.connect_to", f"one.test:443={address}")
        assert "certificate" in stocked.refusal("template", "pull", "one.test/tools:1")
        stocked.sbx("settings", "set", "network.ca_file", web.certificate)
        assert "docker login one.test" in stocked.refusal("template", "pull", "one.test/tools:1")
        write_files(stocked.user, {".docker/config.json": {"auths": {"one.test": {"auth": LOGIN}}}})
        shown = in_image(stocked, "one.test/tools:1", "cat /last; [ ! -e /etc/gone ]; echo x >new")
        assert "404" in stocked.refusal("template", "pull", "one.test/tools:2")
        pushed = stocked.sbx("template", "push", "one.test/tools:1", "one.test/copy:1").strip()
        assert stocked.json("template", "pull", pushed)["digest"] == pushed.split("@")[1]
    assert shown == "hi" and (stocked.workspace / "new").stat().st_uid == os.getuid()


@pytest.mark.vm
def test_archives_of_each_kind_load(stocked):
    image = small()
    source = image.write(stocked.folder / "source.tar")
    for target in ("docker-archive:{}/saved.tar:example.com/saved:2", "oci:{}/layout:3"):
        result = skopeo(stocked, "copy", f"oci-archive:{source}", target.format(stocked.folder))
        assert result.returncode == 0, result.stderr
    subprocess.run(["gzip", "-k", stocked.folder / "saved.tar"], check=True)
    loaded = [stocked.sbx("template", "load", stocked.folder / name).strip()
              for name in ("source.tar", "saved.tar", "saved.tar.gz", "layout")]
    assert loaded == ["localhost/source:1", *["example.com/saved:2"] * 2, "localhost/layout:3"]
    assert in_image(stocked, "example.com/saved:2", "cat /etc/mark") == "small"
    assert stocked.sbx("template", "load", "../layout").strip() == "localhost/layout:3"
    (stocked.folder / "other.tar").write_bytes(tar({"readme": "no image"}))
    for name, cause in (("other.tar", "holds no image"), ("absent.tar", "absent.tar")):
        assert cause in stocked.refusal("template", "load", stocked.folder / name)


def test_an_index_gives_this_machines_image_by_tag_and_by_digest(stocked):
    ours = small(compress=None)
    with shelved(ours.beside(small(architecture="arm64"))) as shelf:
        for reference in (shelf.name, f"{shelf.address}/other@{ours.descriptor['digest']}"):
            assert stocked.json("template", "pull", reference)["digest"] == ours.digest
    with shelved(small(architecture="arm64")) as shelf:
        assert "arm64" in stocked.refusal("template", "pull", shelf.name)


@pytest.mark.parametrize("source", ["auths", "credsStore", "credHelpers", "identitytoken"])
def test_a_token_comes_from_the_login_and_is_not_sent_on_to_a_redirect(stocked, source):
    with shelved(small()) as shelf, shelved(shelf.image) as elsewhere:
        def guard(request, data):
            if request.path.startswith("/token"):
                form = urllib.parse.parse_qs(request.body.decode() or request.path.split("?")[1])
                assert form["scope"] == ["repository:team/tools:pull"]
                is_known = (request.headers["Authorization"] == f"Basic {LOGIN}"
                            or form.get("refresh_token") == ["dummy-identity"])
                request.answer({"access_token": "dummy-token"}, 200 if is_known else 401)
            elif request.headers["Authorization"] != "Bearer dummy-token":
                challenge = f'Bearer realm="http://{shelf.address}/token",service="test"'
                other = {"www-authenticate": 'Basic realm="other"'} if source == "auths" else {}
                request.answer({}, 401, other | {"WWW-Authenticate": challenge})
            elif "/blobs/" in request.path:
                request.answer(b"", 307, {"Location": f"http://{elsewhere.address}{request.path}"})
            else:
                return False
            return True

        sent_on = []
        shelf.meddle = guard
        elsewhere.meddle = lambda request, _: sent_on.append(request.headers["Authorization"])
        assert "401" in stocked.refusal("template", "pull", shelf.name)
        config = {
            "auths": {"auths": {f"https://{shelf.address}/v2/": {"auth": LOGIN}}},
            "credsStore": {"credsStore": "test"},
            "credHelpers": {"credsStore": "absent", "credHelpers": {shelf.address: "test"}},
            "identitytoken": {"auths": {shelf.address: {"identitytoken": "dummy-identity"}}},
        }[source]
        answer = json.dumps({"Username": "ada", "Secret": "dummy-password"})
        helper = script(f"[ \"$1 $(cat)\" = 'get {shelf.address}' ] && echo '{answer}'")["data"]
        write_files(stocked.folder, {"config.json": "\ufeff" + json.dumps(config),
                                     "docker-credential-test": helper})
        (stocked.folder / "docker-credential-test").chmod(0o755)
        env = {"DOCKER_CONFIG": str(stocked.folder), "PATH": f"{stocked.folder}:/usr/bin"}
        stocked.sbx("template", "pull", shelf.name, env=env)
    assert sent_on == [None, None] and names(stocked) == [shelf.name]


def send_part(request, data, end):
    """Promises the rest of the data, and hangs up at `end`."""
    start = int(request.headers.get("Range", "bytes=0-")[6:-1])
    request.send_response(206 if start else 200)
    request.send_header("Content-Length", len(data) - start)
    request.end_headers()
    request.wfile.write(data[start:end(start)])
    request.close_connection = True
    return True


def test_a_pull_outlasts_busy_answers_and_cuts_and_shows_a_bar(stocked):
    with shelved(Image(NOISE)) as shelf:
        def falter(request, data):
            if len(shelf.requests) in (1, 3):
                request.answer(b"", 429 if len(shelf.requests) == 1 else 503)
                return True
            return len(data) > 100_000 and send_part(request, data, lambda start: start + 70_000)

        shelf.meddle = falter
        terminal = Terminal(stocked, "template", "pull", shelf.name)
        terminal.expect(b"[####")
        assert terminal.finish() == 0
    assert shelf.requests.count(f"/v2/team/tools/blobs/{shelf.image.layers[0]}") == 5


def swap(name, data):
    def damage(shelf):
        key = {"layer": shelf.image.layers[-1], "config": shelf.image.config["digest"],
               "manifest": shelf.image.digest}[name]
        shelf.image.blobs[key] = data(shelf.image.blobs[key])
    return damage


def cut_short(shelf):
    shelf.meddle = lambda request, data: (
        len(data) > 100_000 and send_part(request, data, lambda _: 5000))


def with_layer(files):
    def damage(shelf):
        shelf.image = Image({"sound": "1"}, files)
    return damage


@pytest.mark.parametrize("damage, cause", [
    (swap("layer", lambda data: data[:-1] + b"!"), "layer 2: wrong digest"),
    (swap("layer", lambda data: data + b"more"), "digest is wrong"),
    (swap("config", lambda data: data.replace(b"linux", b"Linux")), "config: wrong digest"),
    (swap("manifest", lambda data: data + b" "), "manifest: wrong digest"),
    (cut_short, "cut short at 5000"),
    (with_layer({"a/../../escape": "1"}), "'a/../../escape' leads up"),
    (with_layer({"a": dict(type=tarfile.LNKTYPE, linkname="../etc/passwd")}), "leads up"),
])
def test_a_bad_image_is_refused_and_leaves_the_store_intact(stocked, damage, cause):
    before = contents(stocked)
    with shelved(Image({"sound": "1"}, NOISE)) as shelf:
        damage(shelf)
        reference = f"{shelf.address}/tools@{shelf.image.digest}"
        assert cause in stocked.refusal("create", "-t", reference, "shell", patience=30)
    if damage is not cut_short:
        archive = shelf.image.write(stocked.folder / "bad.tar")
        assert cause.split()[-1] in stocked.refusal("template", "load", archive)
    assert contents(stocked) == before and names(stocked) == stocked.leftovers() == []


def test_parallel_creates_share_one_download_and_later_ones_need_none(stocked):
    with shelved(small()) as shelf, ThreadPoolExecutor() as pool:
        def create(name, *flags):
            return stocked.attempt("create", "--no-start", "--name", name, "-t", shelf.name, *flags,
                                   "shell")

        assert "has no image" in create("early", "--pull", "never").stderr
        shelf.meddle = lambda *_: time.sleep(0.3)
        assert [result.returncode for result in pool.map(create, ["a1", "a2", "a3"])] == [0] * 3
        assert len(shelf.requests) == len(set(shelf.requests)) == 3
        assert create("later").returncode == 0 and len(shelf.requests) == 3
        shelf.image = Image(BUSYBOX)
        assert create("newer", "--pull", "always").returncode == 0
    assert stocked.json("inspect", "newer")["image_digest"] == shelf.image.digest
    assert stocked.json("inspect", "later")["image_digest"] != shelf.image.digest


def test_a_pull_takes_the_upstream_proxy_and_is_plain_only_where_listed(stocked):
    with shelved(small()) as shelf:
        stocked.sbx("settings", "set", "proxy", f"http://{shelf.address}")
        assert "one.test" in stocked.refusal("template", "pull", "one.test/tools:1")
        assert shelf.requests == []
        stocked.sbx("settings", "set", "registry.plain_http", "one.test")
        stocked.sbx("template", "pull", "one.test/tools:1")
    assert shelf.requests[0] == "http://one.test/v2/tools/manifests/1"


def test_a_registry_cannot_redirect_out_of_tls(stocked, web):
    with shelved(small(), tls=web) as shelf, http_server(shelf) as plain:
        web.serve(stocked, f"echo.test:443={shelf.address}")
        shelf.meddle = lambda request, _: not request.answer(
            b"", 302, {"Location": f"http://127.0.0.1:{plain}/"})
        assert "not HTTPS" in stocked.refusal("template", "pull", "echo.test/tools:1")
    assert len(shelf.requests) == 1


@pytest.mark.vm
def test_collection_spares_what_any_homes_sandbox_uses(stocked):
    (stocked.folder / "other").mkdir()
    other = Home(stocked.folder / "other")
    other.env["SBX_STORE"] = str(stocked.store)
    stocked.sbx("template", "prune")
    before = contents(stocked)
    used, unused = small(), Image(NOISE)
    other.sbx("create", "--no-start", "--name", "user", "-t", used.load(other, "used:1"), "shell")
    unused.load(stocked, "unused:1")
    Image({"newer": "1"}).load(stocked, "unused:1")
    (images,) = [row for row in stocked.json("df") if row["type"] == "images"]
    assert images["size_bytes"] > images["reclaimable_bytes"] > 300_000
    assert stocked.json("template", "prune") == {"freed_bytes": images["reclaimable_bytes"]}
    assert [row["used_by"] for row in other.json("template", "ls")][:2] == [[], ["user"]]
    stocked.sbx("template", "rm", "unused:1", used.digest[7:19])
    assert names(stocked) == [] and "no image" in stocked.refusal("template", "rm", "used:1")
    try:
        assert other.sbx("exec", "user", "cat", "/etc/mark") == "small"
        record = other.path / "sandboxes/user/sandbox.json"
        record.write_text("{")
        assert "cannot tell what a sandbox uses" in stocked.refusal("template", "prune")
    finally:
        other.clean()
    stocked.sbx("template", "prune")
    assert contents(stocked) == before


def test_collection_spares_what_a_sandbox_that_was_set_aside_uses(stocked, repo):
    image = Image(NOISE).load(stocked, "used:1")
    stocked.create("box", "--no-start", "--clone", "-t", image)
    # This image could not make the clone.
    (stocked.path / "sandboxes/box/cloned").touch()
    repo.rename(stocked.folder / "moved")
    stocked.workspace = stocked.folder
    stocked.sbx("template", "prune")
    stocked.sbx("rm", "-f", "box")
    stocked.sbx("template", "rm", image)
    assert stocked.json("template", "prune") == {"freed_bytes": 0}
    shutil.rmtree(stocked.path / "rescued")
    assert stocked.json("template", "prune")["freed_bytes"] > 300_000


@pytest.mark.vm
def test_python_manages_images(stocked, home_client):
    events = []
    client = libsandbox.Client(on_event=events.append)
    image = Image(BUSYBOX | NOISE)
    (row,) = client.images.load(image.write(stocked.folder / "tools.tar"))
    assert (row["name"], row["digest"], row["kind"]) == ("localhost/tools:1", image.digest, "image")
    with registry(stocked.folder) as address:
        pinned = client.images.push(row["name"], f"{address}/tools:1")["reference"]
        client.images.remove(image.digest)
        assert client.images.prune() > 300_000 and names(stocked) == []
        with pytest.raises(libsandbox.NotFoundError):
            client.create(image=pinned, pull="never")
        assert client.images.pull(pinned)["digest"] == digest(image.blobs[image.digest])
    assert any(event.percent is not None and "Pulling" in event.task for event in events)
    with client.create(image=pinned, ephemeral=True) as sandbox:
        assert sandbox.run(["cat", "/noise"], capture_output=True).stdout == NOISE["noise"]
    assert client.images.list() == stocked.json("template", "ls")
    assert [row["type"] for row in client.images.disk_usage()] == [
        "images", "sandboxes", "volumes", "history", "builder"]
