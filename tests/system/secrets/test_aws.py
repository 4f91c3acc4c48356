"""What is signed with stand-ins is accepted by a server that knows the real keys."""

import json

import pytest
from botocore.credentials import Credentials

from aws import SIGNED_CHUNKS, Checker, presign
from harness import write_files
from servers import HERE, http_server

KEY, SECRET, TOKEN = "AKIADUMMY0123456789A", "dummy/secret+0123456789", "dummy/token+0123456789=="
REAL = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
ALLOW = ("--allow-network", "*.amazonaws.com,echo.test")
CLIENT = f"/usr/bin/python3 -B {HERE}/aws.py"
EACH_FORM = ["hashed", "unsigned", "unsigned", "hashed", "hashed", "presigned", "presigned",
             SIGNED_CHUNKS, SIGNED_CHUNKS + "-TRAILER", "hashed"]


def curl(url, flags="", keys="$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"):
    return f"curl -sS -w %{{http_code}} --aws-sigv4 aws:amz:eu-west-1:sts -u {keys} {flags} {url}"


@pytest.fixture
def aws(home, web):
    checker = Checker(Credentials(KEY, SECRET, TOKEN))
    hosts = [f"{name}.amazonaws.com" for name in ("s3", "sts", "dynamodb", "lambda")]
    with http_server(checker, tls=web) as port:
        web.serve(home, *(f"{host}:443=127.0.0.1:{port}" for host in [*hosts, "echo.test"]))
        yield checker


@pytest.fixture
def stored(home, aws):
    home.sbx("secret", "import", "aws", env=REAL)
    return aws


@pytest.mark.parametrize("kind, token", [("process", TOKEN), ("wrap", None), ("proxy", TOKEN)])
def test_each_form_of_botocores_is_accepted(home, aws, kind, token):
    aws.credentials = Credentials(KEY, SECRET, token)
    keys = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "SessionToken": token}
    home.sbx("secret", "set", "aws", input=json.dumps(keys, indent=2))
    with home.shell(kind, *ALLOW) as run:
        assert run(CLIENT).split() == ["200"] * 5
        assert aws.accepted == EACH_FORM
        aws.credentials = Credentials(KEY, "another secret", token)
        assert run(curl("https://sts.amazonaws.com/")) == "403"


@pytest.mark.vm
def test_a_vm_signs_and_learns_nothing_from_an_echo(home, stored):
    run = home.create("box", *ALLOW).sh
    url = presign(*run("echo $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY").split(),
                  "https://s3.amazonaws.com/echo")
    for version in ("--http1.1", "--http2"):
        told = run(f"curl -fsS {version} '{url}'; "
                   + curl("https://sts.amazonaws.com/echo", f"{version} -d a=b"))
        assert told.endswith("200") and url.split("X-Amz-Signature=")[1] in told
        assert KEY not in told and "0123456789" not in told
    assert stored.accepted == ["presigned", "hashed"] * 2


def test_other_hosts_and_other_keys_are_left_alone(home, stored):
    assert home.wrapped(curl("https://echo.test/"), *ALLOW) == "403"
    stored.credentials = Credentials("MYOWN", "mine")
    assert home.wrapped(curl("https://sts.amazonaws.com/", keys="MYOWN:mine"), *ALLOW) == "200"


def test_an_old_kind_of_signature_is_explained(home, stored):
    url = "https://s3.amazonaws.com/a?AWSAccessKeyId=$AWS_ACCESS_KEY_ID"
    assert "s3v4" in home.wrapped(f"curl {url}", *ALLOW)


def test_a_hashed_body_has_a_limit_and_an_unsigned_one_has_none(home, stored):
    with open(home.workspace / "large", "wb") as file:
        file.truncate(65 << 20)
    send = "https://sts.amazonaws.com/", "--data-binary @large"
    assert "64 MiB" in home.wrapped(curl(*send), *ALLOW)
    unsigned = curl(*send) + " -H 'X-Amz-Content-SHA256: UNSIGNED-PAYLOAD'"
    assert home.wrapped(unsigned, *ALLOW) == "200" and stored.accepted == ["unsigned"]


def masks(names, **more):
    entries = [{"name": name, "mode": "mask", "injectHosts": ["*.amazonaws.com"]} for name in names]
    return {"s.json": {"credentials": {"envVars": entries, **more}}}


def test_masked_variables_pair_up(home, aws):
    write_files(home.folder, masks(REAL))
    told = home.wrapped(f"{CLIENT}; env", "-s", "../s.json", *ALLOW, env=REAL)
    assert aws.accepted == EACH_FORM and "0123456789" not in told

    denials = {"presigned": "deny", "streaming": "deny"}
    write_files(home.folder, masks(REAL, sigv4=denials))
    told = home.wrapped(CLIENT, "-s", "../s.json", *ALLOW, env=REAL)
    assert told.split() == ["403"] * 4 + ["200"]
    assert aws.accepted == EACH_FORM + EACH_FORM[:5] + ["hashed"]


def test_variables_of_other_names_pair_up_and_the_secret_is_never_sent(home, aws):
    pair = {"accessKeyIdVar": "A", "secretAccessKeyVar": "B", "sessionTokenVar": "C"}
    write_files(home.folder, masks("ABC", awsPairs=[pair]))
    script = curl("https://sts.amazonaws.com/", "-H x-amz-meta:$B", keys="$A:$B")
    env = dict(zip("ABC", REAL.values()))
    assert home.wrapped(script, "-s", "../s.json", *ALLOW, env=env) == "200"
    assert [row["place"] for row in home.records("wrap", type="secret")] == ["signature"]
