sbx = executable(
  'sbx',
  'attach.c', 'audit.c', 'commands.c', 'completion-scripts.c', 'completion.c', 'detach.c',
  'exchange.c', 'exec.c', 'host.c', 'human.c', 'jobs.c', 'keys.c', 'kit-options.c', 'kit.c',
  'lifecycle.c', 'list.c', 'main.c', 'manual.c', 'mcp.c', 'mount.c', 'options.c', 'output.c',
  'policy-approval.c', 'policy-check.c', 'policy-list.c', 'policy.c', 'pool.c', 'prompt.c',
  'proxy.c', 'rules.c', 'run.c', 'secret.c', 'settings.c', 'signals.c', 'skills.c', 'snapshot.c',
  'storage.c', 'suggest.c', 'terminal.c', 'tui-actions.c', 'tui-model.c', 'tui-view.c', 'tui.c',
  'verbs.c', 'verify.c', 'wrap.c',
  dependencies: [libsandbox_dep, json_glib, dependency('ncursesw')],
  install: true,
  install_rpath: is_system_prefix ? '' : '$ORIGIN/../' + get_option('libdir'),
)

data = get_option('datadir')
foreach file, how : {
  'sbx.1': [['__manual'], get_option('mandir') / 'man1'],
  'sbx.fish': [['completion', 'fish'], data / 'fish/vendor_completions.d'],
  '_sbx': [['completion', 'zsh'],
           data / 'zsh' / (is_system_prefix ? 'vendor-completions' : 'site-functions')],
  'sbx.bash': [['completion', 'bash'], data / 'bash-completion/completions'],
}
  custom_target(output: file, command: [sbx, how[0]], capture: true, install: true,
                install_dir: how[1])
endforeach
