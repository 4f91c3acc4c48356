"""Kits with recipes, which BuildKit builds in a sandbox. The tests share one builder."""

import json
import os
import subprocess

import pytest

import manual
from harness import ROOT, Box, files_with, write_files
from oci import BUSYBOX, KIT, Image, ask, describe, registry, skopeo, stored, write_kit
from servers import http_server

EXAMPLES = ROOT / "examples/kits"
SECRET = "dummy-token-0123456789"
# Under emulation, BuildKit takes minutes to unpack the default image.
SLOW = {"patience": 1200}


@pytest.fixture(scope="module")
def shop(module_home, web, docker_image):
    home = module_home.own_store()
    web.serve(home)
    Image(BUSYBOX, config={"Env": ["PATH=/bin", "BASE=1"]}).load(home, "localhost/busybox")
    return home


@pytest.fixture(scope="module")
def pushed(shop):
    """The examples' references, by digest."""
    with registry(shop.folder) as address:
        yield {
            name: shop.sbx(
                "kit", "push", EXAMPLES / name, f"{address}/{name}:1.0.0", **SLOW
            ).strip()
            for name in ("hello", "gh")
        }


@pytest.mark.vm
def test_the_examples_run_by_digest_in_any_order(pushed, stocked, web):
    def github(request):
        seen.append(request.headers["Authorization"])
        request.answer(b"signed in")

    seen, results = [], []
    web.serve(stocked)
    stocked.sbx("secret", "set", "github", input=SECRET)
    extra = write_kit(stocked, "extra", ask("lifecycle@1", files=[{"path": "/opt/extra"}]))
    flags = [("--kit", pushed["gh"]), ("--kit", extra), ("--kit-arg", "name=Ada")]
    calls = "gh-api GET /echo/; echo; gh-api GET /repos/a/b; echo; ! gh-api DELETE /repos/a/b"
    web.seen()
    with http_server(github, web.echo):
        for order in (flags, flags[::-1]):
            shown = stocked.sbx("run", pushed["hello"], *sum(order, ()), "--accept-grants",
                                "--", "sh", "-c", f"hello; echo $GH_TOKEN; {calls}")
            details = stocked.json("inspect", "hello-work")
            results.append([shown.splitlines()[:4], details["kits"], details["image_digest"]])
            assert "DELETE" in shown and files_with(stocked.path / "sandboxes", SECRET) == []
            stocked.sbx("rm", "hello-work")
    assert results[0] == results[1] and seen == [f"Bearer {SECRET}"] * 2
    assert results[0][0] == ["Hello, Ada", "proxy-managed", "signed in", "GET /repos/a/b"]
    assert not [line for line in web.seen() if "DELETE" in line]
    assert "fixed when the kit was built" in stocked.refusal(
        "run", pushed["hello"], "--kit-arg", "salutation=Hi")


@pytest.mark.vm
def test_a_build_argument_makes_a_new_image_and_a_second_run_builds_nothing(shop, pushed):
    run = ("run", "--rm", EXAMPLES / "hello", "--kit", EXAMPLES / "gh", "--accept-grants")
    first = shop.attempt(*run)
    assert first.stdout == "Hello, world\n" and "Building" not in first.stderr
    second = shop.attempt(*run, "--kit-arg", "salutation=Howdy", **SLOW)
    assert second.stdout == "Howdy, world\n" and "Building hello" in second.stderr


@pytest.mark.vm
@pytest.mark.parametrize("page", manual.WITH_RECIPES)
def test_the_manuals_samples(shop, pushed, home, web, agent, mount, page):
    manual.make_world(home.own_store(shop.store), web, mount)
    with registry(home.folder) as address:
        shown = manual.run_shell(home, page, address) + manual.run_python(home, page, address)
    assert {"README.md": "I am Claude", "kits.md": "Hello, Ada", "python.md": "Hello, Ada"}[
        page] in shown


@pytest.mark.vm
def test_skopeo_copies_signs_and_verifies_a_kit(pushed, stocked):
    def gpg(*args):
        return subprocess.check_output(["gpg", "--batch", *args], stderr=subprocess.DEVNULL,
                                       env={"PATH": os.defpath, "HOME": str(stocked.user)})

    def copy(source, target, *flags, **options):
        return skopeo(stocked, "copy", "--src-tls-verify=false", *flags, source, target, **options)

    stocked.user.mkdir(exist_ok=True)
    signed, identity = f"dir:{stocked.folder}/signed", "example.test/gh:1"
    for name in ("signer", "stranger"):
        gpg("--passphrase", "", "--quick-generate-key", f"{name}@example.test", "rsa2048")
        (stocked.folder / name).write_bytes(gpg("--export", f"{name}@example.test"))
        rule = {"type": "signedBy", "keyType": "GPGKeys", "keyPath": str(stocked.folder / name),
                "signedIdentity": {"type": "exactReference", "dockerReference": identity}}
        write_files(stocked.folder, {f"{name}.json": {"default": [rule]}})
    result = copy(f"docker://{pushed['gh']}", signed, "--sign-by", "signer@example.test",
                  "--sign-identity", identity)
    assert result.returncode == 0, result.stderr
    results = [copy(signed, f"oci:{stocked.folder}/layout:1", "--remove-signatures",
                    policy=stocked.folder / f"{name}.json") for name in ("stranger", "signer")]
    assert [result.returncode for result in results] == [1, 0], results
    (row,) = stocked.json("template", "load", stocked.folder / "layout")
    assert (row["digest"], row["kind"]) == (pushed["gh"].split("@")[1], "mixin")
    annotations = stored(stocked, row["name"])[0]["annotations"]
    assert json.loads(annotations[KIT + "descriptor"])["provides"] == ["gh@1.0.0"]
    assert annotations[KIT + "capabilities"] == ",".join(
        f"com.docker.sandbox/{kind}"
        for kind in ("agent-context@1", "credential@1", "network-policy@2")
    )


