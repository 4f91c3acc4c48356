"""Each service's own way to sign in, against mocks that take only the real credential."""

import json
import urllib.parse

import pytest

from harness import files_with
from servers import http_server

HOSTS = ["platform.claude.com", "api.anthropic.com", "github.com", "api.github.com",
         "api.individual.githubcopilot.com", "oauth2.googleapis.com",
         "cloudcode-pa.googleapis.com", "api2.cursor.sh", "agentn.global.api5.cursor.sh"]
COPILOT = "Ov23ctDVkRmgkPke0Mmm"
GEMINI = "681255809395-dummy.apps.googleusercontent.com"
GITHUB = "https://github.com/login/oauth/access_token"
GOOGLE = "https://oauth2.googleapis.com/token"


def serve(request):
    """At any other path it says which real credential it was given."""
    given = (request.headers["x-api-key"] or request.headers["Authorization"] or "").split(" ")[-1]
    fields = dict(urllib.parse.parse_qsl(request.body.decode()))
    if request.path == "/v1/oauth/token":
        request.answer({"access_token": "real-console", "scope": "org:create_api_key user:profile"})
    elif request.path.endswith("/create_api_key") and given == "real-console":
        request.answer({"raw_key": "real-key", "name": "made"})
    elif request.path == "/login/oauth/access_token":
        answer = {"access_token": f"real-{fields['client_id']}", "scope": "repo,gist"}
        answer = {"error": "authorization_pending"} if "wait" in fields else answer
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        if "json" in request.headers["Accept"]:
            request.answer(answer)
        else:
            request.answer(urllib.parse.urlencode(answer).encode(), headers=form)
    elif request.path == "/token" and fields.get("client_secret") == "public":
        is_refresh = fields.get("refresh_token") == "real-refresh"
        request.answer({"access_token": "real-renewed" if is_refresh else "real-first",
                        "refresh_token": "real-refresh", "expires_in": 3600 * is_refresh})
    elif request.path == "/auth/exchange_user_api_key" and given == "real-key":
        request.answer({"accessToken": "real-traded", "refreshToken": "real-refresh"})
    elif request.path == "/auth/poll":
        request.answer({"accessToken": "real-polled", "refreshToken": "real-refresh"})
    else:
        is_real = given.startswith("real-")
        request.answer(given.removeprefix("real-").encode(), 200 if is_real else 401)


@pytest.fixture
def boxes(home, web):
    """What runs a script in the sandbox that signs in, and in another."""
    with http_server(serve, tls=web) as port:
        routes = ",".join(f"{host}:443=127.0.0.1:{port}" for host in HOSTS)
        home.sbx("settings", "set", "network.connect_to", routes)
        home.sbx("settings", "set", "network.ca_file", web.certificate)
        flags = ("--isolation", "process", "--allow-network", ",".join(HOSTS))
        yield [home.create(name, *flags).sh for name in ("box", "other")]


def use(run, token, host, path="/", header="Authorization: Bearer"):
    return run(f'curl -sS --fail -d "" -H "{header} {token}" https://{host}{path} || true')


def test_claudes_console_gives_a_key_that_stays_on_the_host(home, boxes):
    run, other = boxes
    token = json.loads(run("curl -sS -d code=1 https://platform.claude.com/v1/oauth/token"))
    made = use(run, token["access_token"], "api.anthropic.com",
               "/api/oauth/claude_cli/create_api_key")
    assert json.loads(made) == {"raw_key": "proxy-managed", "name": "made"}
    for each in boxes:
        assert each("echo ${CLAUDE_CODE_OAUTH_TOKEN-none}") == "none\n"
        assert use(each, "$ANTHROPIC_API_KEY", "api.anthropic.com", header="x-api-key:") == "key"
    assert files_with(home.folder, "real-key") == ["anthropic.secret"]


def test_copilots_sign_in_stays_on_the_host_and_is_shared(home, boxes):
    run, other = boxes
    ask = f"curl -sS -H 'Accept: application/json' -d client_id={COPILOT} {GITHUB}"
    assert json.loads(run(f"{ask} -d wait=1")) == {"error": "authorization_pending"}
    token = json.loads(run(ask))["access_token"]
    assert token.startswith("gho_") and use(run, token, "api.github.com") == COPILOT
    assert use(other, "$COPILOT_GITHUB_TOKEN", "api.individual.githubcopilot.com") == COPILOT
    assert files_with(home.folder, "real-") == ["copilot.oauth.secret"]


def test_any_other_sign_in_to_github_serves_its_sandbox_alone(home, boxes):
    run, other = boxes
    answer = dict(urllib.parse.parse_qsl(run(f"curl -sS -d client_id=gh {GITHUB}")))
    assert answer["scope"] == "repo,gist" and "real" not in answer["access_token"]
    assert [use(each, answer["access_token"], "github.com") for each in boxes] == ["gh", ""]


def test_geminis_sign_in_is_kept_and_refreshed_and_another_programs_passes(home, boxes):
    run, other = boxes
    home.sbx("secret", "set", "google", input="a-dummy-key")
    ask = f"curl -sS -d code=1 -d client_secret=public {GOOGLE} -d client_id="
    assert "real-" not in run(ask + GEMINI)
    assert use(other, "$GOOGLE_CLOUD_ACCESS_TOKEN", "cloudcode-pa.googleapis.com") == "renewed"
    assert other("echo $GEMINI_API_KEY $GOOGLE_GENAI_USE_GCA") == "proxy-managed true\n"
    assert files_with(home.folder, "real-") == ["google.oauth.secret"]
    assert "real-first" in run(ask + "1-app.apps.googleusercontent.com")


def test_cursors_tokens_stay_on_the_host_however_it_gets_them(home, boxes):
    run, other = boxes
    home.sbx("secret", "set", "cursor", input="real-key")
    for _ in range(2):
        traded = use(run, "$CURSOR_API_KEY", "api2.cursor.sh", "/auth/exchange_user_api_key")
        assert "real-" not in traded
        assert use(run, json.loads(traded)["accessToken"], HOSTS[-1]) == "traded"
    assert "real-" not in run("curl -sS https://api2.cursor.sh/auth/poll")
    assert [use(each, "$CURSOR_AUTH_TOKEN", HOSTS[-1]) for each in boxes] == ["polled"] * 2


@pytest.mark.parametrize("flags, kind", [(None, None), ([], "gemini-api-key"),
                                         (["--oauth"], "oauth-personal")])
def test_gemini_is_told_how_to_sign_in_only_when_it_has_the_means(home, flags, kind):
    if flags is not None:
        home.sbx("secret", "set", "google", *flags, input="a-dummy-value")
    home.sbx("create", "--name", "box", "gemini", "--isolation", "process")
    settings = json.loads(home.sbx("exec", "box", "sh", "-c", "cat ~/.gemini/settings.json"))
    assert settings["security"].get("auth", {}).get("selectedType") == kind


def test_github_is_not_opened_for_an_agent_that_never_signs_in_there(home, boxes):
    home.sbx("create", "--name", "agent", "claude", "--isolation", "process")
    home.sbx("exec", "agent", "curl", "-sS", "https://github.com/")
    assert home.records("agent", type="connection")[0]["handling"] == "spliced"
