# shellcheck shell=bash disable=SC2015,SC2153
# A part of worktree.sh: finds what a removal would lose, and keeps the commits among that.

REMOVED=refs/sandboxes/removed
KEPT_DAYS=30
TIPS_MAX=1000
UNREADABLE="the sandbox's commits are damaged, or build on some that the repository lacks"

tips_of_all() {
    git for-each-ref --format='^%(objectname)'
}

# tips [REF...]: of the refs that will last, but for those at or below the given ones.
tips() {
    git for-each-ref --format='%(objectname) %(refname)/' |
        awk -v names="refs/sandboxes/pins $REMOVED $*" 'BEGIN { split(names, skipped, " ") }
            { for (i in skipped) if (index($2, skipped[i] "/") == 1) next; print "^" $1 }'
}

# is_unmerged COMMIT [REF...]
is_unmerged() {
    local found
    found=$({ echo "$1" && tips "${@:2}"; } | git rev-list -1 --stdin) || return 0
    [ -n "$found" ]
}

describe() {
    git log -1 --no-show-signature --format='%<(60,trunc)%s' "$1" 2>/dev/null | sed 's/ *$//'
}

# keep COMMIT LABEL [REF...]: puts it under a ref, unless one that will last has it.
keep() {
    local ref
    is_unmerged "$1" "${@:3}" || return 0
    ref=$REMOVED/$(date -u +%F)/$NAME/${2//\//-}-${1:0:8}
    git update-ref "$ref" "$1"
    echo "N: unmerged commits stay for $KEPT_DAYS days at $ref ($(describe "$1"))"
}

expire() {
    git for-each-ref --format='%(refname)' "$REMOVED" |
        awk -F / -v oldest="$(date -u -d "$KEPT_DAYS days ago" +%F)" '$4 ~ /^[0-9-]+$/ && $4 < oldest { print "delete", $0 }' |
        git update-ref --stdin
}

# Prints the newest commits of the private folder that standard input does not exclude.
in_find_unsaved() {
    { list_tips /git && cat; } | git rev-list --ignore-missing --parents --stdin | select_newest
}

in_find_staged() {
    ln -s /git/index /git/sharedindex.* /tmp/shadow
    git diff-index --cached --quiet HEAD -- 2>/dev/null || echo staged
}

find_change() {
    local found
    found=$(in_tree_with_lfs -c "core.excludesFile=$IGNORE_FILE" --no-optional-locks status --porcelain --ignore-submodules=dirty) ||
        found='   files that git cannot read'
    echo "${found%%$'\n'*}"
}

# The sandbox may have another branch checked out than the host knows of.
is_as_committed_inside() {
    local id
    local -x INDEX=$STORE/inner-index
    id=$(jailed in_read HEAD | head -c 128)
    [[ $id =~ ^[0-9a-f]{40,64}$ ]] && [ "$id" != "$(tip_of HEAD)" ] && import "$id" &&
        echo "$id" >shadow/HEAD && in_tree read-tree "$id" && [ -z "$(find_change)" ]
}

# Says what removing the worktree, and BRANCH if given, would lose. "I: " means that the rest can be
# seen only from inside.
unsaved() {
    local found
    [ -e git ] || return 0
    [ ! -e "$TREE" ] || sync
    import_lfs
    found=$(tip_of "refs/heads/${1:-}")
    [ -z "$found" ] || ! is_unmerged "$found" "refs/heads/$1" "$RETURNED" || echo "U: unmerged commits on $1"
    found=$(tips | jailed in_find_unsaved) || fail "$UNREADABLE; if the repository has been replaced, move the old one back"
    found=${found%%$'\n'*}
    if [ -z "$found" ] && [ -e "$ADMIN/HEAD" ] && [ "$(head_of "$ADMIN")" = HEAD ] && is_unmerged "$(tip_of HEAD)"; then
        found=$(tip_of HEAD)
    fi
    [ -z "$found" ] || echo "U: commits or stashes that are on no branch of the host, such as ${found:0:8}"
    if [ ! -e "$ADMIN/HEAD" ]; then
        [ ! -e "$TREE" ] || echo "U: files in $TREE, which git no longer knows as a worktree"
        [ ! -e git/modules ] || echo "U: submodules, whose work cannot be checked"
        return 0
    fi
    [ ! -e "$ADMIN/modules" ] || echo "U: submodules that were checked out on the host, whose work cannot be checked"
    cp "$ADMIN/HEAD" shadow/HEAD
    [ -e "$TREE" ] || [ ! -e git/modules ] || echo "U: submodules, whose work cannot be checked"
    found=$([ ! -e "$TREE" ] || find_change)
    [ -z "$found" ] || ! is_as_committed_inside || found=
    if [ -n "$found" ]; then
        echo "U: uncommitted changes in $TREE, such as ${found:3:200}"
    else
        found=$(jailed in_find_staged)
        [ -z "$found" ] || echo "U: staged changes"
    fi
    find_submodules
}

find_submodules() {
    local entry
    [ -e "$ADMIN/HEAD" ] && [ -e "$TREE" ] || return 0
    [ ! -e git/modules ] || echo "I: submodules"
    while IFS= read -r -d '' entry; do
        [ ! -e "$TREE/${entry#*$'\t'}/.git" ] || echo "I: submodules"
    done < <(in_tree ls-files -z --stage | grep -z '^160000 ')
}

# name_rescued SUFFIX: a place outside any repository, which lib/state/rescued.c empties in time.
name_rescued() {
    mkdir -p "${STORE%/*/*}/rescued"
    echo "${STORE%/*/*}/rescued/$NAME-$(date +%s%6N).$1"
}

# set_aside REASON. Its configuration is a sandbox's, so git must not open it on the host.
set_aside() {
    local place
    place=$(name_rescued git)
    mv git "$place"
    touch "$place"
    echo "N: $1, so its git folder stays for $KEPT_DAYS days. Open that only in a sandbox: $place"
}

# Before a removal by force: keeps the commits that only the worktree or its private folder has.
rescue() {
    local id found reason=
    [ ! -e "$ADMIN/HEAD" ] || [ "$(head_of "$ADMIN")" != HEAD ] || keep "$(tip_of HEAD)" detached
    [ -e git ] || return 0
    found=$(tips | jailed in_find_unsaved) || { reason=$UNREADABLE && write_bundle; }
    for id in $(grep -Ex '[0-9a-f]{40,64}' <<<"$found" | grep -vxF "$(tip_of HEAD 2>/dev/null)" || true); do
        if import "$id"; then keep "$id" commit; else reason="the sandbox's commit $id is damaged or too large"; fi
    done
    import_lfs
    # With a worktree, their commits have come from inside.
    [ ! -e git/modules ] || { cmp -s mark "$ADMIN/libsandbox" && [ -e "$TREE" ]; } || reason="the sandbox's submodules have no worktree"
    [ -z "$reason" ] || set_aside "$reason"
}

# With no repository to lend the rest, this has the private folder's own objects.
in_bundle() {
    local tips
    tips=$(list_tips /git 2>/dev/null | git cat-file --batch-check 2>/dev/null | awk '$2 == "commit" { print $1 }')
    [ -n "$tips" ] || return 0
    printf '# v3 git bundle\n@object-format=%s\n' "$(git rev-parse --show-object-format)"
    awk '{ print $1, "refs/sandboxes/rescued/" substr($1, 1, 8) }' <<<"$tips"
    echo
    git cat-file --batch-all-objects --batch-check='%(objectname)' 2>/dev/null | git pack-objects --local --stdout --quiet 2>/dev/null
}

write_bundle() {
    local file
    file=$(name_rescued bundle)
    jailed in_bundle >"$file"
    if [ -s "$file" ]; then
        echo "N: the sandbox's commits stay for $KEPT_DAYS days in a file. In the repository that they build on, run: git fetch ${file@Q} 'refs/*:refs/*'"
    else
        rm "$file"
    fi
}

# Before a removal by force, when the repository has moved.
bundle() {
    [ -e git ] || return 0
    write_bundle
    [ ! -e git/modules ] && [ ! -e git/lfs ] || set_aside "a bundle holds no submodules or Git LFS objects of the sandbox"
}

# What inside.sh is told.
inventory() {
    find_lfs
    tips
    list_lfs "$LFS"
}

# accept SANDBOX: takes what inside.sh has offered, which is in the folder "out".
accept() {
    local pack id lacking=
    choose_names "$1"
    find_lfs
    [ -d out ] && [ ! -L out ] || fail "the sandbox has offered no folder"
    accept_lfs
    for pack in out/pack-*; do
        [ ! -f "$pack" ] || [ -L "$pack" ] || take_pack <"$pack" 2>/dev/null || true
    done
    [ -f out/tips ] && [ ! -L out/tips ] || return 0
    while read -r id; do
        if is_whole "$id"; then keep "$id" commit; else lacking=$id; fi
    done < <(grep -aEx '[0-9a-f]{40,64}' out/tips | head -n "$TIPS_MAX")
    expire
    [ -z "$lacking" ] || fail "the commit $lacking is damaged, too large, or of a shallow submodule"
    [ "$(wc -l <out/tips)" -le "$TIPS_MAX" ] || fail "it has over $TIPS_MAX unmerged branches"
}

# The branches that came back stay, unless they are merged.
remove() {
    local id name ref=refs/heads/${1:-}
    id=$(tip_of "$ref")
    if [ -n "$id" ] && ! is_checked_out "$ref"; then
        keep "$id" "$1" "$ref" "$RETURNED"
        git update-ref -d "$ref" "$id"
        [ ! -e tracks ] || git config --file "$COMMON/config" --remove-section "branch.$1" 2>/dev/null || true
    fi
    touch branches
    while read -r id name; do
        ref=$RETURNED/${name#refs/heads/}
        if [ -n "$(tip_of "$ref")" ] && is_unmerged "$id" "$RETURNED"; then
            echo "N: the sandbox's branch ${name#refs/heads/} stays at $ref"
        else
            git update-ref -d "$ref" "$id" 2>/dev/null || true
        fi
    done <branches
    git update-ref -d "$PIN"
    expire
}
