"""Masked files and variables: stand-ins that work, or else nothing."""

import base64
import json

import pytest

import libsandbox
from harness import write_files
from servers import http_server

SECRET = "dummy-0a1b2c3d4e5f"
ALLOW = ("--allow-network", "**.test")


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


JWT = f"{encode({'alg': 'HS256'})}.{encode({'name': 'open', 'key': SECRET})}.c2lnbmF0dXJl"


@pytest.fixture
def got(routed, web):
    """The bodies that reach the server."""
    bodies = []

    def serve(request):
        bodies.append(request.body.decode())
        request.answer(request.body)

    with http_server(serve, web.echo):
        yield bodies


def send(text, host="one.test"):
    return f'curl -sS -H "Content-Type: text/plain" --data-binary "{text}" https://{host}/echo/'


def settings(home, files=(), variables=(), **more):
    entries = {key: [{"mode": "mask"} | entry for entry in given]
               for key, given in (("files", files), ("envVars", variables))}
    write_files(home.folder, {"s.json": {"credentials": entries, **more}})
    return "-s", "../s.json", *ALLOW


@pytest.mark.parametrize("kind", ["vm", "process", "wrap"])
def test_a_masked_file_and_variable_work_and_show_nothing(routed, got, kind):
    write_files(routed.workspace, {"key": f"\ufeff{SECRET}\r\n"})
    flags = ("--mask-file", "key", "--mask-env", "LONG", *ALLOW)
    with routed.shell(kind, *flags, env={"LONG": SECRET * 5}) as run:
        told = run("cat key; echo $LONG; " + send("$(cat key)$LONG")).split()
        assert told[0].startswith("fake_value_") and len(told[1]) == len(SECRET * 5)
        assert told[2:] == told[:2] and got[0].split() == [SECRET, SECRET * 5]
        root = "sudo" if kind == "vm" else ""
        changes = "echo >>key; umount key; mv key moved; ln key link; cat key moved link; env"
        assert SECRET not in run(f"{root} sh -c '{changes}'")
    assert (routed.workspace / "key").read_bytes() == f"\ufeff{SECRET}\r\n".encode()


def test_a_proxy_masks_variables(routed, got):
    with routed.shell("proxy", "--mask-env", "PLAIN", *ALLOW, env={"PLAIN": SECRET}) as run:
        assert run(send("$PLAIN")).startswith("fake_value_") and got == [SECRET]


def test_inject_hosts_narrow_where_it_goes(routed, got):
    flags = settings(routed, variables=[{"name": "PLAIN", "injectHosts": ["*.wild.test:8"]}])
    script = "; ".join([send("$PLAIN", "a.wild.test"), send("$PLAIN"),
                        send("$PLAIN", "a.wild.test").replace("https", "http")])
    routed.wrapped(script, *flags, env={"PLAIN": SECRET})
    assert got[0] == SECRET and got[1] == got[2] and got[1].startswith("fake_value_")


def test_by_default_it_goes_to_the_hosts_that_this_sandbox_names(routed, got):
    routed.sbx("policy", "allow", "network", "two.test")
    flags = ("--mask-env", "PLAIN", "--allow-network", "one.test", "--preset", "open")
    with routed.shell("process", *flags, env={"PLAIN": SECRET}) as run:
        run("; ".join(send("$PLAIN", host) for host in ("one.test", "two.test", "a.wild.test")))
    assert [body == SECRET for body in got] == [True, False, False]


@pytest.mark.parametrize("duplicates", [False, True])
def test_extract_masks_part_of_a_file_in_a_hidden_folder(routed, got, duplicates):
    text = f"[a]\nkey = {SECRET}\n# was {SECRET}\n[b]\nkey = second-secret\n"
    write_files(routed.user, {".aws/credentials": text, ".aws/other": SECRET})
    entry = {"path": "~/.aws/credentials", "extract": r"key = (\S+)", "maskDuplicates": duplicates}
    script = "ls ~/.aws; " + send("$(cat ~/.aws/credentials)") + " >/dev/null; cat ~/.aws/*"
    shown = routed.wrapped(script, *settings(routed, [entry])).splitlines()
    assert shown[:2] == ["credentials", "[a]"] and got == [text.strip()]
    assert shown[2] != shown[5] and shown[5].startswith("key = fake_value_")
    assert shown[3] == "# was " + (shown[2].split()[2] if duplicates else SECRET)


def test_a_token_is_replaced_by_one_that_parses(routed, got):
    write_files(routed.workspace, {"auth.json": {"token": JWT, "mode": "open"}})
    flags = settings(routed, [{"path": "auth.json", "decode": "jwt"}])
    shown = json.loads(routed.wrapped(send("$(cat auth.json)"), *flags))
    assert shown["mode"] == "open" and set(claims_of(shown["token"])) == {"sub", "exp"}
    assert json.loads(got[0]) == {"token": JWT, "mode": "open"}


