# shellcheck shell=bash
# Keeps a worktree's branch in step between the host's repository and a sandbox's private git folder.
#
#   sbx-git add BRANCH START [GUESS] | prepare | sync | unsaved [BRANCH] | rescue | remove [BRANCH]
#   sbx-git find_submodules | inventory | accept SANDBOX | bundle
#
# sbx-git runs it after its parts: tips.sh, lfs.sh, sync.sh and removal.sh. SBX_GIT is that program.
#
# COMMON is the repository's git folder, ADMIN the worktree's within that, and TREE its files. STORE
# is ours, and holds the private folder. A line that begins with "N: " is for the user, and one that
# begins with "E: " says why a step failed.
#
# git never reads the configuration of either side. It runs on a shadow: a folder with a config of
# ours and links to the objects and refs. The private folder is opened only in a jail.
#
# "A && B || C" is meant as written: C runs if either fails.
# shellcheck disable=SC2015,SC2153
set -euo pipefail

export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_NO_REPLACE_OBJECTS=1 GIT_TERMINAL_PROMPT=0
export GIT_COMMITTER_NAME=libsandbox GIT_COMMITTER_EMAIL=libsandbox@localhost
FORMAT_KEYS='^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sharedrepository)|extensions\.objectformat)$'
USER_KEYS='^(user\..*|core\.hookspath|commit\.gpgsign|gpg\.format|pull\.rebase|remote\..*\.(url|pushurl|fetch)|branch\..*\.(remote|merge))$'

fail() {
    echo "E: $*"
    exit 1
}

