# shellcheck shell=bash
# Answers questions about what a sandbox may have written, in a jail. A git folder is at /git. The
# first argument names a function, whose output ends with the line "end" if it succeeds.
set -o pipefail

in_repository() {
    git --git-dir=/git --work-tree=/tmp -c core.fsmonitor=false -c core.commitGraph=false "$@"
}

# Lists the settings of the file on standard input.
settings() {
    cat >/tmp/config && git config --file /tmp/config --no-includes -z --list
}

# For a file with a fault, git still lists the settings before it. Those count, since the user may
# mend the file.
path_settings() {
    settings | grep -azP '^(core\.(hookspath|fsmonitor)|include(if\..*)?\.path)\n' || true
}

# Prints that file with other values. The arguments are a key, a count and that many values, in turn.
edit_settings() {
    cat >/tmp/config || return
    while (($#)); do
        local key=$1 count=$2 value
        shift 2
        git config --file /tmp/config --unset-all -- "$key" || (($? == 5)) || return
        for value in "${@:1:count}"; do
            git config --file /tmp/config --add -- "$key" "$value" || return
        done
        shift "$count"
    done
    cat /tmp/config
}

# Other tags than H and M mark the files that git does not look at.
tracked() {
    in_repository ls-files -z -v | sed -zn 's/^[HM] //p' || true
}

# Lists what the refs say. It reads no object, since a sandbox can forge those.
tips() {
    local folder
    in_repository for-each-ref --format='%(objectname)' && echo listed
    for folder in /git /git/worktrees/*; do
        git --git-dir="$folder" --work-tree=/tmp rev-parse -q --verify HEAD
    done
    in_repository reflog show --format=%H refs/stash --
    true
}

# Prints those of the paths that a checkout may have removed: the index lacks them, and so does one
# of the tips' commits that HEAD is at or builds on. The first argument is the work tree's git folder.
checked_out_without() {
    local own=(git --git-dir="/git/$1" --work-tree=/tmp -c core.fsmonitor=false) bases base path
    shift
    bases=$(sed 's/^/^/' | "${own[@]}" rev-list --ignore-missing --boundary --stdin HEAD |
        sed -n 's/^-//p' | head -n 20)
    for path; do
        [[ -z $("${own[@]}" ls-files -- ":(literal)$path") ]] || continue
        for base in ${bases:-HEAD}; do
            "${own[@]}" cat-file -e "$base:$path" || { printf '%s\0' "$path" && break; }
        done
    done
}

# Names the trees that lead to a path in each of the commits on standard input.
name_trees() {
    local commit folder
    while read -r commit; do
        folder=$1
        printf '%s\n' "$commit" "$commit^{tree}"
        while [[ $folder == */* ]]; do
            folder=${folder%/*}
            printf '%s\n' "$commit:$folder"
        done
    done
}

# Prints the objects that may show that paths had certain blobs in the history of the tips on
# standard input. The arguments are a blob, or "-" for none, and a path, in turn. The caller checks
# each object's hash, and draws the conclusion.
evidence() {
    local oldest
    cat >/tmp/tips
    : >/tmp/times
    while (($#)); do
        local search=(--diff-filter=AD -n 8)
        [[ $1 == - ]] || search=("--find-object=$1" -n 2)
        if [[ $1 == - ]] || in_repository cat-file -e "$1"; then
            in_repository log --ignore-missing --stdin -m --root --full-history --no-renames -s \
                --format='%ct %H %P' "${search[@]}" -- ":(literal)$2" </tmp/tips >/tmp/found
            cut -d ' ' -f 1 /tmp/found >>/tmp/times
            { cut -d ' ' -f 2- /tmp/found | tr ' ' '\n'; head -n 50 /tmp/tips; } | grep . |
                name_trees "$2"
        fi
        shift 2
    done >/tmp/wanted
    oldest=$(sort -n /tmp/times | head -n 1)
    [[ $oldest =~ ^[0-9]+$ ]] || return 0
    # The commits in between link the tips to those that were found. Clocks differ a little.
    in_repository rev-list --ignore-missing --stdin --max-age=$((oldest > 86400 ? oldest - 86400 : 0)) \
        </tmp/tips >>/tmp/wanted
    sort -u /tmp/wanted /tmp/tips | in_repository cat-file --batch-check='%(objectname)' |
        grep -xE '[0-9a-f]+' | sort -u | in_repository cat-file --batch
}

"$@" 2>/dev/null | head -c 256M && printf '\nend\n'
