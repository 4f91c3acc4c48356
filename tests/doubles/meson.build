# tests/system/robustness/test_bad_guest.py puts it in the place of sbx-init.
executable('bad-init', 'bad-init.c', kwargs: static + {'install': false})
shared_module('nfs-locks', 'nfs-locks.c', name_prefix: '', override_options: ['b_sanitize=none'])
shared_module('wsl1', 'wsl1.c', name_prefix: '', override_options: ['b_sanitize=none'])
executable('path-racer', 'path-racer.c', dependencies: dependency('threads'),
           override_options: ['b_sanitize=none'])
executable('odd-host', 'odd-host.c', dependencies: libseccomp,
           override_options: ['b_sanitize=none'])
