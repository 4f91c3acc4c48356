# shellcheck shell=bash disable=SC2015
# A part of worktree.sh: moves commits and refs between the repository and the private folder.

PACK_MAX=$((4 << 30))

in_read() {
    git rev-parse --quiet --verify "$1" || echo none
}

in_list_branches() {
    git for-each-ref --format='%(objectname) %(refname)' refs/heads
}

in_pack() {
    git pack-objects --revs --local --stdout --quiet
}

# REF NEW OLD, where an OLD of "any" forces.
in_move() {
    local old=("$3")
    [ "$3" != any ] || old=()
    [ "$1" = HEAD ] || git update-ref -m 'changed on the host' "$1" "$2" "${old[@]}"
    [ "$1" != HEAD ] || echo "$2" >/git/HEAD
}

in_switch() {
    echo "ref: $1" >/git/HEAD
}

in_take_index() {
    cat >/git/index.new
    mv /git/index.new /git/index
}

# A ref that was changed inside stays as it is.
in_mirror() {
    local changes line
    changes=$(cat)
    git update-ref --stdin <<<"$changes" 2>/dev/null && return
    while read -r line; do
        git update-ref --stdin <<<"$line" 2>/dev/null || true
    done <<<"$changes"
}

is_whole() {
    git rev-list --objects --quiet "$1" --not --all 2>/dev/null && [ "$(git cat-file -t "$1")" = commit ]
}

# Stores the pack on standard input, if git's checks pass.
take_pack() {
    (ulimit -v $((8 << 20)) && git index-pack --stdin --strict --max-input-size="$PACK_MAX" >/dev/null)
}

import() {
    is_whole "$1" || { { echo "$1" && tips_of_all; } | jailed in_pack | take_pack && is_whole "$1"; }
}

# REF NEW OLD. What is staged on the host stays so, where it can.
move_on_host() {
    if [ "$1" = HEAD ]; then
        echo "$2" >"$ADMIN/HEAD.new" && mv "$ADMIN/HEAD.new" "$ADMIN/HEAD"
    else
        git update-ref -m 'from a sandbox' "$1" "$2" "$3"
    fi
    echo "$2" >base
    in_tree read-tree -m -i ${3:+"$3"} "$2" 2>/dev/null || in_tree read-tree "$2"
    hash_index >index
}

mirror() {
    cmp -s refs refs.new && return
    pin
    awk -v own="$1" 'FILENAME == "refs" { old[$2] = $1; next }
        { seen[$2] = 1 }
        $2 != own && old[$2] != $1 { print (old[$2] ? "update" : "create"), $2, $1, old[$2] }
        END { for (name in old) if (old[name] && !seen[name] && name != own) print "delete", name, old[name] }' \
        refs refs.new | sed 's/ $//' | sort -k 1,1 -s | jailed in_mirror
    cp refs.new refs
}

# The branches that were made or moved inside, but for the one that is named.
list_own_branches() {
    jailed in_list_branches | head -c $((4 << 20)) | awk -v own="$1" '
        FILENAME != "-" { hosts[$0] = 1; next }
        NF == 2 && $2 != own && !hosts[$0] && ++count <= 500' refs refs.new - || true
}

# They come back under a name of their own. The file "branches" has those that did.
return_branches() {
    local id name ref found
    touch branches
    list_own_branches "$1" >branches.found
    ! cmp -s branches branches.found || return 0
    import_lfs
    : >branches.new
    while read -r id name; do
        cut -d ' ' -f 2 branches.found | grep -xF "$name" >/dev/null ||
            git update-ref -d "$RETURNED/${name#refs/heads/}" "$id" 2>/dev/null || true
    done <branches
    while read -r id name; do
        [[ $id =~ ^[0-9a-f]{40,64}$ ]] && git check-ref-format "$name" || continue
        ref=$RETURNED/${name#refs/heads/}
        if ! grep -qxF "$id $name" branches; then
            found=$(tip_of "$ref")
            if ! import "$id" </dev/null || ! git update-ref --create-reflog "$ref" "$id" 2>/dev/null; then
                echo "N: the branch ${name#refs/heads/} cannot come back: its commits are damaged, or another ref is in the way of $ref"
                continue
            fi
            if ! cut -d ' ' -f 2 branches | grep -xF "$name" >/dev/null; then
                echo "N: the sandbox's branch ${name#refs/heads/} is on the host as $ref"
                # An earlier sandbox of this name left it.
                [ -z "$found" ] || keep "$found" "${name#refs/heads/}"
            fi
        fi
        echo "$id $name" >>branches.new
    done <branches.found
    mv branches.new branches
}

# `git clean -x` removes it, and git would then offer to commit the worktrees.
restore_ignore_file() {
    local ours=${TREE%/*-worktrees/*}
    [[ $ours != */.sbx ]] || [ -L "$ours" ] || [ -L "$ours/.gitignore" ] || [ -e "$ours/.gitignore" ] ||
        (set -C && echo '*' >"$ours/.gitignore") || true
}

