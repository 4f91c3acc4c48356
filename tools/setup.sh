# shellcheck shell=bash
# Set-up shared by tools/start, tools/test and .ci/run. All its output goes to standard error.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

say() {
    echo "libsandbox: $*" >&2
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif ! command -v sudo >/dev/null; then
        say "this needs root, and there is no sudo. As root, run: $*"
        return 1
    elif [ -t 2 ]; then
        sudo "$@"
    else
        sudo --non-interactive "$@" || { say "as root, run: $*" && return 1; }
    fi
}

# Runs a step, and shows its output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1 </dev/null) || status=$?
    [ "$status" -eq 0 ] || tail -n 60 <<<"$output" >&2
    return "$status"
}

apt_install() {
    say "installing $*"
    as_root "$root/tools/apt-install" "$@" </dev/null >&2 && return
    say "cannot install $*. Set-up removes no package, so if apt names a conflict, install them by hand"
    return 1
}

# Arguments are groups in tools/packages.
install_packages() {
    local group choices installed missing=()
    if ! command -v dpkg-query >/dev/null; then
        say "set-up needs Debian or Ubuntu; tools/packages lists what to install elsewhere"
        return 1
    fi
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    for group; do
        while read -r choices; do
            grep -qxF "${choices//|/$'\n'}" <<<"$installed" || missing+=("${choices%%|*}")
        done < <(sed -n "s/^$group: *//p" "$root/tools/packages" | tr ' ' '\n')
    done
    [ ${#missing[@]} -eq 0 ] || apt_install "${missing[@]}"
    # It fetches the agents. Node's own packages bring it, and conflict with Debian's.
    if [[ " $* " =~ \ (run|test|bench)\  && ! -x /usr/bin/npm && ! -x /usr/local/bin/npm ]]; then
        apt_install npm
    fi
}

# An installed profile is kept current even where the host does not restrict user namespaces.
allow_user_namespaces() {
    local manage=$root/lib/data/apparmor/sbx-apparmor profile=/etc/apparmor.d/libsandbox-bwrap
    if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] ||
        [ -e "$profile" ]; then
        "$manage" check && return
        say "installing $profile, which lets our copy of bubblewrap make user namespaces"
        as_root "$manage" install
    fi
}

# The project's files that match the patterns, each followed by a NUL.
list_sources() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

# [target=TARGET] build FOLDER [MESON OPTION...]
build() {
    local folder=$root/$1
    shift
    mkdir -p "$folder"
    (
        flock 9
        if [ ! -e "$folder/build.ninja" ]; then
            say "building into $folder"
            quietly meson setup "$folder" "$root" "$@" || exit
        fi
        quietly ninja -C "$folder" "${target:-all}"
    ) 9>"$folder/.lock"
}

# Runs a command, in place of this shell, with mount and pid namespaces of its own and the power to
# make more. An ordinary user keeps their uid, and gets that power from a user namespace.
run_privileged() {
    local bwrap=/usr/libexec/libsandbox/bwrap with_capabilities=()
    [ -x "$bwrap" ] || bwrap=bwrap
    # On Ubuntu, only the program that our AppArmor profile names can make a user namespace.
    [ "$(id -u)" -eq 0 ] ||
        with_capabilities=("$bwrap" --unshare-user --cap-add ALL --dev-bind / / --die-with-parent)
    # The shell is the namespace's first process: it reaps orphans, and nothing outlives it.
    exec "${with_capabilities[@]}" unshare --mount --pid --fork --kill-child --mount-proc \
        bash -c '"$@"; exit' bash "$@"
}

# Under root, the tests run as the user 4242, who must be able to write this folder.
hand_over() {
    [ "$(id -u)" -ne 0 ] ||
        find "$root/$1" -name ray -prune -o ! -uid 4242 -exec chown -h 4242:4242 {} + 2>/dev/null || true
}

# unpack_from_debian_13 FOLDER PACKAGE...: unpacks packages from the host's Debian mirror, if it
# has one, and installs none.
unpack_from_debian_13() {
    local folder=$root/$1 mirror
    shift
    [ ! -e "$folder" ] || return 0
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [ -n "$mirror" ] || return 0
    say "fetching Debian 13's $1"
    rm -rf "$folder.new"
    mkdir -p "$folder.new/apt/lists/partial"
    (
        cd "$folder.new/apt" || exit
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
        local apt=(apt-get -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=/dev/null
            -o "Dir::State::lists=$PWD/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$PWD")
        quietly "${apt[@]}" update
        quietly "${apt[@]}" download "$@"
        for package in ./*.deb; do
            dpkg-deb -x "$package" ..
        done
    )
    rm -r "$folder.new/apt"
    mv "$folder.new" "$folder"
}
