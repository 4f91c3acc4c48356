"""Whether a shell command runs unasked. Nothing here runs one."""

import json

import pytest

from harness import write_files
from libsandbox import InvalidError, Policy

EVERYDAY = r"""
ls -la
pwd
cat README.md | head -n 20
grep -rn "TODO" src/ --include='*.py'
rg -i 'foo|bar' -g '!vendor'
find . -name '*.pyc' -delete
find . -type f -name "*.js" -exec wc -l {} +
find src -name '*.c' | xargs grep -l main
git status --short
git diff HEAD~1 -- src/
git log --oneline -n 10 --format='%h %s'
git add -A && git commit -m "Fix the parser; don't push yet"
git commit -m "$(cat <<'EOF'⏎Mend it (really)⏎⏎git push comes later⏎EOF⏎)"
git checkout -b feature/login
git -C sub stash list
git show stash@{0}
npm install
npm run build 2>&1 | tail -50
npx tsc --noEmit
NODE_ENV=test npm test -- --watch=false
python3 -m pytest tests/ -x -q
python3 -c 'import sys; print(sys.version)'
python3 - <<EOF⏎print("$HOME")⏎EOF
source .venv/bin/activate && pip install -r requirements.txt
make -j$(nproc)
cmake -S . -B build && cmake --build build
cargo test --all-features
go test ./...
gcc -O2 -o main main.c && ./main < input.txt > output.txt
timeout 30 ./run-tests.sh
mkdir -p src/{lib,bin}
cp -r templates/* dist/
mv old.txt new.txt
rm -f *.o
rm -rf node_modules dist
rm -rf build/* /tmp/cache
cd src && ls
sed -i 's/old/new/g' config.yaml
awk -F, '{print $1}' data.csv | sort | uniq -c
jq '.scripts | keys[]' package.json
echo "café ☕ $USER" >> notes.txt
for f in *.md; do echo "${f%.md}"; done
if [ -f Makefile ]; then make; else echo none; fi
while read -r line; do echo "$line"; done < list.txt
diff <(sort a) <(sort b)
export PATH="$HOME/.local/bin:$PATH"; which node || command -v nodejs
tar czf out.tgz src/ \⏎  docs/
(cd docs && make html) &
bash -c 'echo $((1 + 2))'
chmod +x scripts/*.sh  # make them runnable
""".replace("⏎", "\0").strip().split("\n")


