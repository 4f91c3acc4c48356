# shellcheck shell=bash
# Debian 13 roots, in which programs run at native speed. The caller is root, and has read setup.sh.
# shellcheck disable=SC2154 # setup.sh sets root

# make_root FOLDER ARCHITECTURE PACKAGE...: keeps a folder that was made from the same packages.
make_root() {
    local folder=$1 architecture=$2 security
    shift 2
    [ "$(cat "$folder.packages" 2>/dev/null)" != "$*" ] || return 0
    say "making ${folder#"$root"/}"
    rm -rf --one-file-system "$folder" "$folder.packages"
    mkdir -p "$folder"
    bootstrap_debian_13 --mode=root --architectures="$architecture" --include="$*" \
        --skip=cleanup/apt/lists trixie "$folder"
    security=$(find_debian_mirror Debian-Security)
    [ -z "$security" ] || echo "deb $security trixie-security main" >>"$folder/etc/apt/sources.list"
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$folder/usr/sbin/policy-rc.d"
    echo "$*" >"$folder.packages"
}

# in_root FOLDER [OPTION OF BWRAP...] COMMAND...: it reaches servers as the host does. A chroot would
# not do, because the kernel lets nothing in one make a user namespace.
in_root() {
    local folder=$1 name passed=()
    shift
    cp -L /etc/resolv.conf /etc/hosts "$folder/etc"
    for name in $(compgen -e | grep -iE '^((https?|no)_proxy|npm_config_.*|SBX_TEST_ALL)$'); do
        passed+=(--setenv "$name" "${!name}")
    done
    env --chdir=/ bwrap --dev-bind "$folder" / --dev-bind /dev /dev --bind /sys /sys \
        --unshare-pid --proc /proc \
        --ro-bind /etc/ssl/certs/ca-certificates.crt /run/host-roots.crt --die-with-parent \
        --cap-add ALL --clearenv --setenv PATH /usr/local/bin:/usr/sbin:/usr/bin \
        --setenv HOME /root --setenv DEBIAN_FRONTEND noninteractive \
        --setenv NODE_EXTRA_CA_CERTS /run/host-roots.crt "${passed[@]}" "$@"
}

# Makes the project's files in FOLDER those of the checkout, and leaves what was built there.
copy_source() {
    mkdir -p "$1"
    find "$1" -mindepth 1 -maxdepth 1 ! -name 'build*' -exec rm -rf {} +
    (cd "$root" && list_sources . | tar --null --ignore-failed-read -cT -) |
        tar --no-same-owner -xC "$1"
}

# Runs a command with a user namespace of its own, in which every id is itself. Since Linux 6.7,
# such a namespace can name interpreters for foreign programs without changing the host's.
with_own_binfmt() {
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare --user --mount bash -c 'until [ "$(id -u)" = 0 ]; do sleep 0.01; done; exec "$@"' bash "$@" <&0 &
    local pid=$!
    while [ "$(readlink "/proc/$pid/ns/user")" = "$(readlink /proc/self/ns/user)" ]; do sleep 0.01; done
    cat /proc/self/gid_map >"/proc/$pid/gid_map"
    cat /proc/self/uid_map >"/proc/$pid/uid_map"
    wait "$pid"
}

# Has the static qemu-user of the root FOLDER run arm64 programs, in any root.
interpret_arm64() {
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    sed "s|:/usr/|:$1/usr/|" "$1/usr/lib/binfmt.d/qemu-aarch64.conf" >/proc/sys/fs/binfmt_misc/register
}
