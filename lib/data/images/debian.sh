#!/bin/sh
# Builds a Debian root and fetches its kernel. Runs under fakeroot as root of a
# user namespace with one uid, so it needs no privilege and no subuid range.
#
#   debian.sh build                     called by the library
#   debian.sh prepare|customize ROOT    called back by mmdebstrap
#
# In:  SUITE, ARCH, PACKAGES and KERNEL_PACKAGE; in the folder OUT, runc, trust-ca, apt.conf and
#      sources.list (empty for mmdebstrap's default mirror).
# Out: root.tar, modules.tar, kernel/vmlinuz and kernel/modules/RELEASE, in OUT.
#
# The working folder must be a tmpfs. fakeroot remembers files by inode number
# and misses some removals, so a file system that reuses numbers gives a new
# file the type and mode of an old one.
set -eu

build() {
    set --
    [ ! -s "$OUT/sources.list" ] || set -- -
    # shellcheck disable=SC2016 # mmdebstrap's shell expands the hooks
    mmdebstrap --mode=root --variant=apt --format=directory --architectures="$ARCH" \
        --include="$PACKAGES" --aptopt="$OUT/apt.conf" --skip=chroot/mount \
        --dpkgopt=force-unsafe-io \
        --extract-hook="sh $0 prepare"' "$1"' --customize-hook="sh $0 customize"' "$1"' \
        "$SUITE" root "$@" <"$OUT/sources.list"
    echo "I: packing the image"
    rm -f root/etc/apt/apt.conf.d/99mmdebstrap root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
    # These describe the host that built the image.
    : >root/etc/resolv.conf
    : >root/etc/hostname
    find root/etc/apt -name '*.list' -exec sed -i 's|://[^/ ]*@|://|' {} +
    rm -rf root/dev/* "root$(fakeroot_library)"
    tar -C root --numeric-owner --sort=name -cf "$OUT/root.tar" .
    tar -C "$OUT"/kernel/modules/* --owner=0 --group=0 --sort=name -cf "$OUT/modules.tar" .
}

fakeroot_library() {
    echo "/usr/lib/${LD_PRELOAD%%:*}"
}

prepare() {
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