# copy_config PATTERN FILE. Parsing a file runs nothing in it. URLs lose their passwords.
copy_config() {
    local entry value
    while IFS= read -r -d '' entry; do
        value=${entry#*$'\n'}
        [[ $entry == *$'\n'* ]] || value=true
        [[ ! $value =~ ^(https?://)[^/]*@(.*)$ ]] || value=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
        git config --file "$2" --add -- "${entry%%$'\n'*}" "$value"
    done < <(git config --file "$COMMON/config" --no-includes -z --get-regexp "$1")
}

# shadow FOLDER SOURCE CONFIG
shadow() {
    rm -rf "$1"
    mkdir "$1"
    cp "$3" "$1/config"
    echo 'ref: refs/sandboxes/none' >"$1/HEAD"
    ln -s "$2"/{objects,refs,packed-refs,shallow} "$1"
    [ ! -d "$2/logs" ] || ln -s "$2/logs" "$1"
    [ ! -d "$2/info" ] || ln -s "$2/info" "$1"
    export GIT_DIR=$1
}

enter() {
    mkdir -p "$STORE"
    cd "$STORE"
    exec 9<.
    flock 9
    [ -s worktree.json ] || echo '{"version": 1}' >worktree.json
    if [ ! -e config ] || [ ! -L shadow/objects ]; then
        printf '[core]\n\tbare = false\n\tlogAllRefUpdates = true\n' >config
        copy_config "$FORMAT_KEYS" config
        shadow "$STORE/shadow" "$COMMON" config
    fi
    export GIT_DIR=$STORE/shadow
    echo 'ref: refs/sandboxes/none' >shadow/HEAD
    PIN=refs/sandboxes/pins/${STORE##*/}
    choose_names "${ADMIN##*/}"
}

# The sandbox's part of the names of refs.
choose_names() {
    NAME=${1//[^A-Za-z0-9_-]/-}
    [[ ! $NAME =~ ^(pins|diverged|removed)$ ]] || NAME+=-
    export RETURNED=refs/sandboxes/$NAME
}

# Runs one of the in_* functions where it sees the private folder and the host's objects alone.
jailed() {
    "$SBX_GIT" jail "set -euo pipefail; $(declare -f shadow list_tips select_newest list_lfs "$1")"'
        shadow /tmp/shadow /git /config; head -c 1024 /git/HEAD >/tmp/shadow/HEAD; "$@"' "$@" 9<&-
}

list_refs() {
    git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/remotes refs/tags |
        grep -v ' refs/remotes/.*/HEAD$' || true
}

# head_of GIT_FOLDER: the ref that is checked out, or HEAD.
head_of() {
    local line
    read -r line <"$1/HEAD"
    [[ $line == 'ref: refs/heads/'* ]] && echo "${line#ref: }" || echo HEAD
}

# tip_of REF [GIT_FOLDER]
tip_of() {
    local name=$1
    [ "$1" != HEAD ] || read -r name <"${2:-$ADMIN}/HEAD"
    git rev-parse --quiet --verify --end-of-options "${name#ref: }^{commit}" || true
}

in_tree() {
    GIT_INDEX_FILE=${INDEX:-$ADMIN/index} GIT_WORK_TREE=$TREE git -C "$TREE" "$@"
}

hash_index() {
    in_tree ls-files --stage | sha256sum
}

is_checked_out() {
    grep -qsxF "ref: $1" "$COMMON/HEAD" "$COMMON"/worktrees/*/HEAD
}

checkout_of() {
    local head place=$COMMON
    head=$(grep -lsxF "ref: $1" "$COMMON"/worktrees/*/HEAD | head -n 1) || true
    [ -z "$head" ] || read -r place <"${head%HEAD}gitdir"
    echo "${place%/.git}"
}

# One commit, whose parents keep all that the private folder was ever shown from the host's gc.
pin() {
    local parents
    parents=$({ cut -d ' ' -f 1 refs.new && tip_of HEAD && { git rev-parse --quiet --verify "$PIN" >/dev/null && git rev-parse "$PIN^@" || true; }; } |
        sed 's/$/^{commit}/' | git cat-file --batch-check='%(objectname)' | sed '/ /d' | sort -u |
        xargs -r git merge-base --independent | sort | sed 's/^/parent /')
    [ -n "$parents" ] || return 0
    local who='libsandbox <libsandbox@localhost> 0 +0000'
    git update-ref "$PIN" "$(printf 'tree %s\n%s\nauthor %s\ncommitter %s\n\nKeeps the objects that a sandbox borrows\n' \
        "$(git mktree </dev/null)" "$parents" "$who" "$who" | git hash-object -t commit -w --stdin)"
}

sweep() {
    local other owner admin
    for other in "${STORE%/*}"/*; do
        [ "$other" != "$STORE" ] && [ -e "$other/place" ] || continue
        { IFS= read -r -d '' owner && IFS= read -r -d '' admin; } <"$other/place"
        [ "$owner" = "$COMMON" ] && ! cmp -s "$other/mark" "$admin/libsandbox" || continue
        # Its stashes are nowhere else.
        STORE=$other ADMIN=$admin "$SBX_GIT" rescue </dev/null 9<&- || continue
        git update-ref -d "refs/sandboxes/pins/${other##*/}"
        rm -rf "$other"
    done
}

prepare() {
    [ ! -e git ] || return 0
    sweep
    expire
    list_refs >refs.new
    pin
    rm -rf draft
    mkdir -p draft/{objects/info,refs/heads,refs/tags,info,logs}
    cp config draft/config
    copy_config "$USER_KEYS" draft/config
    prepare_lfs draft/config
    printf '%s\n' "$COMMON/objects" >draft/objects/info/alternates
    cp refs.new draft/packed-refs
    cp "$ADMIN/HEAD" draft/HEAD
    local name
    for name in shallow info/exclude; do
        [ ! -f "$COMMON/$name" ] || [ "$(realpath "$COMMON/$name")" != "$COMMON/$name" ] || cp "$COMMON/$name" "draft/$name"
    done
    [ ! -d "$COMMON/hooks" ] || [ -L "$COMMON/hooks" ] || cp -RP "$COMMON/hooks" draft/hooks
    [ ! -f "$ADMIN/index" ] || cp "$ADMIN/index" draft/index
    hash_index >index
    head_of "$ADMIN" >ref
    tip_of HEAD >base
    mv refs.new refs
    cp "$ADMIN/libsandbox" mark
    printf '%s\0' "$COMMON" "$ADMIN" >place
    mv draft git
}

# The remote that has a branch of this name, as `git switch` guesses it.
guess_remote() {
    local remote chosen found=()
    chosen=$(git config --file "$COMMON/config" --no-includes checkout.defaultRemote) || true
    for remote in $(git config --file "$COMMON/config" --no-includes --name-only --get-regexp '^remote\..*\.fetch$' | sed 's/^remote\.//; s/\.fetch$//' | sort -u); do
        [ -z "$(tip_of "refs/remotes/$remote/$1")" ] || found+=("$remote")
    done
    REMOTE=${found[0]:-}
    [ ${#found[@]} -gt 1 ] || return 0
    [[ -n $chosen && " ${found[*]} " == *" $chosen "* ]] ||
        fail "several remotes have a branch $1 (${found[*]}); choose one with: git branch $1 $REMOTE/$1"
    REMOTE=$chosen
}

make_branch() {
    local tip
    REMOTE=
    [ -z "${3:-}" ] || guess_remote "$1"
    if [ -n "$REMOTE" ]; then tip=$(tip_of "refs/remotes/$REMOTE/$1"); else tip=$(tip_of HEAD "$2"); fi
    [ -n "$tip" ] || fail "the repository has no commit yet"
    touch new-branch
    git update-ref -m 'made for a sandbox' "refs/heads/$1" "$tip" '' || { rm new-branch && false; }
    [ -n "$REMOTE" ] || return 0
    touch tracks
    git config --file "$COMMON/config" "branch.$1.remote" "$REMOTE"
    git config --file "$COMMON/config" "branch.$1.merge" "refs/heads/$1"
    echo "N: the branch $1 starts at $REMOTE/$1"
}

add() {
    local ref=refs/heads/$1 place
    git check-ref-format "$ref" && [ "$1" != HEAD ] || fail "'$1' is no name for a branch"
    if [ -z "$(tip_of "$ref")" ]; then
        make_branch "$@"
    elif is_checked_out "$ref"; then
        place=$(checkout_of "$ref")
        [ -e "$place" ] || fail "the branch $1 is checked out in $place, which is gone; if the repository has moved, move it back or run git worktree repair with the new path, and else run git worktree prune"
        fail "the branch $1 is checked out already, in $place; run there, or choose another"
    fi
    printf '%s\n' "$TREE/.git" >"$ADMIN/gitdir"
    echo ../.. >"$ADMIN/commondir"
    echo "ref: $ref" >"$ADMIN/HEAD"
    printf 'gitdir: %s\n' "$ADMIN" >"$TREE/.git"
    in_tree_with_lfs read-tree -m -u "$ref"
    [ ! -e lacks-lfs ] || echo "N: the repository lacks some Git LFS objects, so their files are pointers; to get them, run git lfs pull in $TREE"
    [ ! -e "$TREE/.gitmodules" ] || echo "N: the worktree's submodules are empty at first, and commits in them must be pushed from inside"
}

enter
"$@"
