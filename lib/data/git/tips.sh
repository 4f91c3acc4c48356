# shellcheck shell=sh
# A part of inside.sh and of worktree.sh.

# list_tips GIT_FOLDER: all that keeps a commit there, but for remotes' branches. That includes each
# stash, and commits that were made on a detached HEAD and then left.
list_tips() {
    {
        git for-each-ref --format='%(objectname) %(refname)' | awk '$2 !~ /^refs\/remotes\// { print $1 }'
        cat "$1/HEAD" "$1"/worktrees/*/HEAD 2>/dev/null || true
        cut -d ' ' -f 2 "$1/logs/refs/stash" 2>/dev/null || true
        { cat "$1/logs/HEAD" "$1"/worktrees/*/logs/HEAD 2>/dev/null || true; } | awk -F '\t' '
            { split($1, ids, " ") }
            has_made && index($2, "checkout: moving from " ids[1] " to ") == 1 { print ids[1] }
            { has_made = $2 !~ /^(checkout|reset):/ }'
    } | { grep -aEx '[0-9a-f]{40}|[0-9a-f]{64}' || true; } | sort -u
}

# Of what `git rev-list --parents` prints, the commits that no other leads to.
select_newest() {
    awk '{ all[$1] = 1; for (i = 2; i <= NF; i++) has_child[$i] = 1 }
        END { for (id in all) if (!(id in has_child)) print id }'
}

# list_lfs FOLDER: the names of the objects in a store of Git LFS.
list_lfs() {
    { find "$1/" -type f 2>/dev/null || true; } | sed -n 's|.*/\([0-9a-f]\{64\}\)$|\1|p' | sort -u
}
