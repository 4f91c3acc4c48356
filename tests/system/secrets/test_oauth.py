"""Sign-ins: the tokens stay on the host, which also refreshes them."""

import base64
import json
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import files_with
from servers import free_port, http_server, serving

HOSTS = ["platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com"]
ALLOW = ("--allow-network", ",".join(HOSTS))
ENDPOINT = "https://platform.claude.com/v1/oauth/token"
ACCESS, REFRESH = "sk-ant-oat01-proxy-managed", "sk-ant-ort01-proxy-managed"
ASK = f"curl -sS -H 'Authorization: Bearer {ACCESS}' https://api.anthropic.com/me"


def jwt(claims, signature):
    parts = [json.dumps({"alg": "RS256"}), json.dumps(claims), signature]
    return ".".join(base64.urlsafe_b64encode(p.encode()).decode().rstrip("=") for p in parts)


class Provider:
    """Rotates its refresh tokens: each works once."""

    def __init__(self):
        self.access, self.refresh = {}, {}
        self.grants = []
        self.lifetime = 3600
        self.is_down = False

    def issue(self, account):
        serial = f"{len(self.grants)}-0a1b2c3d4e5f"
        tokens = {"access_token": f"real-at-{serial}", "refresh_token": f"real-rt-{serial}"}
        self.access[tokens["access_token"]] = self.refresh[tokens["refresh_token"]] = account
        self.identity = jwt({"email": account}, f"signature-{serial}")
        return tokens | {"expires_in": self.lifetime, "scope": "all", "id_token": self.identity}

    def __call__(self, request):
        if request.command == "GET":
            account = self.access.get(request.headers["Authorization"].removeprefix("Bearer "))
            return request.answer((account or "nobody").encode(), 200 if account else 401)
        is_json = "json" in request.headers["Content-Type"]
        body = request.body.decode()
        grant = json.loads(body) if is_json else dict(urllib.parse.parse_qsl(body))
        self.grants.append(grant)
        account = grant.get("code") or self.refresh.get(grant["refresh_token"])
        if self.is_down or account == "unreadable":
            request.answer(b"access_token=real-at-in-a-form", 503 if self.is_down else 200)
        elif account and grant["client_id"] == "the agent":
            self.refresh.pop(grant.get("refresh_token"), None)
            time.sleep(0.2)
            request.answer(self.issue(account))
        else:
            request.answer({"error": "invalid_grant"}, 400)

    @property
    def refreshes(self):
        return [grant["refresh_token"] for grant in self.grants if "refresh_token" in grant]


@pytest.fixture
def provider(home, web):
    server = Provider()
    with http_server(server, tls=web) as server.port:
        web.serve(home, *(f"{host}:443=127.0.0.1:{server.port}" for host in HOSTS))
        yield server


def post(run, **grant):
    body = json.dumps(grant | {"client_id": "the agent"})
    return run(f"curl -sS --compressed --json '{body}' {ENDPOINT}")


def sign_in(run, account="first"):
    return json.loads(post(run, grant_type="authorization_code", code=account))


def refresh(run):
    return json.loads(post(run, grant_type="refresh_token", refresh_token=REFRESH))


def wrap_in(home):
    return lambda script: home.wrapped(script, *ALLOW)


def box_in(home, name):
    return home.create(name, "--isolation", "process", *ALLOW).sh


@pytest.mark.parametrize("kind", ["vm", "process", "wrap", "proxy"])
def test_a_sign_in_stays_on_the_host_and_is_shared(home, provider, kind):
    other = box_in(home, "other")
    assert other(ASK) == "nobody"
    with home.shell(kind, *ALLOW) as run:
        for answer in (sign_in(run), refresh(run)):
            assert (answer["access_token"], answer["refresh_token"]) == (ACCESS, REFRESH)
            assert answer["scope"] == "all" and 3000 < answer["expires_in"] <= 3600
            assert run(ASK) == other(ASK) == "first"
        claims, signature = answer["id_token"].rsplit(".", 1)
        assert provider.identity.startswith(claims) and not provider.identity.endswith(signature)
    assert provider.refreshes == ["real-rt-1-0a1b2c3d4e5f"]
    assert files_with(home.folder, "real-") == ["anthropic.oauth.secret"]


