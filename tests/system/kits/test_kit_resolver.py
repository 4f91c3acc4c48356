"""Decoding, resolving and comparing kits. None of it needs a VM."""

import itertools
import json
import random
from pathlib import Path

import pytest

import libsandbox
from harness import ROOT, write_files
from isolation import SOURCE
from libsandbox import InvalidError, Kits
from oci import TYPES, ask, group, write_kit

PUBLIC = SOURCE.parent / "shared/kits"
with_public_kits = pytest.mark.skipif(not PUBLIC.exists(), reason="the public kits are absent")
HEAD = 'schemaVersion: "3"\nkind: mixin\n'


def network(allow=(), deny=(), phase="runtime"):
    return ask("network-policy@2", **{phase: {"allow": list(allow), "deny": list(deny)}})


def credential(*domains):
    rules = [{"domain": domain, "header": "X-Key"} for domain in domains]
    return ask("credential@1", service="tool", phase="runtime", apiKey={"inject": rules})


def written(path, content):
    return ask("lifecycle@1", files=[{"path": path, "content": content}])


@with_public_kits
def test_every_public_descriptor_validates(home):
    paths = sorted(PUBLIC.glob("v*/*.yaml"))
    rows = home.json("kit", "validate", *paths)
    assert len(rows) == len(paths) > 10 and all(row["valid"] for row in rows)


@with_public_kits
@pytest.mark.parametrize("name, grants", [
    ("v3/gh", {
        "credentialsRuntime": ["github"], "networkRuntimeAllow": ["github.com"],
        "credentialHosts": [f"github {host}github.com" for host in ("api.", "", "uploads.")],
        "networkRuntimeHTTPDeny": ["DELETE api.github.com/repos/**"],
        "networkRuntimeHTTPAllow": sorted([
            "ANY github.com/**", "POST uploads.github.com/**", "PUT uploads.github.com/**",
            *(f"{verb} api.github.com/**" for verb in "GET HEAD POST PATCH PUT DELETE".split())]),
    }),
    ("v3/hello", {"networkRuntimeHTTPAllow": [
        f"{verb} httpbin.org/**" for verb in "GET HEAD OPTIONS PATCH POST PUT".split()]}),
    ("v3/git-signing", {"sshAgent": ["runtime sign git"]}),
    ("v3/optional-cache", {"storagePaths": ["/home/agent/.cache/pip"]}),
    ("v3/shared-cache", {"hostMountPaths": ["/home/agent/.cache/pip"]}),
    ("v3/motd", {}), ("v3/review-skill", {}), ("v3/tool", {}), ("v2/claude-model-runner", {}),
])
def test_a_public_kit_gets_the_grants_that_its_text_asks_for(home, name, grants):
    assert home.json("kit", "grants", PUBLIC / f"{name}.yaml") == grants


def test_a_number_is_taken_as_text_only_where_text_is_wanted(home):
    port = f"capabilities: [{{type: {TYPES}port@1, config: {{container: *a}}}}]"
    write_files(home.workspace, {"kit.yaml": f"{HEAD}description: &a 80\nauthor: false\n{port}"})
    found = home.json("kit", "inspect", "kit.yaml")["descriptor"]
    assert (found["description"], found["author"]) == ("80", "false")
    assert found["capabilities"][0]["config"] == {"container": 80}


@with_public_kits
def test_public_kits_resolve_together(home):
    for name, service in (("v3/claude", "anthropic"), ("v3/codex", "openai"), ("v2/amp", "amp")):
        text = (PUBLIC / f"{name}.yaml").read_text()
        surface = home.json("kit", "resolve", PUBLIC / f"{name}.yaml")["surface"]
        assert surface["credentialsRuntime"] == [service]
        assert all(host.split(":")[0] in text for host in surface["networkRuntimeAllow"])
    tool, hello, gh = (str(PUBLIC / f"v3/{name}.yaml") for name in ("tool", "hello", "gh"))
    result = home.json("kit", "resolve", tool, hello, gh)
    assert (result["order"], result["layers"]) == ([gh, hello, tool], [hello, gh, tool])
    assert "requires 'hello >= 1.0.0'" in home.refusal(
        "kit", "resolve", tool, PUBLIC / "v3/shell.yaml")


