#!/bin/bash
# Runs in the machine, as its user.
set -euo pipefail
# The console must have shown all before the power goes.
trap 'sleep 2' EXIT

echo "$(. /etc/os-release && echo "$PRETTY_NAME"), Linux $(uname -rm), as $(id)"
dpkg-query -W libsandbox-vm libvirt0 qemu-system-common apparmor systemd
mapfile -t arguments <build/arguments
# pytest starts with privileges, for the tests' set-up, and then becomes this user again.
sudo SBX_TEST_HOST=machine PYTHONDONTWRITEBYTECODE=1 python3 -m pytest -n0 -vv --full --color=no \
    "${arguments[@]}" 2>&1 | cat
echo 'the tests have passed'
