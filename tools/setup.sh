# shellcheck shell=bash
# Set-up shared by tools/start, tools/test and .ci/run. All its output goes to standard error.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

# shellcheck disable=SC2034 # tools/provide and tools/test-host use it
tested_claude=claude@2.1.358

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

# Arguments are groups in tools/packages. Prints one package, or one choice of packages, on each line.
list_packages() {
    local group architecture=amd64
    [ "$(uname -m)" != aarch64 ] || architecture=arm64
    for group; do
        sed -nE "s/^$group(-$architecture)?: *//p" "$root/tools/packages" | tr ' ' '\n'
    done
}

# Node's own packages bring an npm, and conflict with Debian's. So do nvm and its kind.
lacks_npm() {
    [[ " $* " =~ \ (run|test|bench)\  && ! -x /usr/bin/npm && ! -x /usr/local/bin/npm ]] &&
        [[ $(command -v npm) != "$HOME"/.* ]] &&
        ! compgen -G "${NVM_DIR:-$HOME/.nvm}/versions/node/*/bin/npm" >/dev/null
}

# name_missing_packages COLUMN QUERY INSTALL GROUP...: where set-up installs nothing itself, this
# fails and prints the command, until the host has all. The column is one of lib/data/packages.txt.
name_missing_packages() {
    local column=$1 query=$2 install=$3 name missing=()
    shift 3
    if [[ " $* " =~ \ (test|bench|lint|fuzz|package)\  ]]; then
        say "this tool needs Debian or Ubuntu"
        return 1
    fi
    for name in $({ list_packages "$@" && ! lacks_npm "$@" || echo npm; } | cut -d '|' -f 1 |
        awk -v column="$column" 'NR == FNR { wanted[$1]; next } $1 in wanted && $column != "-" { print $column }' \
            - "$root/lib/data/packages.txt" | tr , '\n' | sort -u); do
        $query "$name" &>/dev/null || missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [[ $install != *pacman* ]] || say "take from the AUR any package that pacman does not know"
    say "some packages are missing. Run this, and then try again: $install ${missing[*]}"
    return 1
}

install_from_debian() {
    local choices installed missing=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    while read -r choices; do
        grep -qxF "${choices//|/$'\n'}" <<<"$installed" || missing+=("${choices%%|*}")
    done < <(list_packages "$@")
    [ ${#missing[@]} -eq 0 ] || apt_install "${missing[@]}"
    ! lacks_npm "$@" || apt_install npm
}

# Arguments are groups in tools/packages.
install_packages() {
    # shellcheck disable=SC1091 # the host's
    case " $(. /etc/os-release && echo "${ID:-} ${ID_LIKE:-}") " in
    *" debian "*) install_from_debian "$@" ;;
    *" fedora "*) name_missing_packages 2 "rpm -q --whatprovides" "sudo dnf install" "$@" ;;
    *" arch "*) name_missing_packages 3 "pacman -T" "sudo pacman -S --needed" "$@" ;;
    *" suse "*) name_missing_packages 4 "rpm -q --whatprovides" "sudo zypper install" "$@" ;;
    *)
        say "set-up does not know this distribution's packages; tools/packages has Debian's names"
        command -v meson >/dev/null || { say "install those of its groups $*, and try again" && return 1; }
        ;;
    esac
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
        find "$root/$1" \( -name ray -o -name actionlint -o -name test-home \) -prune -o ! -uid 4242 -exec chown -h 4242:4242 {} + 2>/dev/null || true
}

# The host's mirror of the archive with this label, Debian or Debian-Security, if it has one.
find_debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" | sed -n 1p
}

# Runs mmdebstrap with these arguments, on the host's Debian mirror or else on mmdebstrap's own.
bootstrap_debian_13() {
    local mirror
    mirror=$(find_debian_mirror Debian)
    quietly mmdebstrap --variant=apt --dpkgopt=force-unsafe-io --aptopt='Acquire::Retries "3"' \
        --skip=check/qemu "$@" ${mirror:+"$mirror"}
}

# make_debian_base ARCHITECTURE FILE: a stand-in for Debian's base image, as `docker save` writes it.
make_debian_base() (
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    chmod 755 "$folder"
    cd "$folder" || exit
    bootstrap_debian_13 --architectures="$1" --variant=minbase trixie layer.tar
    printf '{"os": "linux", "architecture": "%s", "config": {}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
        "$1" "$(sha256sum <layer.tar | cut -d ' ' -f 1)" >config.json
    echo '[{"Config": "config.json", "RepoTags": ["debian:13"], "Layers": ["layer.tar"]}]' >manifest.json
    tar -cf "$2.new" -- *
    mv "$2.new" "$2"
)

# An apt-get that keeps its sources and lists in the current folder, and knows nothing as installed.
own_apt() {
    apt-get -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=/dev/null \
        -o "Dir::State::lists=$PWD/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$PWD" "$@"
}

# add_apt_source "MIRROR SUITE": its list of packages stays as the mirror signed it, in xz.
add_apt_source() {
    mkdir -p lists/partial
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $1 main" >>sources.list
    quietly own_apt update -o Acquire::GzipIndexes=true \
        -o Acquire::IndexTargets::deb::Packages::KeepCompressedAs=xz
}

# unpack_from_debian_13 FOLDER PACKAGE...: unpacks packages from the host's Debian mirror, if it
# has one, and installs none.
unpack_from_debian_13() {
    local folder=$root/$1 mirror
    shift
    [ ! -e "$folder" ] || return 0
    mirror=$(find_debian_mirror Debian)
    [ -n "$mirror" ] || return 0
    say "fetching Debian 13's $1"
    rm -rf "$folder.new"
    mkdir -p "$folder.new/apt"
    (
        cd "$folder.new/apt" || exit
        add_apt_source "$mirror trixie"
        quietly own_apt download "$@"
        for package in ./*.deb; do
            dpkg-deb -x "$package" ..
        done
    )
    rm -r "$folder.new/apt"
    mv "$folder.new" "$folder"
}
