# shellcheck shell=sh
# Runs in a sandbox's workspace, after tips.sh, to reach work that the host cannot see. Standard input
# has what the host's repository holds: each ref's tip after a '^', and the names of its LFS objects.
#
#   unsaved KIND [WORKTREE...]    says what a removal would lose; KIND is clone, branch or plain
#   offer WHAT                    fills a folder and prints its path; WHAT is lfs, submodules or all
set -eu

known=$(cat)

find_git_folder() {
    (cd "$(git rev-parse --git-common-dir)" && pwd)
}

# The tips of the current repository that neither the host nor a remote has. A submodule's tags
# are its remote's.
list_unsaved() {
    # One pipeline would hide that git cannot read the repository.
    walk=$({
        list_tips "$(find_git_folder)"
        printf '%s\n' "$known" | grep '^\^' || true
    } | git rev-list --ignore-missing --parents --stdin --not --remotes ${1:+--tags}) || return
    printf '%s' "$walk" | select_newest
}

# The checkouts of the submodules at every depth, also those that no .gitmodules names.
list_submodules() {
    git -C "$1" ls-files -z --stage | tr '\0' '\n' | sed -n 's/^160000 [^	]*	//p' | while IFS= read -r path; do
        [ ! -e "$1/$path/.git" ] || { printf '%s\n' "$1/$path" && list_submodules "$1/$path"; }
    done
}

# Their git folders, which stay after `git submodule deinit`.
list_modules() {
    {
        list_submodules "$PWD" | while IFS= read -r path; do (cd "$path" && find_git_folder); done
        find "$(find_git_folder)/modules" -name logs -prune -o -name refs -prune -o -name HEAD -print 2>/dev/null | sed 's|/HEAD$||'
    } | sort -u
}

in_module() (
    export GIT_DIR="$1" GIT_WORK_TREE="$PWD"
    shift
    "$@"
)

check_files() {
    changes=$(git -C "$1" status --porcelain --untracked-files=normal)
    [ -z "$changes" ] || echo "U: uncommitted changes in $2"
}

check_submodules() {
    list_submodules "$PWD" | while IFS= read -r path; do
        check_files "$path" "the submodule ${path#"$PWD"/}"
    done
    list_modules | while IFS= read -r module; do
        commits=$(in_module "$module" list_unsaved tags)
        name=${module%/.git}
        [ -z "$commits" ] || echo "U: commits in the submodule ${name##*/} that no remote has"
    done
}

unsaved() {
    kind=$1
    shift
    for tree; do
        [ ! -e "$tree/.git" ] || check_files "$tree" "the worktree $tree"
        [ ! -e "$tree/.git" ] || [ -z "$(git -C "$tree" rev-list -1 HEAD --not --branches --tags --remotes)" ] ||
            echo "U: commits on no branch in the worktree $tree"
    done
    [ "$kind" = plain ] || check_submodules
    [ "$kind" = clone ] || return 0
    commits=$(list_unsaved)
    [ -z "$commits" ] || echo "U: commits that the host has not fetched"
    check_files . "its clone"
    git worktree list --porcelain | sed -n '1!s/^worktree //p' | while IFS= read -r tree; do
        [ ! -e "$tree/.git" ] || check_files "$tree" "the worktree $tree"
    done
}

# pack TAGS. A submodule's pack has its whole history, which the host's repository lacks.
pack() {
    commits=$(list_unsaved "$1")
    [ -n "$commits" ] || return 0
    printf '%s\n' "$commits" >>"$out/tips"
    {
        printf '%s\n' "$commits"
        printf '%s\n' "$known" | sed -n 's/^\^//p' | git cat-file --batch-check='^%(objectname)' | grep '^\^' || true
    } | git pack-objects --revs --stdout --quiet >"$(mktemp "$out/pack-XXXXXX")"
}

offer() {
    store=$(find_git_folder)/lfs/objects
    out=$(find_git_folder)/sbx-offer
    rm -rf "$out"
    mkdir "$out"
    printf '%s\n' "$known" >"$out/known"
    list_lfs "$store" | grep -vxFf "$out/known" | sed 's|^\(..\)\(..\)|\1/\2/&|' | while read -r object; do
        ln "$store/$object" "$out" 2>/dev/null || cp "$store/$object" "$out"
    done
    rm "$out/known"
    [ "$1" != all ] || pack ''
    [ "$1" = lfs ] || list_modules | while IFS= read -r module; do in_module "$module" pack tags; done
    rmdir "$out" 2>/dev/null || echo "O: $out"
}

"$@"
