layer = {
  'uses': ['base', 'config'],
  'sources': files(
    'access-rules.c', 'address.c', 'advice.c', 'approval.c', 'check.c', 'command-rule.c',
    'copies.c', 'discover.c', 'environment.c', 'files.c', 'glob.c', 'import.c', 'keys.c',
    'launchers.c', 'marks.c', 'mask.c', 'merge.c', 'network-rule.c', 'network.c', 'pattern.c',
    'permissions.c', 'policy.c', 'removal.c', 'rule.c', 'scopes.c', 'shell.c', 'url-path.c',
  ),
}