tell_of_stash() {
    if [ ! -e git/refs/stash ]; then
        rm -f stashed
    elif [ ! -e stashed ]; then
        touch stashed
        echo "N: a stash that is made inside is seen only there, by the sandboxes of this worktree"
    fi
}

# A digest of all that a sync reads. While it stays the same, there is nothing to do.
digest_state() {
    {
        cat refs.new "$ADMIN/HEAD" && stat -c '%i %s %z' "$ADMIN/index" git/{HEAD,packed-refs,refs/stash} || true
        find git/refs/heads -type f -printf '%i %C@ %p\n' | head -n 10000 || true
    } 2>&1 | sha256sum
}

# contains COMMIT OTHER: prints yes or no.
contains() {
    git merge-base --is-ancestor "$2" "$1" 2>/dev/null && echo yes || echo no
}

# park REF COMMIT HOST_COMMIT: keeps the sandbox's commit on the host, and shows it the host's.
park() {
    local name=${1#refs/heads/}
    git update-ref --create-reflog "refs/sandboxes/diverged/$name" "$2"
    echo "N: $name has changed on the host too, so the sandbox's commits are at refs/sandboxes/diverged/$name. To join them, inside run: git stash -u; git rebase host/$name"
    [ -z "$3" ] || jailed in_move "refs/remotes/host/$name" "$3" any
}

# move_inside REF NEW OLD
move_inside() {
    [ "$1" != HEAD ] || pin
    jailed in_move "$@"
    echo "$2" >base
    rm -f index
}

# Gathers the facts, has sbx_branch_decide() in lib/workspace/branch-sync.c decide, and acts. The
# files "ref" and "base" hold the branch and the commit of the last sync.
sync() {
    local was ref base host inner state switched=no has_host=no has_inner=no decision on_host inside tip
    # The worktree has been removed, or its repository replaced.
    [ -e "$ADMIN/HEAD" ] || return 0
    restore_ignore_file
    was=$(<ref) base=$(<base) ref=$(head_of "$ADMIN")
    list_refs >refs.new
    state=$(digest_state)
    [ ! -e state ] || [ "$state" != "$(<state)" ] || return 0

    read -r inner < <(jailed in_read "$was" | head -c 2048) || fail "its git folder cannot be read"
    [[ $inner =~ ^[0-9a-f]{40,64}$ ]] || inner=
    host=$(tip_of "$was") tip=$host
    [ "$was" = "$ref" ] || switched=yes tip=$(tip_of "$ref")
    if [ -n "$inner" ] && [ "$inner" != "$base" ]; then
        import "$inner" || fail "its commits are damaged or too large"
        import_lfs
        has_host=$(contains "$inner" "$host") has_inner=$(contains "$host" "$inner")
    fi
    decision=$("$SBX_GIT" decide "$base" "$host" "$inner" "$has_host" "$has_inner" "$switched" "$tip")
    read -r on_host inside tip <<<"$decision"

    case $on_host in
    move) move_on_host "$ref" "$inner" "$host" ;;
    park) park "$was" "$inner" "$host" ;;
    esac
    return_branches "$was"
    tell_of_stash
    mirror "$ref"
    case $inside in
    move) move_inside "$ref" "$tip" "$inner" ;;
    switch)
        [ "$ref" = HEAD ] || jailed in_switch "$ref"
        echo "$ref" >ref
        [ -z "$tip" ] || move_inside "$ref" "$tip" any
        ;;
    esac
    if [ -n "$tip" ] && [ -f "$ADMIN/index" ] && ! hash_index | cmp -s - index; then
        jailed in_take_index <"$ADMIN/index"
        hash_index >index
    fi
    echo "$state" >state
}
