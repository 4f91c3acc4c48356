#!/bin/sh
# Runs inside a VM, in its workspace.
#
#   clone.sh make SOURCE    clones, unless that is done
set -eu

# Git LFS copies what it lacks from beside an alternate, and this one lends git itself nothing.
borrow_lfs() {
    mkdir -p .git/sbx-host/objects
    ln -s "$1/.git/lfs" .git/sbx-host/lfs
    printf '%s\n' "$PWD/.git/sbx-host/objects" >.git/objects/info/alternates
    git lfs install --local >/dev/null
}

make() {
    [ ! -e .git ] || [ -e .git/sbx-unfinished ] || return 0
    command -v git >/dev/null || { echo "the image has no git" && exit 1; }
    draft=$PWD/.sbx-clone
    rm -rf "$draft" .git
    export GIT_CONFIG_GLOBAL=/tmp/sbx-clone.gitconfig
    printf '[safe]\n\tdirectory = *\n' >"$GIT_CONFIG_GLOBAL"
    git clone --quiet --no-hardlinks --no-checkout --origin host "$1" "$draft"
    touch "$draft/.git/sbx-unfinished"
    mv "$draft/.git" .git
    rmdir "$draft"
    [ ! -d "$1/.git/lfs" ] || ! command -v git-lfs >/dev/null || borrow_lfs "$1"
    ! git rev-parse --quiet --verify HEAD >/dev/null || GIT_LFS_SKIP_DOWNLOAD_ERRORS=1 git reset --quiet --hard
    git config --file "$1/.git/config" --get-regexp '^(user\.(name|email)|remote\..*\.url)$' | while read -r key value; do
        name=${key#remote.}
        case "$key $value" in
        user.*) git config "$key" "$value" ;;
        remote.host.url\ * | *\ /* | *\ .* | *\ file:*) ;;
        *) git remote add -- "${name%.url}" "$(printf %s "$value" | sed 's|^\(https*://\)[^/]*@|\1|')" ;;
        esac
    done
    rm .git/sbx-unfinished "$GIT_CONFIG_GLOBAL"
    sync
}

step=$1
shift
"$step" "$@"