def test_claims_are_masked_and_restored_whole_or_alone(routed, got):
    flags = settings(routed, variables=[{"name": "T", "decode": "jwt", "maskClaims": ["key"]}])
    claim = "$(echo $T | cut -d. -f2 | basenc -d --base64url 2>/dev/null | cut -d'\"' -f8)"
    token, key = routed.wrapped(send(f"$T {claim}"), *flags, env={"T": JWT}).split()
    assert claims_of(token) == {"name": "open", "key": key} and key.startswith("fake_value_")
    assert token.split(".")[2] != JWT.split(".")[2] and got == [f"{JWT} {SECRET}"]


@pytest.mark.parametrize("options, status, is_told", [
    ({"extract": "absent(.)"}, 0, True),
    ({"extract": "absent(.)", "onExtractNoMatch": "deny"}, 0, False),
    ({"extract": "absent(.)", "onExtractNoMatch": "error"}, 125, True),
    ({"extract": r"^((?:\w*-?)*)*!"}, 0, True),
    ({"decode": "jwt"}, 0, True),
    ({"extract": "no group"}, 125, True),
    ({"extract": "("}, 125, True),
    ({"maskClaims": ["key"]}, 125, True),
    ({"injectHosts": ["*"]}, 125, True),
])
def test_what_does_not_match_is_hidden(home, options, status, is_told):
    write_files(home.workspace, {"key": SECRET})
    for entries in ([[{"path": "key"} | options]], [[], [{"name": "PLAIN"} | options]]):
        script = "cat key" if entries[0] else "printenv PLAIN"
        result = home.wrap(f"{script} 2>&-; true", *settings(home, *entries), env={"PLAIN": SECRET})
        assert (result.returncode, result.stdout, bool(result.stderr)) == (status, "", is_told)
        assert SECRET not in result.stderr


@pytest.mark.parametrize("path", ["folder", "fol*/key", "binary", "large", "link", "denied"])
def test_what_cannot_be_masked_is_hidden(home, path):
    files = {"folder/key": SECRET, "denied": f"a {SECRET}", "large": SECRET + "." * (8 << 20)}
    write_files(home.workspace, files)
    write_files(home.user, {".ssh/id": f"a {SECRET}"})
    (home.workspace / "binary").write_bytes(b"\xff" + SECRET.encode())
    (home.workspace / "link").symlink_to(home.user / ".ssh/id")
    flags = settings(home, [{"path": path, "extract": "^(.)"}], filesystem={"denyRead": ["denied"]})
    result = home.wrap(f"cat {path} {path}/*", *flags)
    assert result.stdout == "" and "hidden" in result.stderr


def test_a_project_cannot_mask(home):
    write_files(home.user, {"key": SECRET})
    entry = {"path": "~/key", "mode": "mask", "extract": "^(.)", "injectHosts": ["one.test"]}
    project = {"sandbox": {"credentials": {"files": [entry]}}}
    write_files(home.workspace, {".claude/settings.json": project})
    result = home.wrap("cat ~/key", "--claude-settings")
    assert result.stdout == "" and "cannot mask" in result.stderr


def test_a_mask_with_no_host_is_named_and_a_value_is_not(home):
    told = home.wrap("true", "--mask-env", "PLAIN", env={"PLAIN": SECRET}).stderr
    assert "PLAIN is masked, and works at no host" in told
    refused = home.wrap("true", "--mask-env", f"PLAIN={SECRET}")
    assert refused.returncode == 125 and SECRET not in refused.stderr


def test_verify_tries_the_masks(home):
    write_files(home.workspace, {"key": SECRET})
    flags = settings(home, [{"path": "key"}], [{"name": "PLAIN"}])[:2]
    rows = home.json("verify", *flags, env={"PLAIN": SECRET})
    assert [row["result"] for row in rows if "mask" in row["rule"]] == ["held", "held"]


def test_python_masks(routed, got, home_client, monkeypatch):
    monkeypatch.setenv("URL", f"db://me:{SECRET}@host")
    write_files(routed.workspace, {"key": SECRET})
    mask = libsandbox.Mask("URL", extract=":([^:]+)@", inject_hosts="one.test")
    policy = libsandbox.Policy(mask_files="key", mask_env=mask, allow_network="one.test")
    with home_client.wrap(routed.workspace, policy=policy) as box:
        command = ["sh", "-c", send("$URL $(cat key)")]
        shown = box.run(command, capture_output=True, text=True).stdout
    assert shown.startswith("db://me:fake_value_") and SECRET not in shown
    assert got == [f"db://me:{SECRET}@host {SECRET}"]
    with pytest.raises(libsandbox.InvalidError, match="with a group"):
        libsandbox.Policy(mask_env=libsandbox.Mask("URL", extract="none"))
