# shellcheck shell=bash
# The steps of tools/test-host for an emulated machine. Two roots are kept in $work: the builder,
# whose programs are native, and the machine's own.
# shellcheck disable=SC2154 # tools/test-host sets root, work and architecture

checkout=/srv/libsandbox

# The emulator is Debian 13's too, since QEMU 7.2 can crash a guest that has several CPUs.
make_builder_amd64() {
    make_root "$work/builder" amd64 build-essential ca-certificates e2fsprogs qemu-system-x86
}

make_builder_arm64() {
    make_root "$work/builder" amd64,arm64 build-essential ca-certificates e2fsprogs \
        qemu-system-arm qemu-user-binfmt crossbuild-essential-arm64 \
        bubblewrap squashfs-tools-ng npm
    interpret_arm64 "$work/builder"
}

# Leaves the packages in /opt of the builder, and the tests' own programs in /opt/source/obj-*.
build_packages() {
    say "building the packages for Debian 13 on $architecture"
    rm -rf "$work/builder/opt"
    copy_source "$work/builder/opt/source"
    # shellcheck disable=SC2016 # the inner shell expands it
    quietly in_root "$work/builder" --chdir /opt/source sh -ec '
        apt-get -qq update
        apt-get -qq build-dep --no-install-recommends --host-architecture "$0" \
            --build-profiles "$([ "$0" = amd64 ] || echo cross)" ./
        DEB_BUILD_OPTIONS="noautodbgsym nocheck parallel=$(nproc)" \
            dpkg-buildpackage --build=binary --no-sign --host-arch "$0"
        meson configure obj-* -Dtests=true -Dwerror=false
        ninja -C obj-* tests/doubles/odd-host tests/doubles/path-racer \
            $(ls tests/unit/test-*.c | sed "s/\.c$//")' "$architecture"
}

# The checkout's build folder holds links to what is installed, so the tests use that.
lay_out_checkout() {
    local target=$work/root$checkout library
    library=$(cd "$work/root" && echo usr/lib/*/libsandbox)
    copy_source "$target"
    rm -rf "$target/build"
    mkdir -p "$target"/build/{cli,lib}
    ln -s /usr/bin/sbx "$target/build/cli"
    ln -s "/$library.so.0" "$target/build/lib"
    (cd "$work/root" && for helper in "$library"/sbx-*; do ln -s "/$helper" "$target/build/lib"; done)
    (cd "$work"/builder/opt/source/obj-* && find tests -type f -executable -exec cp --parents -t "$target/build" {} +)
    ln -s ../../lib/sbx-git "$target/build/tests/unit"
    ln -s build "$target/build-sanitized"
}

# Only our packages' own dependencies bring QEMU and the rest.
make_machine() {
    # shellcheck disable=SC2046 # one word for each package
    make_root "$work/root" "$architecture" "linux-image-cloud-$architecture" $(list_packages machine)
    say "installing the packages in the machine"
    # shellcheck disable=SC2016 # the inner shell expands it
    quietly in_root "$work/root" --ro-bind "$work/builder/opt" /mnt sh -ec '
        apt-get -qq update
        apt-get -qq install --reinstall --no-install-recommends /mnt/*.deb
        apt-get clean
        systemd-sysusers
        id tester || useradd --create-home --uid 4242 --user-group --groups kvm tester'
    echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$work/root/etc/sudoers.d/tester"
    echo localhost >"$work/root/etc/hostname"
    echo '127.0.0.1 localhost' >"$work/root/etc/hosts"
    cp "$root/tests/machines/tests.service" "$work/root/etc/systemd/system"
    lay_out_checkout
}

# stock_store_ARCHITECTURE LIST: the machine has no network, so its images are made beforehand.
stock_store_amd64() {
    local step stores=(test-store) steps=(images)
    [ "$1" = short ] || { stores+=(agent-store) && steps+=(agents); }
    install_packages build
    build build
    for step in "${steps[@]}"; do
        flock "$root/build/.$step.lock" "$root/tools/provide" "$step"
    done
    # The lock is the one that keeps the tests from adding an image meanwhile.
    flock --shared "$root/build" tar -C "$root/build" --exclude={hosts,homes,locks,'.*'} -c "${stores[@]}" |
        tar -xC "$work/root$checkout/build"
}

# Our arm64 build makes them, in the builder. That has no mmdebstrap, so it needs the base image.
# The kernel gives a jail no /proc while bubblewrap covers parts of ours.
stock_store_arm64() {
    local state=$work/builder/var/lib/stores
    say "making the images for arm64"
    mkdir -p "$state"
    [ -e "$state/base.tar" ] || make_debian_base arm64 "$state/base.tar"
    # shellcheck disable=SC2016 # the inner shell expands it
    quietly in_root "$work/builder" --setenv SBX_IMAGE_MIRROR "$(find_debian_mirror Debian | grep . || echo auto)" \
        --chdir /var/lib/stores unshare --mount-proc bash -ec '
        export PATH=$(echo /opt/source/obj-*/cli):$PATH SBX_HOME=home SBX_STORE=agent-store
        sbx template load base.tar --tag debian:13
        for image in default default-docker; do
            [[ $(sbx template ls) == *libsandbox/$image:* ]] || sbx template pull $image
        done
        # It installs the agent, and then fails to try QEMU, which cannot run from here.
        sbx prepare "$0" || [[ $(sbx agents) == *"${0#*@}"* ]]' "$tested_claude"
    cp -al "$state/agent-store" "$work/root$checkout/build/test-store"
    cp -al "$state/agent-store" "$work/root$checkout/build/agent-store"
    rm -rf "$work/root$checkout"/build/*-store/{homes,locks}
}

# Its arguments are pytest's. QEMU emulates AMD's virtualization and Arm's, so KVM works inside.
boot_machine() {
    local emulator=(qemu-system-x86_64 -machine q35 -cpu "max,-la57") console=ttyS0
    if [ "$architecture" = arm64 ]; then
        emulator=(qemu-system-aarch64 -machine "virt,virtualization=on,gic-version=3" -cpu neoverse-n1)
        console=ttyAMA0
    fi
    printf '%s\n' "$@" >"$work/root$checkout/build/arguments"
    chown -hR 4242:4242 "$work/root$checkout"
    say "booting the machine"
    rm -f "$work/builder/var/tmp/disk"
    # shellcheck disable=SC2016 # the inner shell expands it
    in_root "$work/builder" --ro-bind "$work/root" /mnt --unshare-net sh -ec '
        mke2fs -q -t ext4 -d /mnt /var/tmp/disk 40G >/dev/null
        exec timeout 3h "$@" -accel tcg,thread=multi -smp 2 -m 6G -nodefaults -display none \
            -serial stdio -no-reboot -device virtio-rng-pci \
            -drive file=/var/tmp/disk,format=raw,if=virtio,cache=unsafe \
            -kernel /mnt/boot/vmlinuz-* -initrd /mnt/boot/initrd.img-* \
            -append "root=/dev/vda rw console=$0 quiet loglevel=2 panic=-1 mitigations=off systemd.unit=tests.service"' \
        "$console" "${emulator[@]}" </dev/null | stdbuf -o0 tr -d '\r' | tee "$work/console.log"
    rm -f "$work/builder/var/tmp/disk"
    grep -qx 'the tests have passed' "$work/console.log"
}
