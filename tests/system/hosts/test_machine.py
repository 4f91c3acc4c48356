"""A whole host, with KVM, systemd and AppArmor. tools/test-host makes it, and runs these in it."""

import pytest

def test_a_user_with_default_settings_gets_kvm(home):
    import time
    for a in (["diagnose"], ["create", "--name", "b", "--cpus", "2", "shell", "."], ["exec", "b", "sh", "-c", "nproc; sudo dmesg | grep -i kvm; touch x"], ["ls"], ["inspect", "b"]):
        t = time.time(); r = home.attempt(*a, patience=600); print(r.stdout, r.stderr, time.time() - t)
    print(open("/proc/meminfo").read())
    assert 0
