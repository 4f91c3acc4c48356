#!/bin/sh
# Builds a Debian root and fetches its kernel. Runs under fakeroot as root of a
# user namespace with one uid, so it needs no privilege and no subuid range.
#
#   debian.sh on_host|in_base           called by the library
#   debian.sh build                     called by those, under fakeroot
#   debian.sh prepare|customize ROOT    called back by mmdebstrap
#
# In:  SUITE, ARCH, PACKAGES, KERNEL_PACKAGE and KEYRING; MIRROR (empty for Debian's own) and
#      SECURITY_MIRROR (empty if unknown); in the folder OUT, runc, trust-ca, apt.conf, and contents,
#      which is that of an earlier build or empty.
# Out: contents, in OUT. Unless that is as it was, also root.tar, modules.tar, kernel/vmlinuz and
#      kernel/modules/RELEASE.
#
# The working folder must be a tmpfs. fakeroot remembers files by inode number
# and misses some removals, so a file system that reuses numbers gives a new
# file the type and mode of an old one.
set -eu

# has_suite MIRROR SUITE
has_suite() {
    /usr/lib/apt/apt-helper -c "$OUT/apt.conf" download-file "${1%/}/dists/$2/InRelease" \
        "/tmp/$2.probe" >/dev/null 2>&1
}

# An empty list has mmdebstrap take Debian's own mirrors, with the security suite.
list_sources() {
    [ -n "$MIRROR" ] || return 0
    echo "deb $MIRROR $SUITE main"
    ! has_suite "$MIRROR" "$SUITE-updates" || echo "deb $MIRROR $SUITE-updates main"
    security="deb ${SECURITY_MIRROR:-${MIRROR%/}-security} $SUITE-security main"
    # A mirror that had the updates before is only down, and the build must not drop them.
    if [ -n "$SECURITY_MIRROR" ] || echo "$security" | without_passwords | grep -qxFf - "$OUT/contents" ||
        has_suite "${MIRROR%/}-security" "$SUITE-security"; then
        echo "$security"
    else
        touch /tmp/lacks-security
    fi
}

without_passwords() {
    sed 's|://[^/ ]*@|://|' "$@"
}

build_and_report() {
    fakeroot sh "$0" build
    [ ! -e /tmp/lacks-security ] ||
        echo "notice: the image lacks Debian's security updates, since none were found beside its" \
            "mirror; to name their mirror, run: sbx settings set image.security_mirror URL" >&2
}

on_host() {
    list_sources >"$OUT/sources.list"
    build_and_report
}

