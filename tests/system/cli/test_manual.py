"""The samples of the README and the manual."""

import re
from pathlib import Path

import pytest

import manual
from harness import ROOT, write_files
from manual import PAGES, blocks, execute
from servers import http_server

WITHOUT_VM = ["CONTRIBUTING.md", "approvals.md", "audit.md", "c-api.md", "file-rules.md",
              "history.md", "install.md", "masks.md", "proxy.md", "secrets.md",
              "settings-files.md", "wrap.md"]
C_PROGRAM = """
#include <poll.h>
#include <sandbox/sandbox.h>
#include <stdio.h>
#include <string.h>
static bool show_dialog(void *window, const char *text) { return true; }
%s
int main(void)
{
    SbxError *error = NULL;
    void *window = NULL;
    const char *token = "dummy-token";
    SbxClient *client = sbx_client_new(NULL, NULL, &error);
    SbxPolicy *policy = sbx_policy_new(NULL, &error);
    SbxSpec *spec = sbx_spec_new("shell", &error);
    SbxSandbox *sandbox = sbx_sandbox_open(client, "box", &error);
    SbxCommand *command = sbx_command_new((const char *[]){"echo", "printed", NULL}, &error);
    SbxProcess *process = sbx_sandbox_exec(sandbox, command, NULL, &error);
    {
%s
    }
    return error && puts(sbx_error_get_message(error));
}
"""


@pytest.fixture
def world(stocked, web, mount):
    return manual.make_world(stocked, web, mount)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language) and page not in manual.WITH_RECIPES]


def run_commands(world, page, mount):
    mount("-t", "tmpfs", "none", "/run")
    write_files(Path("/run"), {"postgresql/lock": ""})
    with http_server(lambda request: request.answer(b"dev"), 8080 * (page == "network.md")):
        manual.run_shell(world, page)


@pytest.mark.parametrize("page", WITHOUT_VM)
def test_the_commands_that_need_no_vm(world, agent, page, mount):
    run_commands(world, page, mount)


@pytest.mark.vm
@pytest.mark.parametrize("page", [page for page in pages_with("sh") if page not in WITHOUT_VM])
def test_the_other_commands(docker_image, world, agent, page, mount):
    run_commands(world, page, mount)


def test_the_python(world):
    # test_ray.py runs the other.
    assert pages_with("python") == ["approvals.md", "ray.md"]
    manual.run_python(world, "approvals.md")


@pytest.mark.vm
def test_the_c(docker_image, world):
    manual.run_shell(world, "c-api.md")
    assert pages_with("c") == ["c-api.md"]
    library, output = ROOT / "build/lib", ""
    for block in blocks("c-api.md", "c"):
        functions, statements = re.fullmatch(r"(static.*^\}\n)?(.*)", block, re.S | re.M).groups("")
        execute(world, "cc", "-xc", "-", "-Werror", "-o../sample", f"-I{ROOT}/include",
                f"-L{library}", f"-Wl,-rpath,{library}", "-lsandbox",
                input=C_PROGRAM % (functions, statements))
        output += execute(world, "../sample")
    assert output == "printed\nstatus 0\n"
    assert "I am Claude" in world.sbx("logs", next(n for n in world.names() if "claude" in n))


def test_the_files(world, own_etc):
    assert pages_with("json") + pages_with("yaml") == ["masks.md", "network.md"]
    write_files(world.workspace, {"masks.json": blocks("masks.md", "json")[0],
                                  "linter.yaml": blocks("kits.md", "yaml")[0]})
    assert "ID_TOKEN" in world.sbx("wrap", "-s", "masks.json", "--explain")
    assert "rules.example.com" in world.sbx("kit", "grants", "./linter.yaml")
    write_files(Path("/etc/libsandbox"), {"policy.json": blocks("network.md", "json")[0]})
    assert world.json("policy", "ls")["local_allows"] is False


@pytest.mark.vm
def test_the_first_command(world):
    assert "I am here" in execute(world, ROOT / "tools/start", input="echo I am here")


def test_no_sample_is_missed_and_no_exception_is_stale():
    text = "".join(path.read_text() for path in PAGES.values())
    assert set(re.findall(r"^ *```(\w+)", text, re.M)) == {"sh", "python", "c", "json", "yaml"}
    for pattern in [*(f"^{re.escape(start)}" for start in manual.ELSEWHERE), *dict(manual.TYPED)]:
        assert re.search(pattern, text, re.M), pattern


def test_each_link_leads_somewhere():
    for page in PAGES.values():
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                              for heading in headings], (page, name, anchor)


def test_each_guarantee_names_one_test():
    named = re.findall(r"`([a-z_]+): ([a-z_]+)`", PAGES["security.md"].read_text())
    for file, words in named:
        source = next(ROOT.glob(f"tests/system/*/test_{file}.py")).read_text()
        assert len(re.findall(rf"^def test_\w*{words}", source, re.M)) == 1, (file, words)
    assert len(named) > 30
