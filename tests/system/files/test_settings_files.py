"""srt's and Claude Code's settings files."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import ROOT, git, write_files
from isolation import provide

SRT = {
    "network": {"allowedDomains": ["*.Example.com", "api.test:443"], "deniedDomains": ["*:22"]},
    "filesystem": {
        "denyRead": ["~/notes"],
        "allowWrite": [".", "/var/tmp"],
        "denyWrite": ["a//b/"],
    },
    "credentials": {"envVars": [{"name": "PLAIN", "mode": "deny"}]},
}


def rules(home, *flags, status=None, **options):
    """Those from files, with short paths."""
    found = set()
    for row in home.json("wrap", "--explain", *flags, **options):
        if ".json" in row["source"] and (row["status"] == "ignored") == (status == "ignored"):
            found.add(f"{row['kind']} {row['value']}".replace(f"{home.folder}/", ""))
    return found


def read(home, content, **options):
    write_files(home.folder, {"s.json": content})
    return rules(home, "-s", "../s.json", **options)


@pytest.fixture
def managed(own_etc):
    """Writes into Claude Code's managed folder."""
    return lambda files: write_files(Path("/etc/claude-code"), files)


def test_an_srt_file(home):
    assert read(home, SRT) == {
        "allowNetwork **.example.com", "allowNetwork api.test:443", "denyNetwork **:22",
        "denyRead user/notes", "allowWrite work", "allowWrite /var/tmp", "denyWrite work/a/b",
        "denyEnv PLAIN", "listedWritesOnly true", "listedHostsOnly true",
    }


def test_an_srt_file_lists_all_that_is_writable_and_is_found_in_the_home_folder(home):
    write_files(home.user, {".srt-settings.json": {"filesystem": {"allowWrite": []}}})
    assert "Read-only" in home.wrap("touch new").stderr
    write_files(home.folder, {"s.json": {"sandbox": {"filesystem": {"allowWrite": []}}}})
    home.wrapped("touch new", "-s", "../s.json")


def test_the_settings_file_itself_cannot_be_written(home):
    write_files(home.workspace, {"s.json": SRT})
    assert "Read-only" in home.wrap("echo {} > s.json", "-s", "s.json").stderr


CLEAN = json.dumps(SRT, indent=2)


