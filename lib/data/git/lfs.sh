# shellcheck shell=bash disable=SC2015
# A part of worktree.sh: Git LFS. Its own program is not run here, since that would obey the work tree's
# .lfsconfig. Any object may be a sandbox's work, so none is believed before it is hashed.

# These two are filters, for sh.
# shellcheck disable=SC2016
LFS_SMUDGE='cat >"$STORE/pointer"
    id=$(head -c 1024 "$STORE/pointer" | sed -n "1{/^version https:/!q;};s/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p" | head -n 1)
    object=$LFS/$(echo "$id" | sed "s|^\(..\)\(..\)|\1/\2/&|")
    if [ -f "$object" ] && [ "$(tee "$STORE/object" <"$object" | sha256sum)" = "$id  -" ]; then cat "$STORE/object"
    else cat "$STORE/pointer" && { [ -z "$id" ] || touch "$STORE/lacks-lfs"; }; fi
    status=$?; rm -f "$STORE/pointer" "$STORE/object"; exit $status'
# shellcheck disable=SC2016
LFS_CLEAN='cat >"$STORE/object" || exit; size=$(wc -c <"$STORE/object")
    if [ "$size" -eq 0 ] || { [ "$size" -le 1024 ] && grep -q "^oid sha256:" "$STORE/object"; }; then cat "$STORE/object"
    else printf "version https://git-lfs.github.com/spec/v1\noid sha256:%%.64s\nsize %%s\n" "$(sha256sum <"$STORE/object")" "$size"; fi
    rm "$STORE/object"'

find_lfs() {
    local storage
    storage=$(git config --file "$COMMON/config" --no-includes lfs.storage) || storage=lfs
    [[ $storage == /* ]] || storage=$COMMON/$storage
    export LFS=$storage/objects
}

uses_lfs() {
    [ -d "${LFS%/*}" ]
}

# Runs git in the work tree, where files of Git LFS have their real content.
in_tree_with_lfs() {
    find_lfs
    in_tree -c "filter.lfs.smudge=$LFS_SMUDGE" -c "filter.lfs.clean=$LFS_CLEAN" -c filter.lfs.required=true "$@"
}

# prepare_lfs CONFIG. Inside, Git LFS finds the host's objects beside the alternate.
prepare_lfs() {
    find_lfs
    uses_lfs || return 0
    mkdir -p "$LFS"
    printf '[filter "lfs"]\n\tclean = git-lfs clean -- %%f\n\tsmudge = git-lfs smudge -- %%f\n' >>"$1"
    printf '\tprocess = git-lfs filter-process\n\trequired = true\n' >>"$1"
}

# Moves the sound objects from the folder "out" to the repository.
accept_lfs() {
    local id place
    for id in $(list_lfs out); do
        place=$LFS/${id:0:2}/${id:2:2}
        [ -f "out/$id" ] && [ ! -L "out/$id" ] && [ "$(sha256sum <"out/$id")" = "$id  -" ] || continue
        { mkdir -p "$place" && chmod 644 "out/$id" && mv "out/$id" "$place/.sbx-$$" && mv "$place/.sbx-$$" "$place/$id"; } ||
            fail "its Git LFS objects cannot be stored in $LFS"
    done
}

in_list_lfs() {
    list_lfs /git/lfs/objects
}

in_copy_lfs() {
    local id
    while read -r id; do
        [ ! -f "/git/lfs/objects/${id:0:2}/${id:2:2}/$id" ] || cp "/git/lfs/objects/${id:0:2}/${id:2:2}/$id" /out
    done
}

# Brings over the objects that only the private folder has.
import_lfs() {
    local id
    [ -e git/lfs ] || return 0
    find_lfs
    rm -rf out
    mkdir out
    jailed in_list_lfs | while read -r id; do
        [ -e "$LFS/${id:0:2}/${id:2:2}/$id" ] || echo "$id"
    done | jailed in_copy_lfs || fail "its Git LFS objects cannot be copied"
    accept_lfs
    rm -rf out
}
