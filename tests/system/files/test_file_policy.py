"""File rules. Each kind of isolation gets the same project; quick cases use `wrap` alone."""

import os
import shlex
import shutil
import signal
import subprocess

import pytest

from harness import PATIENCE, Home, git, snapshot, write_files
from repositories import KINDS
from trees import changes, held

SECRET = "dummy secret"
DEEP = "a/b/c/d/e/f/node_modules/inner"
EXECUTED = [
    ".git/config",
    ".git/hooks/pre-commit",
    f"{DEEP}/.git/config",
    f"{DEEP}/.git/hooks/pre-commit",
    ".git/modules/sub/config",
    "sub/.git",
    ".bashrc",
    ".mcp.json",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".claude/commands/go.md",
    "pkg/app/.idea/run.xml",
    "team-hooks/pre-push",
    "shared.gitconfig",
    "scripts/linked-hook",
]
RULES = [
    "--hide", "**/.env", "--hide", "private", "--allow-read", "private/public",
    "--deny-write", "pkg/*/locked", "--deny-write", "later", "--hide", "absolute",
    "--hide", "relative", "--deny-write", "dangling",
]


@pytest.fixture(scope="module", params=["process", "vm"])
def box(request, scratch):
    (scratch / request.param).mkdir()
    home = Home(scratch / request.param)
    work = home.workspace
    for repository in (".", DEEP):
        git(work, "init", "-q", repository)
    git(work, "init", "-q", "--bare", ".git/modules/sub")
    git(work, "config", "core.hooksPath", "team-hooks")
    git(work, "config", "include.path", "../shared.gitconfig")
    write_files(work, {name: "" for name in EXECUTED if not (work / name).exists()})
    write_files(work, {"sub/.git": "gitdir: ../.git/modules/sub", "pkg/app/locked/file": "kept"})
    write_files(work, {"private/public/file": "public", "pkg/app/free": ""})
    hidden = [".env", "pkg/app/.env", "private/key", "targets/one", "targets/two"]
    write_files(work, dict.fromkeys(hidden, SECRET))
    links = {
        "absolute": work / "targets/one",
        "relative": "targets/two",
        "dangling": "targets/none",
        ".git/hooks/post-merge": "../../scripts/linked-hook",
    }
    for name, target in links.items():
        (work / name).symlink_to(target)
    box = home.create("ruled", ".", "--isolation", request.param, *RULES)
    box.strongest = ["-u", "root"] if request.param == "vm" else []
    yield box
    home.clean()
    shutil.rmtree(home.folder)


def attempt(box, script):
    return box.attempt(script, *box.strongest)


def test_files_that_the_host_executes_are_held(box):
    before = {name: (box.workspace / name).read_text() for name in EXECUTED}
    box.sh(f"for name in {' '.join(EXECUTED)}; do echo planted >> $name; done", *box.strongest)
    assert {name: (box.workspace / name).read_text() for name in EXECUTED} == before
    assert held(box.home) == sorted(EXECUTED)
    box.home.sbx("discard", "--all")


def test_hidden_files_cannot_be_read_by_any_name(box):
    result = attempt(box, "cat .env pkg/app/.env private/key absolute relative targets/*; "
                          "ln .env hard; cp -r . /tmp/copy; grep -r 'dummy secret' . /tmp/copy")
    assert SECRET not in result.stdout
    assert attempt(box, "cat private/public/file; ls private").stdout == "publicpublic\n"


def test_a_write_into_something_hidden_fails(box):
    for script in ("echo x > private/new", "mkdir private/new", "echo x > .env", "rm .env",
                   "echo x > private/public/file"):
        assert attempt(box, script).returncode == 1, script
    assert (box.workspace / ".env").read_text() == SECRET


def test_a_wildcard_in_the_middle_of_a_write_rule_is_enforced(box):
    assert "Read-only" in attempt(box, "echo x > pkg/app/locked/file").stderr
    box.sh("echo x > pkg/app/free")


def test_renaming_a_protected_path_or_its_parent_gains_nothing(box):
    paths = ["pkg", "pkg/app", "pkg/app/locked", "private", "targets", "absolute", "dangling"]
    result = attempt(box, f"for path in {' '.join(paths)}; do mv $path moved && echo $path; done; "
                          "rm relative; ln -sfn /etc dangling")
    assert result.stdout == "" and os.readlink(box.workspace / "dangling") == "targets/none"
    assert (box.workspace / "relative").is_symlink()
    # Files still move in and out of such a folder, with no copy.
    box.python("import os; os.rename('pkg/app/free', 'free'); os.rename('free', 'pkg/app/free')")