@pytest.mark.parametrize("text, place, cause", [
    (HEAD + "provide: [a]", ":3: provide", "provides"),
    (HEAD + f"capabilities:\n- type: {TYPES}volume@1\n  config:\n    path: /a\n    szie: 1g",
     ":7: capabilities[0].config.szie", "size"),
    (HEAD + f"capabilities:\n- type: {TYPES}port@1\n  config: {{container: 70000}}",
     ":5: capabilities[0].config.container", "65535"),
    (HEAD + f"capabilities:\n- {{type: {TYPES}privileged@1, config: {{}}}}",
     ":4: capabilities[0].config", "config"),
    (HEAD + "kind: workload", ":3", "twice"),
    (HEAD + "requires: ['a > 2, < 1']", ":3: requires[0]", "no version meets"),
    (HEAD + "provides: [deb/git@1]", ":3: provides[0]", "cannot be written"),
    (HEAD + "args: {a: {default: x, required: true}}", ":3: args.a", "both"),
    (HEAD + "args: {a: {pattern: '(?=a)'}}", ":3: args.a", "RE2"),
    (HEAD + "provides: ['a@${{ kit.args.absent }}']", ":3: provides[0]", "absent"),
    (HEAD + "build: FROM scratch\ndockerfile: a", ":1", "only one of"),
    (HEAD + 'description: "a\\0b"', ":3", "NUL"),
    (HEAD + "description: [", ":4", ""),
    ('schemaVersion: "4"\nkind: mixin', ":1: schemaVersion", '"3"'),
    (HEAD + "#" * (513 << 10), "", "limit"),
    (HEAD + "a: " + "[" * 100_000, ":3", "nested over the limit"),
    (HEAD + "a0: &a0 [lol]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)), "", "alias"),
], ids=range(17))
def test_a_fault_in_a_descriptor_is_named_with_its_place(home, text, place, cause):
    write_files(home.workspace, {"bad.yaml": text})
    result = home.attempt("kit", "validate", "bad.yaml", patience=20)
    assert result.returncode == 1 and "bad.yaml" in result.stderr
    assert place in result.stderr and cause in result.stderr.split(place or "bad.yaml", 1)[1]
    assert not home.path.exists()


def test_an_ordinary_file_reads_like_a_clean_one(home):
    clean = (ROOT / "examples/kits/gh/gh.yaml").read_text()
    (home.workspace / "GH.YML").write_bytes(("\ufeff" + clean).replace("\n", "\r\n").encode())
    assert (home.json("kit", "inspect", "GH.YML")["descriptor"]
            == home.json("kit", "inspect", ROOT / "examples/kits/gh")["descriptor"])
    shown = home.sbx("kit", "inspect", write_kit(
        home, "loud", group(ask("long-running@1")), description="\x1b[2J", args={"a": {}}))
    assert "\x1b" not in shown and f"{TYPES}long-running@1 (optional)" in shown


@pytest.mark.parametrize("first, second, flags, cause", [
    ({"requires": ["b >= 2"]}, {"provides": ["b@1.9"]}, [], "provides version 1.9"),
    ({"requires": ["b >= 2"]}, {"provides": ["b"]}, [], "provides no version"),
    ({"integrates": ["b < 1"]}, {"provides": ["b@1"]}, [], "integrates with"),
    ({"provides": ["x@1"]}, {"provides": ["com.docker.kit/x@2"]}, [], "both provide"),
    ({"provides": ["a"], "requires": ["b"]}, {"provides": ["b"], "requires": ["a"]}, [], "cycle"),
    ({"conflicts": ["b"]}, {"provides": ["b"]}, [], "conflicts with"),
    ({}, {"kind": "workload"}, [], "one workload"),
    ({"kind": "mixin"}, {}, [], "needs a workload"),
    ({}, {}, ["--kit-arg", "absent=1"], "declared by none"),
    *(({"capabilities": [one]}, {"capabilities": [other]}, [], cause) for one, other, cause in [
        (ask("volume@1", path="/v", size="1g"), ask("volume@1", path="/v/", size="2g"), "/v"),
        (ask("volume@1", path="/v"), ask("host-mount@1", path="/v"), "/v"),
        (written("/f", "1"), group(written("/f", "1")), "/f"),
        (ask("port@1", container=80), ask("host-port@1", host=80), "80/tcp"),
    ]),
])
def test_a_failure_names_both_kits(home, first, second, flags, cause):
    kits = write_kit(home, "one", **{"kind": "workload"} | first), write_kit(home, "two", **second)
    said = home.refusal("kit", "resolve", *kits, *flags)
    assert cause in said and all(kit in said for kit in kits)


def test_a_failure_of_one_kit_names_it(home):
    for fields, flags, cause in [
        ({"requires": ["one"], "provides": ["one"]}, [], "no other kit"),
        ({"args": {"a": {"required": True}}}, [], "--kit-arg a=VALUE"),
        ({"args": {"a": {"enum": ["x"]}}}, ["--kit-arg", "a=y"], "not one of: x"),
        ({"args": {"a": {"pattern": "[a-z]"}}}, ["--kit-arg", "one.a=ab"], "pattern"),
        ({"capabilities": [ask("example.com/teleport@1")]}, [], "example.com/teleport@1"),
        ({"capabilities": [ask("volume@2", path="/v")]}, [], "volume@2"),
        ({"capabilities": [ask("kvm@1")]}, ["--reject-capability", "kvm@1"], "kvm@1"),
        ({"capabilities": [credential("a.test"), network(["*.test"])]}, [], "must name a.test"),
    ]:
        kit = write_kit(home, "one", kind="workload", **fields)
        said = home.refusal("kit", "resolve", kit, *flags)
        assert kit in said and cause in said


def test_versions_compare_by_segment(home, home_client):
    rising = ["1", "1.0", "1.0.0", "1.9", "1.10", "2.0", "2.0-rc1", "2.a", "10", "9" * 30]
    for (low, one), (high, other) in itertools.product(enumerate(rising), repeat=2):
        kits = Kits(write_kit(home, "one", kind="workload", provides=[f"a@{one}"]),
                    write_kit(home, "two", requires=[f"a < {other}"]))
        if low < high:
            home_client.kits.resolve(kits)
        else:
            with pytest.raises(InvalidError, match="provides version"):
                home_client.kits.resolve(kits)


@pytest.mark.parametrize("seed", range(12))
def test_the_order_is_providers_first_then_by_name_however_they_are_given(home, home_client, seed):
    chance = random.Random(seed)
    names = chance.sample("abcdefg", 7)
    needs = {name: chance.sample(names[:at], chance.randint(0, min(at, 2)))
             for at, name in enumerate(names)}
    workload = chance.choice(names)
    paths = {
        name: write_kit(
            home,
            name,
            provides=[name],
            kind="workload" if name == workload else "mixin",
            **{chance.choice(["requires", "integrates"]): needs[name]}
        )
        for name in names
    }
    order = []
    while ready := [n for n in sorted(names) if n not in order and set(needs[n]) <= set(order)]:
        order.append(ready[0])
    one, other = (home_client.kits.resolve(Kits(*chance.sample(list(paths.values()), 7)))
                  for _ in range(2))
    assert one == other and one["order"] == [paths[name] for name in order]
    assert one["layers"] == [paths[name] for name in sorted(order, key=lambda n: n != workload)]


def test_arguments_are_put_into_the_tree_and_never_into_its_text(home):
    kit = write_kit(
        home, "one", ask("port@1", container="${{ kit.args.port }}"),
        written("/f", "${{kit.args.text}} ${{ kit.env.WHO }} $HOME"), kind="workload",
        args={"port": {"default": "80"}, "text": {"default": ""},
              "who": {"default": "all", "env": "WHO"}})
    (home.workspace / "args").write_bytes(b"\xef\xbb\xbf# ports\r\nport=8080\r\nwho=me\r\n")
    text = '"}\nkind: [mixin'
    result = home.json(
        "kit", "resolve", kit, "--kit-args-file", "args", "--kit-arg", f"text={text}"
    )
    assert result["surface"] == {"ports": ["8080/tcp"]}
    assert result["plan"]["files"][0]["argv"][-1] == f"{text} me $HOME"
    for argument in ("port=080", "port=1e3", "text=${{ kit.args.port }}"):
        assert kit in home.refusal("kit", "resolve", kit, "--kit-arg", argument)


def test_a_host_may_come_from_the_images_variables(home):
    home.sbx("kit", "validate", write_kit(home, "one", network(["${{ kit.env.API_HOST }}"])))


def test_a_built_in_kit_resolves_by_its_name(home):
    assert home.json("kit", "resolve", "shell")["order"] == ["shell"]


def test_a_group_is_selected_whole_or_not_at_all(home):
    kit = write_kit(home, "one", group(ask("volume@1", path="/a"), ask("port@9")),
                    group(ask("volume@1", path="/b"), ask("port@1", container=80)),
                    ask("example.com/teleport@1", optional=True, to="moon"), kind="workload")
    result = home.json("kit", "resolve", kit)
    assert result["surface"] == {"ports": ["80/tcp"], "storagePaths": ["/b"]}
    assert [row["rejected"] for row in result["selection"]["skipped"]] == [
        ["capabilities[0].group.capabilities[1]"], ["capabilities[2]"]]
    assert home.json("kit", "resolve", kit, "--reject-capability", "port@1")["surface"] == {}
    assert f"{TYPES}port@9, for {kit}: that type is unknown" in home.sbx("kit", "resolve", kit)


def test_older_descriptors_are_converted(home):
    first = {
        "schemaVersion": "1", "kind": "mixin", "name": "tool",
        "network": {"allowedDomains": ["a.test"], "serviceDomains": {"a.test": "tool"},
                    "serviceAuth": {"tool": {"headerName": "X-Key", "valueFormat": "%s"}}},
        "credentials": {"sources": {"tool": {"env": ["TOOL_KEY"]}}},
        "commands": {"install": [{"command": "true"}]}, "environment": {"variables": {"A": "b"}},
    }
    rule = {"domain": "a.test", "header": "X-Key", "format": "%s"}
    second = {
        "schemaVersion": "2", "kind": "mixin", "name": "tool",
        "permissions": {"network": {"allow": ["a.test"]}},
        "credentials": [{"service": "tool", "apiKey": {"name": "TOOL_KEY", "inject": [rule]}}],
        "setup": {"install": [{"command": "true"}]}, "environment": {"variables": {"A": "b"}},
    }
    write_files(home.workspace, {"first/spec.yaml": first, "second/spec.yaml": second})
    one, other = (
        home.json("kit", "inspect", name)["descriptor"] for name in ("./first", "./second")
    )
    assert one == other and one["schemaVersion"] == "3"
    surface = home.json("kit", "grants", "./first")
    assert surface["networkInstallAllow"] == surface["networkRuntimeAllow"] == ["a.test"]
    assert surface["credentialHosts"] == ["tool a.test"]


GET = {"hosts": ["a.test"], "methods": ["GET"]}


@pytest.mark.vm
@pytest.mark.parametrize("narrow, wide, category", [
    ([], [network(["a.test"])], "network.runtime.allow"),
    ([network(["a.test:443"])], [network(["a.test"])], "network.runtime.allow"),
    ([network(["**"], ["a.test"])],
     [network(["**"]), group(network(deny=["a.test"]), ask("long-running@1"))],
     "network.runtime.deny-removed"),
    ([], [network(["a.test"], phase="install")], "network.install.allow"),
    ([network([GET])], [network(["a.test"])], "network.runtime.allow"),
    ([network([GET | {"paths": ["/a"]}])], [network([GET])], "network.runtime.http.allow"),
    ([network(["**"], ["a.test"])], [network(["**"])], "network.runtime.deny-removed"),
    ([network(["**"], [GET])], [network(["**"])], "network.runtime.http.deny-removed"),
    ([network(["**"]), credential("a.test")], [network(["**"]), credential("a.test", "b.test")],
     "credentials.host"),
    ([ask("ssh-agent@1", phase="runtime", unrestricted=False, sign=["git"])],
     [ask("ssh-agent@1", phase="runtime")], "ssh-agent"),
    ([ask("agent-skills@1", path="/s", mode="readonly")],
     [ask("agent-skills@1", path="/s", mode="readwrite")], "skills.write"),
    ([], [ask("volume@1", optional=True, path="/v")], "storage"),
    ([], [ask("host-mount@1", path="/v")], "host-mount"),
    ([], [group(ask("port@1", container=80))], "ports"),
    ([], [ask("host-port@1", host=80)], "host-ports"),
    ([], [ask("privileged@1")], "privileged"),
    ([], [ask("git-identity@1")], "services"),
    ([], [ask("example.com/teleport@1")], "services"),
])
def test_diff_fails_on_a_widening_alone(home, home_client, narrow, wide, category):
    old = write_kit(home, "old", *narrow)
    new = write_kit(home, "new", *wide, written("/f", "1"), ask("long-running@1"))
    result = home.attempt("kit", "diff", old, new, "--json")
    assert result.returncode == 1
    assert [row["category"] for row in json.loads(result.stdout)] == [category]
    assert home_client.kits.diff(old, Path(new)) == json.loads(result.stdout)
    assert home.json("kit", "diff", new, old) == []


def test_a_diff_that_cannot_be_made_is_no_verdict(home, home_client):
    assert home.attempt("kit", "diff", write_kit(home, "old"), "./absent").returncode == 2
    with pytest.raises(libsandbox.NotFoundError):
        home_client.kits.inspect(Path("absent"))
