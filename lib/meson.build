helper_dir = get_option('libdir') / 'libsandbox'
configure_file(output: 'config.h', configuration: {
  'SBX_VERSION': '"@0@"'.format(meson.project_version()),
  'SBX_HELPERS_FROM_LIBDIR': '"libsandbox"',
})
foreach name : ['libsandbox-bwrap', 'sbx-apparmor']
  import('fs').copyfile('data/apparmor' / name, install: true, install_dir: helper_dir)
endforeach
resources = import('gnome').compile_resources(
  'resources', 'data/resources.xml',
  source_dir: 'data', c_name: 'sbx_data',
)

# "sandbox/spec.h" is private and <sandbox/spec.h> is public, so lib/ serves quoted includes only.
headers = declare_dependency(
  include_directories: public_includes,
  compile_args: ['-iquote' + meson.current_source_dir(), '-iquote' + meson.current_build_dir()],
)
libraries = [
  headers, dependency('glib-2.0', version: '>= 2.74'), dependency('gio-2.0'), json_glib,
  dependency('libseccomp'),
  dependency('yaml-0.1'),
  # These are loaded on first use: see core/lazy.h.
  dependency('libarchive').partial_dependency(compile_args: true),
  dependency('libcurl').partial_dependency(compile_args: true),
  dependency('gnutls').partial_dependency(compile_args: true),
]

# What the static programs share with the rest. It needs GLib alone.
protocol_sources = files(
  'core/channel.c', 'core/duplex.c', 'core/error.c', 'core/fd.c', 'core/file.c', 'core/link.c',
  'core/message.c', 'core/mux.c', 'core/relay.c', 'core/socket.c',
  'core/text.c', 'core/tree-extract.c', 'core/tree-stream.c', 'core/tree-walk.c', 'core/wait.c',
  'core/watch.c',
)