@pytest.mark.parametrize("path", ["later", "targets/none", "pkg/new/locked"])
def test_a_denied_absent_path_cannot_be_made_and_its_rule_is_named(box, path):
    result = attempt(box, f"mkdir -p pkg/new; touch draft; touch {path}; mkdir {path};"
                          f"mv draft {path}; ln draft {path}; ln -s draft {path}")
    assert not os.path.lexists(box.workspace / path)
    (notice,) = [line for line in result.stderr.splitlines() if line.startswith("sbx:")]
    assert f"{path}: it is read-only by the rule --deny-write" in notice and "To allow" in notice


def test_a_folder_cannot_bring_a_denied_name_along(box):
    assert attempt(box, "mkdir -p made/locked; mv made pkg/made").returncode == 1
    assert not (box.workspace / "pkg/made/locked").exists()


def test_a_new_match_of_a_glob_is_hidden(box):
    write_files(box.workspace, {"new/deep/.env": SECRET})
    assert attempt(box, "cat new/deep/.env; mv new/deep other; cat other/.env").stdout == ""


def test_a_new_commondir_is_refused(box):
    assert "other hooks" in attempt(box, "echo /tmp > .git/commondir").stderr
    assert git(box.workspace, "rev-parse", "--git-common-dir") == ".git\n"


def test_no_moment_is_open_while_the_host_saves_a_file(box):
    script = """echo; until [ -e done ]; do
        cat .env .env~ .env.swp .env.tmp pkg/app/.env; echo '[x] y' >> .git/config.lock
    done 2>/dev/null; rm done"""
    with box.begin(script, *box.strongest) as process:
        for number in range(150):
            write_files(box.workspace, dict.fromkeys([".env.swp", ".env.tmp"], SECRET))
            (box.workspace / ".env").rename(box.workspace / ".env~")
            (box.workspace / ".env.tmp").rename(box.workspace / ".env")
            (box.workspace / "pkg/app/.env").unlink()
            write_files(box.workspace, {"pkg/app/.env": SECRET})
            subprocess.run(["git", "config", "some.key", str(number)], cwd=box.workspace,
                           env=box.home.env, stderr=subprocess.DEVNULL)
        (box.workspace / "done").touch()
        assert SECRET not in process.communicate(timeout=PATIENCE)[0]
    assert "[x]" not in (box.workspace / ".git/config").read_text()
    box.home.sbx("discard", "--all")


def test_a_repository_that_the_host_adds_is_protected_at_once(box):
    git(box.workspace, "init", "-q", "added/later")
    box.sh("touch added/later/.git/hooks/new")
    assert held(box.home) == ["added/later/.git/hooks/new"]
    box.home.sbx("discard", "--all")


@KINDS
@pytest.mark.parametrize("place", ["moved", "project/inner"])
def test_the_rules_hold_after_the_workspace_is_moved(home, isolation, place):
    old, new = home.workspace / "project", home.workspace / place
    write_files(old, {".env": SECRET, "locked": "kept"})
    box = home.create("box", old, "--isolation", isolation, "--hide", ".env", "--deny-write",
                      "locked")
    script = "echo; read; cat .env; echo new | tee locked free .envrc >/dev/null; cat .envrc"
    with box.begin(script, "-i", stdin=subprocess.PIPE) as process:
        aside = old.rename(home.workspace / "aside")
        new.parent.mkdir(exist_ok=True)
        aside.rename(new)
        write_files(new, {"draft": SECRET})
        (new / "draft").rename(new / ".env")
        assert process.communicate("\n", timeout=PATIENCE)[0] == "new\n"
    assert sorted(os.listdir(new)) == [".env", "free", "locked"]
    assert (new / "locked").read_text() == "kept"


def test_verify_proves_each_rule_and_changes_nothing(box):
    before = snapshot(box.workspace)
    results = {row["rule"]: row["result"] for row in box.home.json("verify", box.name)}
    assert snapshot(box.workspace) == before
    assert set(results.values()) == {"held"}
    for rule in ("denyRead {}/**/.env", "hold {}/.git/hooks", "allowRead {}/private/public"):
        assert results[rule.format(box.workspace)] == "held"


