layer = {
  'uses': [],
  'libraries': [glib, gio],
  'sources': files(
    'arch.c', 'beneath.c', 'endpoint.c', 'error.c', 'fd.c', 'file.c', 'git-index.c', 'host.c',
    'landlock.c', 'lazy.c', 'loan.c', 'log.c', 'match.c', 'paths.c', 'report.c', 'scratch.c',
    'text.c', 'trace.c', 'units.c', 'version.c', 'wait.c', 'watch.c',
  ),
}