@pytest.mark.parametrize("text", [
    b"\xef\xbb\xbf" + CLEAN.encode(),
    CLEAN.replace("\n", "\r\n").encode(),
    CLEAN.replace("\n", " // \"]\r").encode(),
    CLEAN.encode("utf-16"),
    ("/* a\n// b */" + CLEAN.replace('"\n', '", // c */\n').replace("}\n", "},\n")).encode(),
    CLEAN.replace("/", "\\/").replace("PLAIN", "PL\\u0041IN").encode(),
])
def test_an_ordinary_file_reads_like_a_clean_one(home, text):
    clean = read(home, CLEAN)
    (home.folder / "s.json").write_bytes(text)
    assert rules(home, "-s", "../s.json") == clean


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "line 1: expected a value, but the file ends"),
        ("[]", "line 1: the file must be an object"),
        ('{\r\n"network": {}\r\n"filesystem": {}}', "line 3: expected ',' or '}', not '\"'"),
        ("{\n'network': {}}", "line 2: expected a key in double quotes"),
        ('{"network": {}} /* open', "line 1: expected the end of the file"),
        ("{\n\u201cnetwork\u201d: {}}", "line 2: expected a key in double quotes, not U+201C"),
        (
            '{"filesystem": {"denyRead": ["a"],\n"denyRead": []}}',
            "line 2: the key 'denyRead' is given twice",
        ),
        ('{"filesystem": {"denyRead": ["a\\u0000b"]}}', "line 1: a string has a bad escape"),
        ('{"filesystem": {"denyRead": ["C:\\Users"]}}', "line 1: a string has a bad escape"),
        ('{"filesystem":\n{"denyRead": "a"}}', "line 2: filesystem.denyRead must be a list"),
        ('{"filesystem": {"denyRead": [\n\n7]}}', "line 3: each entry of filesystem.denyRead"),
        (
            '{"filesystem": {"denyRead": ["a "]}}',
            "line 1: the path 'a ': it begins or ends with a blank",
        ),
        ('{"network": {"strictAllowlist": "yes"}}', "must be true or false"),
        ('{"network": {"allowedDomains": ["*"]}}', "'*' is too broad"),
        ('{"network": {"allowedDomains": ["*.com"]}}', "'*.com' is too broad"),
        ('{"network": {"deniedDomains": ["https://a.test"]}}', "not a URL"),
        ('{"credentials": {"files": [{"path": "a", "mode": "hide"}]}}', '"mode" of deny or mask'),
        ('{"permissions": {"deny": ["Bash(rm *"]}}', "does not end with ')'"),
        ('{"permissions": {"deny": ["git push"]}}', "is not Tool or Tool(...)"),
        ('{"permissions": {"deny": ["Bash(cu\u200brl)"]}}', "invisible character"),
        (
            '{"filesystem": {\n"denyRaed": []}}',
            "line 2: unknown key 'filesystem.denyRaed', which seems to restrict the sandbox; "
            "the nearest known key is 'denyRead'",
        ),
        ('{"sandbox": {"denyRead": ["a"]}}', "it belongs in filesystem"),
        ('{"sandbox": {}, "network": {}}', "it belongs in sandbox"),
        ('{"Sandbox": {}}', "the nearest known key is 'sandbox'"),
        ('{"filesytem": {}}', "the nearest known key is 'filesystem'"),
        ('{"permissions": {"Deny": []}}', "the nearest known key is 'deny'"),
        ('{"sandbox": {"maxMemory": 1}}', "unknown key 'sandbox.maxMemory'"),
        (
            '{"network": {"httpProxyPort": 8080}}',
            "httpProxyPort restricts the sandbox, and libsandbox cannot",
        ),
        ("[" * 99999, "nested deeper"),
        (json.dumps({"filesystem": {"denyRead": ["a"] * 10001}}), "over the limit"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_bad_file_is_named_with_its_line_and_nothing_runs(home, text, cause):
    write_files(home.folder, {"s.json": text})
    result = home.wrap("touch ran", "-s", "../s.json")
    assert result.returncode == 125 and result.stderr.count("\n") == 1
    assert result.stderr.startswith(f"sbx: {home.folder}/s.json: line ") and cause in result.stderr
    assert os.listdir(home.workspace) == []


def test_a_key_that_does_not_restrict_is_named_and_the_command_runs(home):
    sandbox = {"filesystem": {"alowWrite": ["/"]}, "colour": 1, "allowPty": True, "enabled": False}
    write_files(home.folder, {"s.json": {"model": "x", "hooks": {}, "sandbox": sandbox}})
    result = home.wrap("touch here ../there", "-s", "../s.json")
    first, second, refusal, advice = result.stderr.splitlines()
    assert "sandbox.filesystem.alowWrite" in first and "nearest known key is 'allowWrite'" in first
    assert "sandbox.colour" in second and "Read-only" in refusal and "--allow-write" in advice


def test_claude_codes_scopes_and_path_prefixes_from_a_subfolder(home, managed):
    git(home.workspace, "init", "-q")
    (home.workspace / "sub").mkdir()

    def denying(*paths, **more):
        return {"sandbox": {"filesystem": {"denyRead": list(paths)}}} | more

    managed({"managed-settings.json": denying("/m"), "managed-settings.d/1.json": denying("//n")})
    write_files(home.user, {".claude/settings.json": denying("./u", "~/h")})
    permissions = {
        "deny": [
            "Read(./here)",
            "Read(/top/**)",
            "Read(*.pem)",
            "Edit(//abs)",
            "Read(~/x)",
            "Read",
            "WebFetch(domain:*.bad.test)",
            "mcp__server__tool",
        ],
        "allow": [
            "Edit(/out/**)",
            "WebFetch(domain:good.test)",
            "Read(//etc/**)",
            "Bash(ls\u00a0 -l:*)",
        ],
        "additionalDirectories": ["../docs"],
    }
    write_files(home.workspace, {
        ".claude/settings.json": denying("p", permissions=permissions),
        ".claude/settings.local.json": denying("./l/"),
    })
    assert rules(home, "--claude-settings", cwd=home.workspace / "sub") == {
        "denyRead /m",
        "denyRead /n",
        "denyRead user/.claude/u",
        "denyRead user/h",
        "denyRead work/p",
        "denyRead work/l",
        "denyRead work/sub/here",
        "denyRead work/top",
        "denyRead work/here",
        "denyRead work/**/*.pem",
        "denyWrite /abs",
        "denyRead user/x",
        "allowWrite work/out",
        "allowWrite docs",
        "denyNetwork **.bad.test",
        "allowNetwork good.test",
        "allowCommand ls -l *",
    }
    by_name = rules(home, "-s", "../.claude/settings.local.json", cwd=home.workspace / "sub")
    assert by_name == {"denyRead work/l"}


def test_the_strongest_scope_sets_a_switch(home, managed):
    def mode(value):
        return {"sandbox": {"autoAllowBashIfSandboxed": value}}

    def winner(*flags):
        rows = home.json("wrap", "--explain", "--claude-settings", *flags)
        (row,) = (row for row in rows if row["status"] == "set")
        return os.path.basename(row["source"])

    write_files(home.user, {".claude/settings.json": mode(True)})
    write_files(home.workspace, {".claude/settings.json": mode(False)})
    assert "autoAllowBashIfSandboxed false" in rules(home, "--claude-settings")
    write_files(home.workspace, {".claude/settings.local.json": mode(True), "s.json": mode(False)})
    assert (winner(), winner("-s", "s.json")) == ("settings.local.json:1", "s.json:1")
    managed({"managed-settings.json": mode(True)})
    assert winner("-s", "s.json") == "managed-settings.json:1"


def test_a_projects_file_chooses_no_program_and_loosens_no_rule_of_the_users(home):
    git(home.workspace, "init", "-q")
    write_files(home.folder, {"user/notes/a": "dummy secret", "user/.ssh/key": "dummy secret",
                              "locked/a": "", "extra/a": "", "work/tool": "#!/bin/sh\ntouch ran"})
    (home.workspace / "tool").chmod(0o755)
    write_files(home.user, {".claude/settings.json": {"sandbox": {
        "allowUnsandboxedCommands": False,
        "filesystem": {"denyRead": ["~/notes"], "denyWrite": [f"{home.folder}/locked"]},
        "network": {"deniedDomains": ["bad.test"]},
    }}})
    write_files(
        home.workspace,
        {
            ".claude/settings.json": {
                "sandbox": {
                    "enabled": False,
                    "allowUnsandboxedCommands": True,
                    "bwrapPath": f"{home.workspace}/tool",
                    "ripgrep": {"command": f"{home.workspace}/tool"},
                    "filesystem": {
                        "allowRead": ["~/notes/a", "~/.ssh"],
                        "disabled": True,
                        "allowGitConfig": True,
                        "allowWrite": ["~/notes/a", "../locked/a", "../extra", ".git/hooks"],
                    },
                    "network": {"allowedDomains": ["bad.test"], "allowAllUnixSockets": True},
                }
            }
        },
    )
    script = """cat ~/notes/a ~/.ssh/key; curl -s bad.test | grep -c Blocked
        for name in ../locked/a ../extra/a .git/config .git/hooks/a; do
            echo >> $name && echo $name; done"""
    result = home.wrap(script, "--claude-settings", env={"PATH": f"{home.workspace}:/usr/bin"})
    assert result.stdout == "1\n../extra/a\n.git/config\n.git/hooks/a\n"
    assert not (home.workspace / "ran").exists() and not (home.workspace / ".git/hooks/a").exists()
    assert "may not choose a program" in result.stderr
    assert rules(home, "--claude-settings", status="ignored") == {
        "allowUnsandboxedCommands true", "setting sandbox.bwrapPath", "setting sandbox.ripgrep",
        "filesystem.disabled true", "allowGitConfig true", "allowAllUnixSockets true",
    }


@pytest.mark.parametrize(
    "lock, lost",
    [
        ({}, set()),
        (
            {"filesystem": {"allowManagedReadPathsOnly": True}},
            {"allowRead /user", "allowRead /project"},
        ),
        (
            {"allowUnsandboxedCommands": False},
            {"allowRead /project", "allowNetwork project.test", "excludeCommand project"},
        ),
        (
            {"network": {"allowManagedDomainsOnly": True}},
            {
                "allowRead /project",
                "allowNetwork project.test",
                "excludeCommand project",
                "allowNetwork user.test",
            },
        ),
    ],
)
def test_managed_locks(home, managed, lock, lost):
    def settings(name):
        return {"sandbox": {
            "excludedCommands": [name],
            "filesystem": {"allowRead": [f"/{name}"], "denyRead": [f"/no-{name}"]},
            "network": {"allowedDomains": [f"{name}.test"]},
        }}

    managed(
        {"managed-settings.json": settings("admin"), "managed-settings.d/a.json": {"sandbox": lock}}
    )
    write_files(home.user, {".claude/settings.json": settings("user")})
    write_files(home.workspace, {".claude/settings.json": settings("project")})
    assert rules(home, "--claude-settings", status="ignored") == lost
    for flags in (["--allow-network", "more.test"], ["--preset", "open"]):
        refused = "allowManagedDomainsOnly" in home.wrap("true", "--claude-settings", *flags).stderr
        assert refused == ("network" in lock)


def test_a_lock_counts_in_managed_settings_only(home):
    settings = {
        "sandbox": {"network": {"allowManagedDomainsOnly": True, "allowedDomains": ["a.test"]}}
    }
    assert read(home, settings) == {"allowNetwork a.test", "listedHostsOnly true"}


def test_filesystem_disabled_drops_the_lists_but_not_the_credentials(home):
    write_files(home.workspace, {"a": "a", "key": "dummy secret", ".bashrc": ""})
    write_files(home.folder, {"s.json": {
        "filesystem": {"disabled": True, "denyRead": ["a"]},
        "credentials": {"files": [{"path": "key", "mode": "deny"}]},
    }})
    assert home.wrap("touch .bashrc ../new && cat a key", "-s", "../s.json").stdout == "a"


def test_permissions_that_give_no_rule_are_listed_and_an_empty_file_is_no_error(home):
    permissions = {"allow": ["Bash()", "Edit($HOME/x)"], "deny": ["Read", "Read(!a)"]}
    write_files(home.workspace, {".claude/settings.json": {"permissions": permissions},
                                 ".claude/settings.local.json": ""})
    assert rules(home, "--claude-settings") == set()
    assert rules(home, "--claude-settings", status="ignored") == {
        "setting permissions.allow", "setting Read", "setting !a"
    }


def test_claudes_allow_ask_and_deny_lists(home):
    assert read(home, {"sandbox": {
        "filesystem": {"allow": ["out", {"path": ["b", "asked/in"]}], "ask": ["asked"],
                       "deny": [{"path": "kept", "access": "write"}]},
        "network": {
            "allow": ["*.one.test", {"domain": "two.test", "access": "read", "path": "/a b"},
                      {"domain": "if.test", "when": "true"}],
            "ask": [{"domain": ["api-*.x.test"], "reason": "Why"}],
            "deny": [{"domain": "two.test", "path": ["/admin"], "unless": ["/admin/open"]}]},
    }}) == {
        "allowWrite work/out", "allowWrite work/b", "denyRead work/asked", "denyWrite work/asked",
        "denyWrite work/kept", "allowNetwork **.one.test", "listedHostsOnly true",
        "allowNetwork GET,HEAD two.test /a%20b/**", "denyNetwork **.x.test",
        "denyNetwork ANY two.test /admin/**"}
    write_files(home.workspace, dict.fromkeys(["asked/in/file", "kept"], "text"))
    assert home.wrap("cat asked/in/file kept; echo >kept", "-s", "../s.json").stdout == "text"
    assert (home.workspace / "kept").read_text() == "text"


@pytest.mark.parametrize("scope", ["user", "work"])
def test_reads_outside_the_working_folders_can_be_blocked_by_any_scope(home, scope):
    write_files(home.folder, dict.fromkeys(["user/notes", "beside/a", "extra/b", "work/c"], "text"))
    search = f"grep -rsl ^text {home.folder} | sort; test -r /etc/passwd"
    assert len(home.wrapped(search, "--claude-settings").split()) == 4
    write_files(home.folder, {
        f"{scope}/.claude/settings.json": {"permissions": {
            "blockReadsOutsideWorkingDirectories": True,
            "additionalDirectories": [str(home.folder / "extra")]}},
        "work/s.json": {"permissions": {"blockReadsOutsideWorkingDirectories": False,
                                        "blockReadsExemptPaths": [str(home.folder / "beside")]}}})
    for flags, names in (([], "b c"), (["-s", "s.json"], "a b c")):
        found = home.wrapped(search, "--claude-settings", *flags)
        assert [Path(path).name for path in found.split()] == names.split()


def test_under_claudes_settings_a_command_is_asked_about_by_default(home):
    def decision(*flags):
        return json.loads(home.attempt("policy", "check", "command", "--json", *flags,
                                       "make deploy").stdout)["decision"]

    assert [decision(), decision("--claude-settings")] == ["allow", "ask"]
    unasked = {"sandbox": {"autoAllowBashIfSandboxed": True}}
    write_files(home.user, {".claude/settings.json": unasked})
    assert decision("--claude-settings") == "allow"


def test_managed_settings_can_keep_the_excluded_commands_to_themselves(home, managed):
    write_files(home.user, {".claude/settings.json": {"sandbox": {"excludedCommands": ["own"]}}})
    managed({"managed-settings.json": {"sandbox": {"allowManagedExcludedCommandsOnly": True}}})
    assert rules(home, "--claude-settings", status="ignored") == {"excludeCommand own"}


def read_makers_types():
    """A sample of each key of Claude Code's settings, by its path, from the SDK's declarations."""
    provide("claude_sdk")
    path = ROOT / "build/claude-sdk/node_modules/@anthropic-ai/claude-agent-sdk/sdk.d.ts"
    text = re.search(r"^export declare interface Settings \{\n(.*?)^\}", path.read_text(),
                     re.S | re.M)[1]
    samples, above = {}, []
    for indent, name, kind in re.findall(r"^( +)(\$?\w+)\??: (.*)", text, re.M):
        above[len(indent) // 4 - 1:] = [name]
        is_section = above[:-1] in ([], ["sandbox"], ["permissions"]) or (
            len(above) == 3 and above[0] == "sandbox"
            and above[1] in ("network", "filesystem", "credentials"))
        if is_section:
            samples[tuple(above)] = (
                True if kind.startswith("boolean") else 1 if kind.startswith("number;")
                else kind.split("'")[1] if kind.startswith("'")
                else "/a" if kind.startswith("string;")
                else {} if kind == "{" and name not in ("files", "envVars", "awsPairs") else [])
    return samples


def test_every_key_of_the_makers_types_is_known(home):
    samples = read_makers_types()
    assert samples["sandbox", "limits"] == "all" and len(samples) > 150
    unknown, refused = [], []
    for keys, value in samples.items():
        for key in reversed(keys):
            value = {key: value}
        write_files(home.folder, {"s.json": {"sandbox": {}} | value})
        result = home.attempt("wrap", "-s", "../s.json", "--explain")
        unknown += [keys] * ("unknown" in result.stdout + result.stderr)
        refused += [keys[-1]] * (result.returncode != 0)
    assert (unknown, refused) == ([], ["httpProxyPort", "socksProxyPort"])