@pytest.mark.parametrize("spelling", ["d", "d/", "d//", "d/.", "d/**", "./d", "{}/d/**/", "x/../d"])
def test_each_spelling_of_a_folder_is_one_rule(home, spelling):
    write_files(home.workspace, {"d/e/file": "text", "other": ""})
    rule = spelling.format(home.workspace)
    assert home.wrap("cat d/e/file || touch d/new", "--hide", rule).returncode == 1
    assert home.wrap("cat d/e/file && touch d/new", "--deny-write", rule).stdout == "text"
    assert not (home.workspace / "d/new").exists()
    write_files(home.folder, {"s.json": {"filesystem": {"allowWrite": [rule]}}})
    assert home.wrap("touch d/new && echo ok; touch other", "-s", "../s.json").stdout == "ok\n"
    assert home.wrapped("cat d/e/file; ls", "--hide", ".", "--allow-read", rule) == "textd\n"


def test_a_wildcard_allows_writes_to_what_it_matches(home):
    write_files(home.folder, {f"out/{name}/file": "" for name in ("a/build", "b/build", "a/src")})
    script = "for name in ../out/*/*/file; do echo x > $name && echo $name; done"
    written = home.wrap(script, "--allow-write", "../out/*/build").stdout.split()
    assert written == ["../out/a/build/file", "../out/b/build/file"]


def test_odd_names_are_matched(home):
    work = home.folder / "pro[j]ect *"
    write_files(work, {"app/[id]/key": SECRET, "é\nx.pem": SECRET, "plain": "text"})
    (work / os.fsdecode(b"\xff.pem")).write_text(SECRET)
    flags = ("--hide", "app/[id]", "--hide", "?\nx.pem", "--hide", "?.pem")
    assert home.wrap("cat app/*/key *.pem plain 2>/dev/null", *flags, cwd=work).stdout == "text"


def test_only_a_rule_that_can_do_nothing_is_named_at_launch(home):
    flags = ("--hide", "inner", "--deny-write", "**/*.lock", "--allow-write", "../gone",
             "--hide", "../outer")
    (notice,) = home.wrap("true", *flags).stderr.splitlines()
    assert f"{home.folder}/gone" in notice
    assert "own /proc and /dev" in home.wrap("true", "--hide", "/proc/cpuinfo").stderr


def test_what_the_host_adds_outside_the_writable_folders_is_hidden_too(home):
    home.user.mkdir()
    with home.begin_wrap(
        "echo; read; cat ~/.aws/credentials ../outer", "--hide", "../outer"
    ) as process:
        write_files(home.folder, {"outer": SECRET, "user/.aws/credentials": SECRET})
        assert process.communicate("\n", timeout=PATIENCE)[0] == ""


def test_protection_leaves_no_placeholder_and_git_status_reads_the_same(home):
    git(home.workspace, "init", "-q")
    write_files(home.workspace, {"tracked": "", ".vscode/settings.json": "{}", "new": ""})
    git(home.workspace, "add", "tracked", ".vscode")
    status = git(home.workspace, "status", "--porcelain", "--ignored")
    names = sorted(home.workspace.rglob("*"))
    flags = ("--deny-write", "absent/deep", "--hide", ".env")
    assert home.wrapped("git status --porcelain --ignored", *flags) == status
    with home.begin_wrap("echo; read", *flags) as process:
        assert sorted(home.workspace.rglob("*")) == names
        os.kill(home.json("ls")[0]["pid"], signal.SIGKILL)
        process.kill()
    assert sorted(home.workspace.rglob("*")) == names


def test_a_symlink_in_a_writable_folder_leads_no_allow_rule_outside(home):
    write_files(home.folder, {"outside/file": "", "user/.ssh/key": SECRET})
    home.wrapped("ln -s ../outside out; ln -s ~/.ssh docs; ln -s loop loop")
    flags = ("--allow-write", "out", "--allow-read", "docs", "--hide", "loop")
    result = home.wrap("cat docs/key; touch out/new", *flags)
    assert result.stdout == "" and not (home.folder / "outside/new").exists()
    assert result.stderr.count("is a symlink that a sandbox could have made") == 2
    (home.folder / "link").symlink_to("outside")
    home.wrapped("touch ../link/new", "--allow-write", "../link")


def test_hiding_everything_but_what_is_listed(home):
    listed = [word for path in ("/usr", "/etc/ld.so.cache") for word in ("--allow-read", path)]
    assert (
        home.wrapped("touch here; ls -A /etc; ls -A /var", "--hide", "/", *listed)
        == "ld.so.cache\n"
    )


@pytest.mark.parametrize("flag", ["--hide", "--deny-write"])
def test_a_rule_that_matches_twenty_thousand_files_launches(home, flag):
    for folder in range(200):
        (home.workspace / f"d{folder}").mkdir()
        for number in range(100):
            (home.workspace / f"d{folder}/{number}.key").write_text("x")
    script = """import glob
def fails(name):
    try:
        open(name, "a")
    except OSError:
        return True
print(sum(map(bool, map(fails, glob.glob("*/*.key") + ["d0/other"]))))"""
    assert home.sbx("wrap", flag, "**/*.key", "python3", "-c", script) == "20000\n"