internal = static_library(
  'internal', protocol_sources, resources,
  'core/arch.c', 'core/child.c', 'core/data.c', 'core/document-edit.c', 'core/document.c',
  'core/endpoint.c', 'core/fetch.c', 'core/json-tree.c', 'core/json.c', 'core/lazy.c', 'core/log.c',
  'core/match.c', 'core/parent.c', 'core/paths.c', 'core/port.c', 'core/report.c', 'core/scratch.c',
  'core/settings.c', 'core/units.c', 'core/version.c',
  'jail/bwrap.c', 'jail/enter.c', 'jail/seccomp.c', 'jail/view.c',
  'kit/args.c', 'kit/assemble.c', 'kit/capabilities/agent-context.c',
  'kit/capabilities/agent-interactive-sessions.c', 'kit/capabilities/agent-sessions.c',
  'kit/capabilities/agent-skill.c', 'kit/capabilities/agent-skills.c', 'kit/capabilities/all.c',
  'kit/capabilities/credential-file.c', 'kit/capabilities/credential.c',
  'kit/capabilities/dockerd.c', 'kit/capabilities/git-identity.c', 'kit/capabilities/host-mount.c',
  'kit/capabilities/host-port.c', 'kit/capabilities/lifecycle.c', 'kit/capabilities/long-running.c',
  'kit/capabilities/network-policy.c', 'kit/capabilities/port.c', 'kit/capabilities/privileged.c',
  'kit/capabilities/resources.c', 'kit/capabilities/sbx.c', 'kit/capabilities/ssh-agent.c',
  'kit/capabilities/volume.c', 'kit/expand.c', 'kit/kit.c', 'kit/legacy.c', 'kit/order.c',
  'kit/packages.c', 'kit/publish.c', 'kit/recipe.c', 'kit/relations.c', 'kit/request.c',
  'kit/resolve.c', 'kit/schema.c', 'kit/select.c', 'kit/set.c', 'kit/source.c', 'kit/surface.c',
  'kit/validate.c', 'kit/yaml.c',
  'mcp/registry.c',
  'oci/compress.c', 'oci/digest.c', 'oci/draft.c', 'oci/export.c', 'oci/image.c', 'oci/intake.c',
  'oci/layer.c', 'oci/load.c', 'oci/login.c', 'oci/pull.c', 'oci/push.c', 'oci/reference.c',
  'oci/registry.c', 'oci/root.c', 'oci/rootfs-write.c', 'oci/rootfs.c', 'oci/store.c',
  'oci/tar-write.c', 'oci/tar.c',
  'policy/access-rules.c', 'policy/address.c', 'policy/advice.c', 'policy/approval.c',
  'policy/check.c', 'policy/command-rule.c', 'policy/discover.c', 'policy/environment.c',
  'policy/glob.c', 'policy/import.c', 'policy/keys.c', 'policy/launchers.c', 'policy/mask.c',
  'policy/merge.c', 'policy/network-rule.c', 'policy/network.c', 'policy/pattern.c',
  'policy/permissions.c', 'policy/policy.c', 'policy/removal.c', 'policy/rule.c', 'policy/scopes.c',
  'policy/shell.c', 'policy/url-path.c',
  'proxy/audit-archive.c', 'proxy/audit-chain.c', 'proxy/audit-read.c', 'proxy/audit.c',
  'proxy/authority.c', 'proxy/dial.c', 'proxy/way.c',
  'sandbox/action.c', 'sandbox/agent-package.c', 'sandbox/agent.c', 'sandbox/audit.c',
  'sandbox/builder.c', 'sandbox/built-in.c', 'sandbox/checkout.c', 'sandbox/client.c',
  'sandbox/command.c', 'sandbox/compose.c', 'sandbox/consent.c', 'sandbox/control.c',
  'sandbox/copy.c', 'sandbox/create.c', 'sandbox/diagnose.c', 'sandbox/edit.c',
  'sandbox/env-file.c', 'sandbox/environment.c', 'sandbox/event.c', 'sandbox/explain.c',
  'sandbox/folder.c', 'sandbox/fork.c', 'sandbox/handle.c', 'sandbox/host-offer.c',
  'sandbox/images.c', 'sandbox/import-config.c', 'sandbox/installed.c', 'sandbox/job-file.c',
  'sandbox/job-log.c', 'sandbox/jobs.c', 'sandbox/kits.c', 'sandbox/lifecycle.c',
  'sandbox/listing.c', 'sandbox/loader.c', 'sandbox/mcp.c', 'sandbox/measure.c', 'sandbox/name.c',
  'sandbox/network-check.c', 'sandbox/network-edit.c', 'sandbox/network-list.c', 'sandbox/pool.c',
  'sandbox/ports.c', 'sandbox/process.c', 'sandbox/proxy.c', 'sandbox/prune.c',
  'sandbox/questions.c', 'sandbox/recompose.c', 'sandbox/record.c', 'sandbox/relay.c',
  'sandbox/remove.c', 'sandbox/rescued.c', 'sandbox/secrets.c', 'sandbox/skills.c',
  'sandbox/snapshots.c', 'sandbox/spec-check.c', 'sandbox/spec-network.c', 'sandbox/spec-ssh.c',
  'sandbox/spec.c', 'sandbox/ssh-setup.c', 'sandbox/storage.c', 'sandbox/streams.c',
  'sandbox/subscription.c', 'sandbox/summaries.c', 'sandbox/template.c', 'sandbox/trial.c',
  'sandbox/unsaved.c', 'sandbox/variables.c', 'sandbox/verify-files.c', 'sandbox/verify-network.c',
  'sandbox/verify.c', 'sandbox/volumes.c', 'sandbox/watch.c',
  'secret/grants.c', 'secret/keeper.c', 'secret/secret.c', 'secret/service.c', 'secret/shelf.c',
  'secret/variables.c',
  'vm/accel.c', 'vm/bootstrap.c', 'vm/disk.c', 'vm/domain.c', 'vm/host-apt.c', 'vm/kernel.c',
  'vm/machine.c', 'vm/share.c', 'vm/stack.c',
  'workspace/git-config.c', 'workspace/git-hooks.c', 'workspace/git-index.c',
  'workspace/git-user.c', 'workspace/grade.c', 'workspace/hidden.c', 'workspace/mounts.c',
  'workspace/protect.c', 'workspace/rebuild.c', 'workspace/repository.c', 'workspace/survey.c',
  'workspace/update.c', 'workspace/walk.c', 'workspace/watcher.c', 'workspace/worktree.c',
  implicit_include_directories: false, dependencies: libraries, pic: true,
)
internal_dep = declare_dependency(link_with: internal, dependencies: libraries)

# What handles secrets' values runs only in our own programs.
tokens = files('secret/heap.c', 'secret/jwt.c', 'secret/tokens.c')

# The proxy itself runs only in the supervisor.
nghttp2 = dependency('libnghttp2')
gate = static_library(
  'gate',
  'proxy/credential.c', 'proxy/deal.c', 'proxy/dns.c', 'proxy/entry.c', 'proxy/exchange.c',
  'proxy/filter.c', 'proxy/http1-client.c', 'proxy/http1-parse.c', 'proxy/http1-server.c',
  'proxy/http1-write.c', 'proxy/http2-client.c', 'proxy/http2-server.c', 'proxy/http2.c',
  'proxy/inject.c', 'proxy/message.c', 'proxy/names.c', 'proxy/parent.c', 'proxy/peer.c',
  'proxy/poller.c', 'proxy/proxy.c', 'proxy/pump.c', 'proxy/questions.c', 'proxy/record.c',
  'proxy/rehearsal.c', 'proxy/request.c', 'proxy/resolver.c', 'proxy/scrub.c', 'proxy/session.c',
  'proxy/sign-in.c', 'proxy/sign.c', 'proxy/sniff.c', 'proxy/socks.c', 'proxy/splice.c',
  'proxy/ssh-relay.c', 'proxy/tls.c', 'proxy/tunnel.c', 'proxy/uplink.c', 'proxy/wallet.c',
  'proxy/wire.c',
  'secret/aws-chunks.c', 'secret/escapes.c', 'secret/frames.c', 'secret/mask.c', 'secret/sigv4.c',
  'secret/ssh-key.c', 'secret/ssh.c', 'secret/swap.c',
  tokens,
  implicit_include_directories: false, dependencies: [libraries, nghttp2],
)
gate_dep = declare_dependency(link_with: gate, dependencies: [internal_dep, nghttp2])