@pytest.mark.vm
def test_a_kit_in_a_comment_stands_on_another_kit(shop, pushed):
    write_files(shop.folder, {"louder/Dockerfile": f"""# syntax=docker/sandbox-kit:3
# kit:
#   schemaVersion: "3"
#   kind: workload
#   requires: []

FROM {pushed['hello']}
COPY --from={pushed['gh']} /usr/local/bin/gh-api /opt/
COPY salutation /etc/
ENV HELLO_NAME=all
""", "louder/salutation": "HELLO\n"})
    shown = shop.sbx("run", "--rm", shop.folder / "louder", "--", "sh", "-c", "hello; ls /opt",
                     **SLOW)
    assert shown == "HELLO, all\ngh-api\n"
    shop.sbx("kit", "build", shop.folder / "louder")
    provides = shop.json("kit", "inspect", "localhost/louder")["descriptor"]["provides"]
    assert any(name.startswith("deb/git@2.") for name in provides)


@pytest.mark.vm
def test_a_step_runs_under_the_users_rules_and_a_mixin_is_what_it_adds(shop):
    recipe = """FROM localhost/busybox
        RUN --mount=type=secret,id=key busybox wc -c </run/secrets/key >/counted
        RUN busybox wget -O /fetched http://one.test/
        ENV PATH=/bin:/opt/tool OWN=1"""
    write_files(shop.folder, {"tool/tool.dockerfile": recipe, "tool/tool.yaml": describe(
        args={"key": {"buildSecret": "key"}})})
    build = ("kit", "build", shop.folder / "tool", "--secret", "id=key,env=KEY")
    said = shop.refusal(*build, env={"KEY": SECRET}, **SLOW)
    assert "403" in said and "sbx policy allow network 'one.test:80'" in said
    shop.sbx("policy", "allow", "network", "one.test:80")
    name = shop.sbx(*build, env={"KEY": SECRET}, **SLOW).strip()
    assert stored(shop, name)[1]["config"]["Env"] == ["PATH=/opt/tool", "OWN=1"]
    shop.create("box", "--kit", name)
    assert Box(shop, "box").sh("cat /counted /fetched; test ! -e /bin/busybox") == (
        f"{len(SECRET)}\nhello from one.test")
    assert shop.names() == ["box"] and shop.json("df")[-1]["count"] == 1
    shop.sbx("kit", "builder", "rm")
    assert shop.json("df")[-1]["count"] == 0


@pytest.mark.vm
def test_an_emulated_builder_has_one_cpu(shop):
    recipe = "FROM localhost/busybox\nRUN busybox nproc >/cpus"
    write_files(shop.folder, {"count/count.dockerfile": recipe, "count/count.yaml": describe()})
    shop.sbx("kit", "builder", "rm")
    name = shop.sbx("kit", "build", shop.folder / "count", **SLOW,
                    env={"SBX_VM_ACCEL": "tcg", "SBX_SANDBOX_CPUS": "2"}).strip()
    assert shop.create("counted", "--kit", name).sh("cat /cpus") == "1\n"
    shop.sbx("rm", "counted")


def test_a_declaration_needs_no_builder_and_builds_the_same_each_time(stocked, home_client):
    kit = write_kit(stocked, "notes", ask("agent-context@1", contentFile="notes.md"))
    assert "notes.md" in stocked.refusal("kit", "build", kit)
    write_files(stocked.folder, {"kits/notes/notes.md": "Some notes"})
    row = home_client.kits.build(kit, "localhost/named:1")
    assert row["digest"] == stocked.json("kit", "build", kit, "--no-cache")["digest"]
    assert not (stocked.path / "builder").exists()
    (stocked.folder / "kits/notes/notes.md").unlink()
    (stocked.folder / "kits/notes/notes.md").symlink_to("/etc/passwd")
    assert "leads out of the kit's folder" in stocked.refusal("kit", "build", kit)
    assert "needs a recipe" in stocked.refusal(
        "kit", "build", write_kit(stocked, "w", kind="workload")
    )