# Debian's base image has apt, and gets the other tools from the same mirror as the image will.
in_base() {
    list_sources >"$OUT/sources.list"
    if [ -s "$OUT/sources.list" ]; then
        rm -f /etc/apt/sources.list.d/*
        cp "$OUT/sources.list" /etc/apt/sources.list
    fi
    echo "I: installing the tools for the build"
    apt-get -qq -c "$OUT/apt.conf" update --error-on=any
    DEBIAN_FRONTEND=noninteractive apt-get -qq -c "$OUT/apt.conf" -o Dpkg::Use-Pty=0 \
        -o Dpkg::Options::=--force-unsafe-io install --no-install-recommends mmdebstrap fakeroot mount
    build_and_report
}

# Ubuntu's apt does not trust Debian's keys, and a company's own mirror may have a key that only the
# host's apt trusts.
gather_keys() {
    mkdir keys
    for key in /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/* "$KEYRING"; do
        [ ! -r "$key" ] || cp -Lf "$key" keys
    done
}

build() {
    gather_keys
    [ ! -s "$OUT/sources.list" ] || set -- -
    # shellcheck disable=SC2016 # mmdebstrap's shell expands the hooks
    mmdebstrap --mode=root --variant=apt --format=directory --architectures="$ARCH" \
        --include="$PACKAGES" --aptopt="$OUT/apt.conf" --keyring=/tmp/keys --skip=chroot/mount \
        --dpkgopt=force-unsafe-io \
        --extract-hook="sh $0 prepare"' "$1"' --customize-hook="sh $0 customize"' "$1"' \
        "$SUITE" root "$@" <"$OUT/sources.list" || {
        [ -e /tmp/is-current ]
        return
    }
    echo "I: packing the image"
    rm -f root/etc/apt/apt.conf.d/99mmdebstrap root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
    # These describe the host that built the image.
    : >root/etc/resolv.conf
    : >root/etc/hostname
    find root/etc/apt -name '*.list' | while read -r list; do without_passwords -i "$list"; done
    rm -rf root/dev/* "root$(fakeroot_library)"
    tar -C root --numeric-owner --sort=name -cf "$OUT/root.tar" .
    tar -C "$OUT"/kernel/modules/* --owner=0 --group=0 --sort=name -cf "$OUT/modules.tar" .
}

fakeroot_library() {
    echo "/usr/lib/${LD_PRELOAD%%:*}"
}

# The sources, and the files that they now have for these packages, whose names hold their versions.
list_contents() {
    without_passwords "$OUT/sources.list"
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get download --print-uris "$@" | cut -d ' ' -f 2 | sort
}

prepare() {
    # shellcheck disable=SC2046 # one word for each package
    if [ -s "$OUT/contents" ] &&
        list_contents $(sed -n '/ /!s/_.*//p' "$OUT/contents") 2>/dev/null | cmp -s - "$OUT/contents"; then
        # Only a failure makes mmdebstrap stop here.
        touch /tmp/is-current
        return 1
    fi
    # Programs inside the new root must find fakeroot too, or owners are lost.
    cp -L "${LD_LIBRARY_PATH%%:*}/${LD_PRELOAD%%:*}" "$1$(fakeroot_library)"
    mount --rbind /dev "$1/dev"
    mount --rbind /proc "$1/proc"
}

fetch_kernel() {
    echo "I: fetching the kernel"
    mkdir "$OUT/kernel" "$1/tmp/kernel"
    package=$(apt-cache depends "$KERNEL_PACKAGE" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    (cd "$1/tmp/kernel" && apt-get download "$package" && dpkg-deb -x ./*.deb .)
    release=$(ls "$1/tmp/kernel/usr/lib/modules")
    chroot "$1" depmod -b /tmp/kernel/usr "$release"
    mv "$1/tmp/kernel/boot/vmlinuz-$release" "$OUT/kernel/vmlinuz"
    mv "$1/tmp/kernel/usr/lib/modules" "$OUT/kernel/modules"
    rm -rf "$1/tmp/kernel"
}

customize() {
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG fetch_kernel "$1"
    # shellcheck disable=SC2016,SC2046 # dpkg-query expands it, to one word for each package
    list_contents "$KERNEL_PACKAGE" $(chroot "$1" dpkg-query -W -f '${Package} ') >"$OUT/contents"
    # An empty list would pass for current for ever.
    grep -q "^${KERNEL_PACKAGE}_" "$OUT/contents"
    echo "I: adding the agent user"
    chroot "$1" useradd --uid 1000 --user-group --groups sudo --create-home --shell /bin/bash agent
    chroot "$1" install -d -o agent -g agent /home/agent/workspace
    printf '%s\n' 'agent ALL=(ALL:ALL) NOPASSWD: ALL' 'Defaults !use_pty, !fqdn' >"$1/etc/sudoers.d/agent"
    chmod 440 "$1/etc/sudoers.d/agent"
    # Shared files all belong to uid 1000, which root's git would refuse.
    printf '[safe]\n\tdirectory = *\n' >>"$1/etc/gitconfig"
    # A login shell keeps the PATH that every other command gets.
    # shellcheck disable=SC2016 # written to the file as it stands
    sed -i 's/^\( *\)PATH="\(.*\)"$/\1PATH="${PATH:-\2}"/' "$1/etc/profile"
    if [ -e "$1/usr/sbin/dockerd" ]; then
        install -m 755 "$OUT/runc" "$OUT/trust-ca" "$1/usr/local/sbin"
    fi
    umount --lazy "$1/dev" "$1/proc"
}

step=$1
shift
"$step" "$@"
