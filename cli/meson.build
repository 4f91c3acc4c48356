sbx = executable(
  'sbx',
  'commands.c', 'main.c',
  'args/completion.c', 'args/manual.c', 'args/options.c', 'args/suggest.c', 'args/verbs.c',
  'commands/audit.c', 'commands/completion-scripts.c', 'commands/exchange.c', 'commands/exec.c',
  'commands/history.c', 'commands/host.c', 'commands/jobs.c', 'commands/kit-options.c',
  'commands/kit.c', 'commands/lifecycle.c', 'commands/list.c', 'commands/mcp.c', 'commands/mount.c',
  'commands/policy-approval.c', 'commands/policy-check.c', 'commands/policy-list.c',
  'commands/policy.c', 'commands/pool.c', 'commands/proxy.c', 'commands/rules.c', 'commands/run.c',
  'commands/secret.c', 'commands/settings.c', 'commands/skills.c', 'commands/snapshot.c',
  'commands/storage.c', 'commands/verify.c', 'commands/wrap.c',
  'output/human.c', 'output/output.c',
  'terminal/attach.c', 'terminal/detach.c', 'terminal/keys.c', 'terminal/prompt.c',
  'terminal/signals.c', 'terminal/terminal.c',
  'tui/actions.c', 'tui/model.c', 'tui/review.c', 'tui/tui.c', 'tui/view.c',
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
