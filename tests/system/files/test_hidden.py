"""Hidden paths stay hidden while the host changes files, and the host's hooks stay read-only."""

import os
import signal
import subprocess

import pytest

from harness import git, until, write_files

SECRET = "dummy secret"
PROCESS = ("--isolation", "process")


def replace(path, text=SECRET):
    """As git and editors save a file."""
    draft = path.with_name(path.name + ".lock")
    write_files(path.parent, {draft.name: text + "\n"})
    draft.rename(path)


def read_while(home, start, paths, change):
    """What a sandbox gets from the paths, which it reads without a pause during the change."""
    names = " ".join(map(str, paths))
    script = (f"echo; until [ -e over ]; do for name in {names}; do "
              'read -r line <$name && echo "$line"; done; done 2>/dev/null | uniq')
    with start(script) as reader:
        change()
        (home.workspace / "over").touch()
        return set(reader.stdout.read().splitlines())


@pytest.mark.parametrize("kind", ["wrap", "process", "vm"])
def test_a_hidden_file_that_the_host_replaces_or_makes_is_never_read(home, kind):
    shown = home.user / "shown"
    hidden = [home.user / name for name in (
        ".git-credentials", ".netrc", ".docker/config.json", ".config/gh/hosts.yml", "a/b/own",
        "keys/new.pem", "tree/x/y/.env")]
    write_files(home.user, {".git-credentials": SECRET, "shown": "control\n", "tree/x/other": ""})
    rules = ("--hide", "~/a/b/own", "--hide", "~/keys/*.pem", "--hide", "~/tree/**/.env")
    box = kind != "wrap" and home.create("box", ".", f"{home.user}:ro", "--isolation", kind, *rules)

    def change():
        for _ in range(15):
            for path in hidden:
                replace(path)
            subprocess.run(["sleep", ".04"])
        (home.user / ".docker").rename(home.user / "moved")
        replace(hidden[2])
        subprocess.run(["sleep", ".3"])

    start = box.begin if box else lambda script: home.begin_wrap(script, *rules)
    drafts = [f"{hidden[0]}.lock", f"{hidden[2]}.lock"]
    assert read_while(home, start, [*hidden, *drafts, shown], change) == {"control"}


@pytest.mark.vm
@pytest.mark.parametrize("since", ["the start", "it appeared", "a new share"])
def test_a_vm_cannot_reach_a_replaced_file_before_it_is_covered_again(home, since):
    hidden, shown = home.workspace / ".env", home.workspace / "shown"
    write_files(home.workspace, {} if since == "it appeared" else {".env": SECRET})
    box = home.create("box", ".", "--hide", ".env")
    hidden.write_text(SECRET)
    if since == "a new share":
        write_files(home.user, {"notes": ""})
        home.sbx("mount", "box", f"{home.user}:ro")
    supervisor = box.inspect()["pid"]
    script = """cat .env 2>/dev/null; echo; until [ -e shown ]; do sleep .05; done
        { cat shown .env; mv .env moved; ln .env linked; cat moved linked; echo >other
          mv other .env; echo >.env; rm .env; } >draft 2>/dev/null; mv draft seen"""
    with box.begin(script):
        os.kill(supervisor, signal.SIGSTOP)
        try:
            replace(hidden)
            replace(shown, "control")
            until((home.workspace / "seen").exists, "it has tried")
        finally:
            os.kill(supervisor, signal.SIGCONT)
    assert (home.workspace / "seen").read_text() == "control\n"
    assert hidden.read_text() == SECRET + "\n"


def test_a_link_that_becomes_a_credential_is_hidden(home):
    write_files(home.user, {"dotfiles/netrc": SECRET})
    (home.user / ".netrc").symlink_to("dotfiles/netrc")
    box = home.create("box", ".", *PROCESS, f"{home.user}:ro")
    assert box.sh(f"cat {home.user}/.netrc") == ""
    replace(home.user / "dotfiles/netrc")
    assert box.attempt(f"cat {home.user}/.netrc").stdout == ""
    replace(home.user / ".netrc")
    assert box.attempt(f"cat {home.user}/.netrc").stdout == ""


@pytest.mark.parametrize("isolation", ["process", "vm"])
def test_the_rest_of_such_a_folder_follows_the_host(home, isolation):
    user = home.user
    write_files(user, dict.fromkeys(["edited", "saved", "gone", "kind", ".config/old/file"], "1"))
    box = home.create("box", ".", f"{user}:ro", "--isolation", isolation)
    look = f"cd {user}; grep -Rs . | sort"
    box.sh(f"{look} >/dev/null; ! touch {user}/new 2>/dev/null")
    (user / "edited").write_text("2")
    replace(user / "saved", "2")
    (user / "gone").unlink()
    (user / "kind").unlink()
    (user / "link").symlink_to("saved")
    (user / ".config").rename(user / "was")
    write_files(user, {"kind/file": "2", ".config/new/file": "2", ".config/gh/hosts.yml": SECRET,
                       ".docker/contexts/file": "2", ".docker/config.json": SECRET})
    assert box.sh(f"LC_ALL=C; export LC_ALL; {look}").split() == [
        ".config/new/file:2", ".docker/contexts/file:2", "edited:2", "kind/file:2", "link:2",
        "saved:2", "was/old/file:1"]
    with box.begin(f"echo; until [ -e {user}/late ]; do sleep .1; done") as waiting:
        (user / "late").touch()
        until(lambda: waiting.poll() == 0, "a running command sees the new file")


