name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kvm:
    name: Ubuntu 24.04 with KVM, ${{ matrix.architecture }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - architecture: x86-64
            runner: ubuntu-24.04
          # A hosted arm64 runner may have no /dev/kvm. The variable names a runner that has one.
          - architecture: arm64
            runner: ${{ vars.ARM64_KVM_RUNNER || 'ubuntu-24.04-arm' }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install micromamba, which brings Ray
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      # A new group would need a new login.
      - name: Let the runner's user open /dev/kvm
        run: |
          if [ ! -e /dev/kvm ]; then
            echo "::error::This runner has no /dev/kvm."
            exit 1
          fi
          echo 'KERNEL=="kvm", MODE="0666"' | sudo tee /etc/udev/rules.d/99-kvm.rules
          sudo udevadm control --reload-rules
          sudo udevadm trigger --settle --name-match=kvm

      - name: Set up as a user would, and require KVM
        env:
          SBX_VM_ACCEL: kvm
        run: |
          tools/start run --rm shell -- uname -a
          tools/start diagnose

      - name: Run the tests
        run: tools/test --full --durations=25
