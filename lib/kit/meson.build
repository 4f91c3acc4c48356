layer = {
  'uses': ['base', 'config', 'ipc', 'oci', 'plan', 'policy', 'state'],
  'libraries': [libyaml],
  'sources': files(
    'args.c', 'assemble.c', 'capabilities/agent-context.c',
    'capabilities/agent-interactive-sessions.c', 'capabilities/agent-sessions.c',
    'capabilities/agent-skill.c', 'capabilities/agent-skills.c', 'capabilities/all.c',
    'capabilities/credential-file.c', 'capabilities/credential.c', 'capabilities/dockerd.c',
    'capabilities/git-identity.c', 'capabilities/host-mount.c', 'capabilities/host-port.c',
    'capabilities/lifecycle.c', 'capabilities/long-running.c', 'capabilities/network-policy.c',
    'capabilities/port.c', 'capabilities/privileged.c', 'capabilities/resources.c',
    'capabilities/sbx.c', 'capabilities/ssh-agent.c', 'capabilities/volume.c', 'decode.c',
    'expand.c', 'kit.c', 'legacy.c', 'order.c', 'packages.c', 'publish.c', 'recipe.c',
    'relations.c', 'request.c', 'resolve.c', 'schema.c', 'select.c', 'set.c', 'source.c',
    'surface.c', 'validate.c', 'yaml.c',
  ),
}