@pytest.fixture
def policy(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")

    def make(**rules):
        defaults = {"ask_commands": "git push *", "deny_commands": ["curl *", "npm publish:*"]}
        return Policy("/home/user/code/app", **defaults | rules)

    return make


def test_fifty_everyday_commands_run_unasked(policy):
    verdicts = {line: policy().check_command(line.replace("\0", "\n")) for line in EVERYDAY}
    assert len(verdicts) == 50
    assert {line: v.reason for line, v in verdicts.items() if v.decision != "allow"} == {}


def disguises(command):
    program, rest = command.split(" ", 1)
    return [
        command, f"  {program}   {rest}", f"/usr/bin/{command}", f"'{program}' {rest}",
        f"{program[0]}\\{command[1:]}", f'{program[0]}""{command[1:]}', f"{program} \\\n{rest}",
        f"ls && {command}", f"ls;{command}", f"ls | {command}", f"ls\n{command}", f"ls & {command}",
        f"({command})", f"{{ {command}; }}", f"echo $({command})", f'echo "`{command}`"',
        f"cat <({command})", f"cat <<E\n$({command})\nE", f"cat <<E\nx\nE\n{command}",
        f"A=1 {command}", f"A=$({command})", f"> out {command}", f"2>&1 {command}", f"! {command}",
        f"if true; then {command}; fi", f"for a in 1; do {command}; done",
        f"for a do {command}; done",
        f"sudo -u root env A=b timeout -k 1 5 {command}", f"echo | xargs -n1 {command}",
        f"bash -lc '{command}'", f"eval '{command}'", f"find . -exec {command} \\;",
        f"echo a#b; {command}", f"{program} -C dir {rest}", f"time nice -n 5 {command}",
    ]


def test_a_deny_rule_wins_in_every_disguise_and_mode(policy):
    permissive = policy(allow_commands="*", excluded_commands="*")
    unparsed = ["case a in a) npm publish;; esac", "npm\u200b publish", "npm\u00a0publish",
                "f() { npm publish; }; f", "echo " + "x" * 20000 + "; npm publish"]
    for line in disguises("npm publish") + disguises("npm publish --tag next") + unparsed:
        for flag in (False, True):
            verdict = permissive.check_command(line, unsandboxed=flag)
            assert (verdict.decision, verdict.rule) == ("deny", "denyCommand npm publish *"), line


def test_an_ask_rule_asks_in_every_disguise_and_mode(policy):
    for mode in (True, False):
        permissive = policy(allow_commands=["*", "git push *"], auto_allow=mode)
        for line in disguises("git push") + disguises("git push origin main"):
            verdict = permissive.check_command(line)
            assert (verdict.decision, verdict.rule) == ("ask", "askCommand git push *"), line


@pytest.mark.parametrize(
    "line",
    [
        "git pushy",
        "echo git push",
        "echo 'a; curl x'",
        "curly",
        "git log --grep push",
        "cat <<'E'\n$(curl x)\nE",
        "ls # ; curl x",
        "npm run publish",
        "echo ${PIPESTATUS[0]}",
        "git *.c",
    ],
)
def test_what_only_looks_like_a_rule_is_allowed(policy, line):
    assert policy().check_command(line).decision == "allow"


@pytest.mark.parametrize("line", [
    "rm -rf /", "rm -fr /*", "rm -r -- /etc", "rm -rf //usr/", "rm -rf /tmp/../home", "rm -rf ~",
    "rm -rf ~/", "rm -rf ~/*", 'rm -rf "$HOME"', "rm -R ${HOME}/.ssh", "rm --recursive .", "rm *",
    "rm -rf ./*", "rm -rf ..", "rm -rf ../app", "rm -rf ../a*", "rm -rf .git",
    "rm -rf .git/objects", "rm -rf sub/.git/",
    "rm -rf .*", "rm -rf $DIR", 'rm -rf "$(pwd)"', "rm -rf /{etc,usr}", "rm -rf ~root",
    "rmdir /opt",
    "rm / -rf", "cd / && rm -rf etc", "cd; rm -r code", "cd $X; rm -r a", "sudo /bin/rm -rf /",
    "ls | xargs rm -rf", "find / -name '*.log' -delete", "find . -delete", "find ~ -exec rm {} +",
    "sh -c 'rm -rf ~'",
])
def test_removing_a_critical_path_always_asks(policy, line):
    verdict = policy(allow_commands="*").check_command(line)
    assert verdict.decision == "ask" and "critical" in verdict.reason


@pytest.mark.parametrize(
    "line",
    [
        "ls\u200b",
        "ls \u202e gpj.sh",
        "ls\r",
        "ls \x1b[2K",
        "ls\u00a0-l",
        "ls \udcff",
        "ls \U000e0041",
        "echo " + "x" * 10000,
        "echo 'open",
        'echo "open',
        "echo $(ls",
        "ls )",
        "echo $'\\x41'",
        "$CMD",
        "${X}url x",
        "cur? x",
        "{cu,}rl x",
        "git $VERB",
        "git pu[s]h",
        "git {push,}",
        "git ${X:-push}",
        "echo ${!X}",
        "echo ${X@P}",
        "echo $((a[$(x)]))",
        "((x = 1))",
        "a=(1 2)",
        "f() { :; }",
        "case a in a) ;; esac",
        "cat <<E\nnever ends",
        "cat x | sh",
        "bash <<< ls",
        'eval "$X"',
        'sh -c "$X"',
        "source <(x)",
        "env -S 'a b'",
        "alias ls=x",
        "trap x EXIT",
        "git -c alias.p=push p",
        "echo push | xargs git",
        "$(" * 99 + ")" * 99,
        "env " * 2000 + "ls",
    ],
    ids=lambda line: ascii(line[:30]),
)
def test_what_is_not_certain_asks(policy, line):
    assert policy(allow_commands="*").check_command(line).decision == "ask"


@pytest.mark.parametrize(
    "line, decision",
    [
        ("npm test", "allow"),
        ("npm test -- -u 2>&1 > /dev/null", "allow"),
        ("ls && npm test", "allow"),
        ("timeout 5 npm test", "allow"),
        ("ls -l", "ask"),
        ("npm testing", "ask"),
        ("ls; make", "ask"),
        ("npm test $(make)", "ask"),
        ("npm test > file", "ask"),
        ("PATH=. ls", "ask"),
        ("./ls", "ask"),
        ("sudo ls", "ask"),
        ("", "ask"),
    ],
)
def test_regular_mode_needs_an_allow_rule_for_every_part(policy, line, decision):
    regular = policy(auto_allow=False, allow_commands=["ls", "npm test *"])
    assert regular.check_command(line).decision == decision


@pytest.mark.parametrize("line, sandboxed", [
    ("docker ps", False), ("docker ps && docker images", False), ("docker ps | wc", True),
    ("cd x && docker ps", True), ("sudo docker ps", True), ("docker ps > out", True),
    ("docker run $(docker ps)", True), ("A=b docker ps", True), ("./docker ps", True),
])
def test_an_excluded_command_leaves_the_sandbox_only_on_approval(policy, line, sandboxed):
    verdict = policy(excluded_commands=["docker *", "cd *"], allow_commands="*").check_command(line)
    assert (verdict.decision, verdict.sandboxed) == ("allow" if sandboxed else "ask", sandboxed)


def test_a_retry_outside_asks_or_is_refused(policy, tmp_path):
    verdict = policy(allow_commands="*").check_command("ls", unsandboxed=True)
    assert (verdict.decision, verdict.sandboxed) == ("ask", False)
    write_files(tmp_path, {"s.json": {"sandbox": {"allowUnsandboxedCommands": False}}})
    strict = policy(settings=tmp_path / "s.json")
    assert strict.check_command("ls", unsandboxed=True).decision == "deny"
    with pytest.raises(InvalidError, match="empty"):
        policy(deny_commands=" ")


def test_the_command_line_reads_claude_codes_rules(home):
    permissions = {"deny": ["Bash(curl * | sh)"], "ask": ["Bash", "Bash(git push *)"]}
    settings = {"permissions": permissions, "sandbox": {"autoAllowBashIfSandboxed": True}}
    write_files(home.workspace, {".claude/settings.json": settings})

    def check(*args):
        result = home.attempt("policy", "check", "command", "--claude-settings", *args)
        return result.returncode, result.stdout

    assert check("ls -l") == (0, "allow: sandboxed commands run unasked\n")
    assert check("--mode", "regular", "ls")[1].startswith("ask: ")
    assert check("curl x | sh")[1].startswith("deny: ")
    assert check("--", "echo", "a; git push")[0] == 0
    status, output = check("--json", "--", "git", "push", "-f")
    assert status == 1 and json.loads(output) == {
        "decision": "ask", "sandboxed": True, "reason": "an ask rule matches it",
        "rule": "askCommand git push *", "source": f"{home.workspace}/.claude/settings.json:1",
    }
