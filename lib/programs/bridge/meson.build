program = {
  'uses': ['api', 'base', 'client', 'ipc', 'state'],
  'libraries': [dependency('libssh')],
  'sources': files('main.c', 'ssh-channel.c', 'ssh.c'),
}