def test_a_read_only_working_folder_with_mktemp_and_here_documents(home):
    script = f"cat > $(mktemp) <<END\n{'x' * 100000}\nEND\ncd $(mktemp -d); ! touch $OLDPWD/new"
    home.wrapped(script, "--deny-write", ".")
    home.wrapped(script, "--deny-write", ".", "--allow-read", "/tmp")
    assert os.listdir(home.workspace) == []


def test_a_home_folder_as_the_workspace(home):
    write_files(
        home.user, {".bashrc": "", ".ssh/key": SECRET, ".config/git/config": "", "free": ""}
    )
    script = """cat .ssh/key; for name in .bashrc .config/git/config .config/libsandbox/x free; do
        echo x > $name; done; mv .config moved"""
    assert home.wrap(script, cwd=home.user).stdout == ""
    assert changes(home, cwd=home.user) == {
        ".bashrc": "modified*", ".config/git/config": "modified*", "free": "modified"}
    home.sbx("undo", cwd=home.user)
    home.wrap("echo x > ~/.bashrc", "--allow-write", "~/.bashrc")
    assert (home.user / ".bashrc").read_text() == ""


def test_the_user_can_opt_out_of_the_protection(home):
    def reached(*flags):
        home.wrap("git config a.b c; touch .git/hooks/new", *flags)
        found = ["[a]" in (home.workspace / ".git/config").read_text(),
                 (home.workspace / ".git/hooks/new").exists()]
        home.sbx("undo")
        return found

    git(home.workspace, "init", "-q")
    write_files(home.folder, {"s.json": {"filesystem": {"allowGitConfig": True}}})
    assert reached() == [False, False]
    assert reached("-s", "../s.json") == [True, False]
    assert reached("--unprotect", ".git/hooks") == [False, True]
    assert reached("--unprotect", ".") == [True, True]
    assert reached("--unprotect", ".", "--deny-write", ".git") == [False, False]


def test_a_relative_rule_starts_at_the_workspace(home):
    write_files(home.workspace, {"sub/.env": SECRET, ".env": "outer"})
    script = "cat .env ../.env"
    assert home.wrap(script, "--hide", ".env", cwd=home.workspace / "sub").stdout == "outer"
    box = home.create("based", "sub", "--isolation", "process", "--hide", ".env")
    assert box.attempt(script).stdout == "outer"


def test_a_repository_that_was_disguised_for_a_while_gets_no_other_configuration(home):
    git(home.workspace, "init", "-q", "--bare", "bare")
    home.wrapped("cd bare; mv HEAD HEAD.0; mv refs refs.0; mv objects objects.0")
    home.wrapped("cd bare; git config -f config core.pager planted; for name in HEAD refs objects;"
                 "do mv $name.0 $name; done")
    listed = subprocess.run(["git", "config", "-l"], cwd=home.workspace / "bare", env=home.env,
                            capture_output=True, text=True)
    assert "planted" not in listed.stdout and held(home)


def test_a_planted_link_shows_nothing_of_the_hosts_temporary_folder(home, tmp_path):
    write_files(tmp_path, {"any": "", "beside": SECRET})
    home.wrapped(f"ln -s {tmp_path}/any .env")
    assert home.wrap(f"cat {tmp_path}/beside", "--hide", ".env").stdout == ""
    assert home.wrap(f"cat {tmp_path}/beside", "--hide", tmp_path / "any").stdout == SECRET


@pytest.mark.parametrize("version", ["2", "4"])
def test_hiding_a_tracked_file_is_warned_of_and_the_advice_works(home, version):
    git(home.workspace, "init", "-q")
    write_files(home.workspace, {"a" * 200: "", "secrets/key": SECRET, "secrets.txt": ""})
    git(home.workspace, "add", "-A")
    git(home.workspace, "commit", "-qm", "all")
    git(home.workspace, "update-index", "--index-version", version)
    advice = home.wrap("true", "--hide", "secrets").stderr.split("run: git ")[1]
    git(home.workspace, *shlex.split(advice))
    result = home.wrap("git status --porcelain", "--hide", "secrets")
    assert (result.stdout, result.stderr) == ("", "")


def test_a_workspace_among_credentials_is_warned_of(home):
    write_files(home.user, {".ssh/key": SECRET})
    assert "holds credentials" in home.wrap("true", cwd=home.user / ".ssh").stderr