def test_git_finds_a_read_only_repository_with_a_hidden_file(home):
    other = home.folder / "other"
    write_files(other, {"sub/file": "", ".env": SECRET})
    git(other, "init", "-qb", "main")
    assert home.wrapped(f"git -C {other}/sub symbolic-ref --short HEAD",
                        "--hide", other / ".env") == "main\n"


def test_a_rule_on_a_large_read_only_tree_hides_what_the_host_makes_later(home):
    write_files(home.user, {f"large/{number}/file": "" for number in range(2500)})
    write_files(home.user, {"large/7/.env": SECRET})
    with home.begin_wrap("echo; read; cat ~/large/*/.env", "--hide", "~/large/**/.env") as process:
        write_files(home.user, {"large/8/.env": SECRET})
        output, errors = process.communicate("\n")
    assert not output and errors.count("Permission denied") == 2


def test_credentials_are_hidden_by_kind_and_wherever_a_variable_moves_them(home):
    names = [
        "snap/firefox/common/.mozilla/key4.db", ".var/app/com.google.Chrome/config/Cookies",
        ".config/mozilla/firefox/logins.json", ".config/BraveSoftware/Cookies",
        ".config/microsoft-edge-beta/Cookies", ".config/Slack/Cookies", ".config/discord/token",
        ".local/share/TelegramDesktop/key", ".local/share/fish/fish_history", ".psql_history",
        ".local/share/atuin/history.db", ".git-credentials.bak", "settings/gh/hosts.yml",
        "settings/google-chrome/Cookies", "data/keyrings/login", "state/zsh/history",
        "keys/private", "clusters/one", "clusters/two", "zsh/typed"]
    write_files(home.user, dict.fromkeys([*names, "settings/tool/shown", "shown"], SECRET))
    moved = {"XDG_CONFIG_HOME": "settings", "XDG_DATA_HOME": "data", "XDG_STATE_HOME": "state",
             "GNUPGHOME": "keys", "HISTFILE": "zsh/typed", "GH_CONFIG_DIR": ""}
    home.env |= {name: str(home.user / place) for name, place in moved.items()}
    home.env["KUBECONFIG"] = f"{home.user}/clusters/one:{home.user}/clusters/two"
    search = f"cd {home.user}; grep -rsl dummy | sort"
    assert home.wrapped(search).split() == ["settings/tool/shown", "shown"]
    assert home.create("box", ".", *PROCESS).sh(search).split() == ["settings/tool/shown", "shown"]
    assert names[0] in home.wrapped(search, "--allow-read", "~/snap")


HOOK_SETTINGS = [
    "\ufeff[core]\n\thooksPath = my hooks\n",
    "[core]\r\n\thooksPath = my \\\r\nhooks\r\n",
    '[CORE] HooksPath="my hooks" ; a comment',
    '[alias]\nx = "a \\\n[other]"\n[core]\n# \0\nhookspath=my" "hooks  # b\n',
    '[core]\nbare = false\n[includeIf "gitdir:/"]path = "../more;config"\n',
    "[core]\n" + "# padding\n" * 200000 + "hooksPath = ./sub/../my hooks/\n",
]


def is_hook_protected(home, tree, **options):
    env = home.env | {"GIT_CONFIG_NOSYSTEM": "1"}
    hooks = subprocess.check_output(["git", "rev-parse", "--git-path", "hooks"], cwd=tree, env=env)
    hook = tree / os.fsdecode(hooks[:-1]) / "pre-commit"
    assert hook.read_text() == "kept"
    control = options.get("cwd", home.workspace) / "control"
    home.wrap(f"echo changed >'{hook}'; touch {control}", **options)
    return control.exists() and hook.read_text() == "kept"


@pytest.fixture
def hooked(home):
    write_files(home.workspace, {"my hooks/pre-commit": "kept", "sub/hooks/pre-commit": "kept"})
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "first")):
        git(home.workspace, *arguments)
    return home.workspace


@pytest.mark.parametrize("file", ["work/.git/config", "user/.gitconfig"])
@pytest.mark.parametrize("text", HOOK_SETTINGS, ids=range(len(HOOK_SETTINGS)))
def test_hooks_are_protected_where_git_finds_them(home, hooked, file, text):
    included = (home.folder / file).parent.parent / "more;config"
    write_files(home.folder, {file: text, included: "[core]\nhooksPath = my hooks"})
    assert is_hook_protected(home, hooked)


def test_hooks_are_protected_in_worktrees_and_below_a_repositorys_top(home, hooked):
    linked = home.folder / "linked"
    git(hooked, "worktree", "add", "-q", linked)
    git(hooked, "config", "extensions.worktreeConfig", "true")
    git(linked, "config", "--worktree", "core.hooksPath", "my hooks")
    git(hooked, "config", "--worktree", "core.hooksPath", "sub/hooks")
    assert is_hook_protected(home, linked, cwd=linked)
    assert is_hook_protected(home, hooked) and is_hook_protected(home, hooked, cwd=hooked / "sub")
    os.truncate(hooked / ".git/config", 17 << 20)
    assert "config is over the limit" in home.wrap("touch any").stderr
    assert not (hooked / "any").exists()


def test_a_tracked_hidden_file_is_named_in_a_sha256_repository(home):
    write_files(home.workspace, {"a": "", ".env": SECRET, "-first": ""})
    git(home.workspace, "init", "-q", "--object-format=sha256")
    git(home.workspace, "add", ".")
    assert "git tracks a hidden file" in home.wrap("true", "--hide", ".env").stderr