def test_no_api_key_outranks_a_sign_in(home, provider):
    show = "echo ${ANTHROPIC_API_KEY-} ${CLAUDE_CODE_OAUTH_TOKEN-} $SBX_CRED_ANTHROPIC_MODE"
    home.sbx("secret", "set", "anthropic", input="a-dummy-key")
    run = box_in(home, "box")
    assert run(show) == "proxy-managed apikey\n"
    sign_in(run)
    assert run(show) == f"{ACCESS} oauth\n"
    home.sbx("secret", "set", "anthropic", "--sandbox", "box", input="its-own-key")
    assert run(show) == "proxy-managed apikey\n"


@pytest.mark.parametrize("flags", [[], ["--oauth"]])
def test_a_subscription_token_is_stored_for_headless_use(home, provider, flags):
    provider.access["sk-ant-oat01-dummy"] = "subscriber"
    row = home.json("secret", "set", "anthropic", *flags, input="sk-ant-oat01-dummy\n")
    assert (row["name"], row["stand_in"]) == ("anthropic.oauth", ACCESS)
    ask = ASK.replace(ACCESS, "'$CLAUDE_CODE_OAUTH_TOKEN'")
    assert wrap_in(home)(ask) == box_in(home, "box")(ask) == "subscriber"


@pytest.mark.parametrize("asks", [True, False])
def test_concurrent_refreshes_spend_the_token_once(home, provider, asks):
    runs = [box_in(home, f"box{number}") for number in range(3)]
    provider.lifetime = 3600 if asks else 0
    sign_in(runs[0])
    provider.lifetime = 3600
    provider.access.clear()

    def use(run):
        assert not asks or refresh(run)["access_token"] == ACCESS
        return run(ASK)

    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(use, runs * 3)) == ["first"] * 9
    assert len(provider.refreshes) == 1


def test_a_rejected_token_is_refreshed_for_the_next_request(home, provider):
    run = box_in(home, "box")
    sign_in(run)
    provider.access.clear()
    assert [run(ASK), run(ASK)] == ["nobody", "first"]
    states = [row["state"] for row in home.records("box", type="secret")]
    assert states == ["stored", "sent", "rejected", "sent"]


def test_an_outage_loses_no_sign_in(home, provider):
    run = wrap_in(home)
    provider.lifetime = 0
    sign_in(run)
    provider.is_down, provider.lifetime = True, 3600
    assert "cannot be refreshed: platform.claude.com answered 503" in run(ASK)
    provider.is_down = False
    assert run(ASK) == "first"


def test_a_revoked_sign_in_gives_way_to_the_next(home, provider):
    run, other = box_in(home, "box"), box_in(home, "other")
    assert refresh(run)["error"] == "invalid_grant" and provider.grants == []
    sign_in(run)
    provider.refresh.clear()
    assert refresh(run)["error"] == "invalid_grant" and "sign in again" in other(ASK)
    sign_in(run, "second")
    assert other(ASK) == "second"


def test_one_sandbox_cannot_move_the_others_to_its_account(home, provider):
    run, other = box_in(home, "box"), box_in(home, "other")
    sign_in(run)
    sign_in(other, "second")
    assert (run(ASK), other(ASK)) == ("first", "second")


def test_an_answer_that_cannot_be_read_is_withheld(home, provider):
    told = post(wrap_in(home), grant_type="authorization_code", code="unreadable")
    assert "may hold tokens" in told and "real-" not in told


def test_a_form_is_refreshed_as_a_form_through_the_upstream_proxy(home, provider, web, own_etc):
    port = free_port()
    log = home.folder / "proxy.log"
    (home.folder / "proxy.conf").write_text(f'Port {port}\nListen 127.0.0.1\nLogFile "{log}"\n')
    Path("/etc/hosts").write_text("127.0.0.1 auth.openai.com\n")
    run = wrap_in(home)
    provider.lifetime = 0
    answer = run("curl -d code=first -d client_id=the+agent https://auth.openai.com/oauth/token")
    provider.lifetime = 3600
    token = json.loads(answer)["access_token"]
    ask = f"curl -sS -H 'Authorization: Bearer {token}' https://chatgpt.com/"
    web.serve(home, f"chatgpt.com:443=127.0.0.1:{provider.port}")
    home.sbx("settings", "set", "proxy", f"http://127.0.0.1:{port}")
    with http_server(provider, 443, tls=web):
        assert "cannot be refreshed" in run(ask) and not provider.refreshes
        with serving(["tinyproxy", "-d", "-c", home.folder / "proxy.conf"], port):
            assert run(ask) == "first"
    assert "CONNECT auth.openai.com:443" in log.read_text()