# GLib's types cannot be unloaded, so neither can the library.
libsandbox = shared_library(
  'sandbox',
  link_whole: internal, dependencies: libraries,
  link_args: ['-Wl,-z,nodelete',
              '-Wl,--version-script=' + meson.current_source_dir() / 'libsandbox.map'],
  link_depends: 'libsandbox.map',
  version: meson.project_version(), soversion: 0, install: true,
)
libsandbox_dep = declare_dependency(link_with: libsandbox, include_directories: public_includes)
import('pkgconfig').generate(
  name: 'libsandbox', filebase: 'libsandbox',
  description: 'Run commands and coding agents in a sandbox',
  libraries: ['-L${libdir}', '-lsandbox'] + (is_system_prefix ? [] : ['-Wl,-rpath,${libdir}']),
)

helper = {'install': true, 'install_dir': helper_dir, 'implicit_include_directories': false}
launch_check = files('supervisor/launch-check.c')
executable(
  'sbx-supervisor',
  'supervisor/clients.c', 'supervisor/commands.c', 'supervisor/files.c', 'supervisor/guest.c',
  'supervisor/jail.c', 'supervisor/heartbeat.c', 'supervisor/main.c', 'supervisor/masks.c',
  launch_check,
  'supervisor/confine.c', 'supervisor/hooks.c', 'supervisor/mounts.c', 'supervisor/ports.c',
  'supervisor/branch.c', 'supervisor/disks.c', 'supervisor/spare.c', 'supervisor/mcp.c',
  'supervisor/helper.c', 'supervisor/jobs.c', 'supervisor/screen.c', 'supervisor/viewers.c',
  'supervisor/network.c', 'supervisor/share.c', 'supervisor/ssh-agent.c', 'supervisor/vm.c',
  dependencies: gate_dep, kwargs: helper,
)

executable(
  'sbx-keeper',
  'keeper/keyring.c', 'keeper/main.c', 'keeper/oauth.c', 'keeper/post.c', 'keeper/source.c',
  'keeper/search.c', 'keeper/value.c', 'keeper/vault.c', tokens,
  dependencies: [internal_dep, dependency('libsecret-1')], kwargs: helper,
)
executable(
  'sbx-bridge', 'bridge/main.c', 'bridge/ssh-channel.c', 'bridge/ssh.c',
  dependencies: [internal_dep, dependency('libssh')], kwargs: helper,
)
executable(
  'sbx-mcp',
  'mcp/endpoint.c', 'mcp/gateway.c', 'mcp/http.c', 'mcp/stdio.c', 'mcp/upstream.c',
  'sandbox/mcp-main.c',
  dependencies: gate_dep, kwargs: helper,
)
executable(
  'sbx-vmm', 'vm/vmm-layers.c', 'vm/vmm-main.c',
  dependencies: [internal_dep, dependency('libvirt'), dependency('libvirt-qemu')], kwargs: helper,
)
executable(
  'sbx-gateway', 'jail/gateway-main.c', 'jail/gateway.c', 'jail/visitor.c',
  dependencies: [internal_dep, dependency('libnl-route-3.0'), dependency('libnftables')],
  kwargs: helper,
)

# These are static, or run where a sanitizer's runtime cannot.
unsanitized = helper + {'override_options': ['b_sanitize=none']}
static_libraries = [headers, dependency('glib-2.0', static: true)]
static = unsanitized + {
  'dependencies': static_libraries,
  'pie': false,
  'c_args': '-fPIE',
  'link_args': ['-static-pie', '-s', '-Wl,--gc-sections'],
  'link_with': static_library(
    'protocol', protocol_sources,
    dependencies: static_libraries, kwargs: unsanitized + {'install': false},
  ),
}
executable(
  'sbx-init',
  'init/boot.c', 'init/broker.c', 'init/commands.c', 'init/main.c', 'init/probe.c', 'init/setup.c',
  'init/actions.c', 'init/docker.c', 'init/ports.c', 'init/spawn.c', 'init/transfer.c',
  'init/disks.c', 'init/identity.c', 'init/job-control.c', 'init/memory.c', 'init/user.c',
  kwargs: static,
)
executable(
  'sbx-furnish', 'jail/furnish-main.c', 'jail/furnish.c', 'jail/furnish-rebuilt.c', 'jail/view.c',
  'jail/visitor.c',
  kwargs: static,
)
executable(
  'sbx-screen', 'screen/drawing.c', 'screen/main.c', 'screen/modes.c', protocol_sources,
  dependencies: [headers, dependency('glib-2.0'), dependency('libseccomp'), dependency('vterm')],
  kwargs: unsanitized,
)
shared_module('sbx-share-shim', 'vm/share-shim.c', name_prefix: '', kwargs: unsanitized)
