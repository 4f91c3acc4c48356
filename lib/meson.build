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
  'ipc/channel.c', 'ipc/duplex.c', 'base/error.c', 'base/fd.c', 'base/file.c', 'ipc/link.c',
  'ipc/message.c', 'ipc/mux.c', 'ipc/relay.c', 'ipc/socket.c',
  'base/text.c', 'ipc/tree-extract.c', 'ipc/tree-stream.c', 'ipc/tree-walk.c', 'base/wait.c',
  'base/watch.c',
)

internal = static_library(
  'internal', protocol_sources, resources,
  'base/arch.c', 'ipc/child.c', 'config/data.c', 'config/document-edit.c', 'config/document.c',
  'base/endpoint.c', 'net/fetch.c', 'config/json-tree.c', 'config/json.c', 'base/lazy.c', 'base/log.c',
  'base/match.c', 'config/upstream-proxy.c', 'base/paths.c', 'net/port.c', 'base/report.c', 'base/scratch.c',
  'config/settings.c', 'base/units.c', 'base/version.c',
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
  'state/mcp-registry.c',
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
  'audit/archive.c', 'audit/chain.c', 'audit/read.c', 'audit/audit.c',
  'net/authority.c', 'net/dial.c', 'net/route.c',
  'client/action.c', 'provision/agent-package.c', 'state/agent.c', 'api/network/audit.c',
  'api/store/builder.c', 'provision/built-in.c', 'provision/checkout.c', 'client/client.c',
  'state/command.c', 'provision/compose.c', 'provision/consent.c', 'client/control.c',
  'api/exec/copy.c', 'api/sandbox/create.c', 'api/sandbox/diagnose.c', 'client/edit.c',
  'state/env-file.c', 'state/environment.c', 'client/event.c', 'api/sandbox/explain.c',
  'state/folder.c', 'api/sandbox/fork.c', 'client/handle.c', 'provision/host-offer.c',
  'api/store/images.c', 'api/exec/import-config.c', 'state/installed.c', 'state/job-file.c',
  'client/job-log.c', 'api/exec/jobs.c', 'api/store/kits.c', 'api/sandbox/lifecycle.c',
  'api/sandbox/listing.c', 'provision/loader.c', 'api/network/mcp.c', 'api/sandbox/measure.c', 'state/name.c',
  'api/network/check.c', 'api/network/edit.c', 'api/network/list.c', 'api/sandbox/pool.c',
  'api/network/ports.c', 'client/process.c', 'api/network/proxy.c', 'api/sandbox/prune.c',
  'api/network/approvals.c', 'api/sandbox/recompose.c', 'state/record.c', 'client/relay.c',
  'api/sandbox/remove.c', 'state/rescued.c', 'api/network/secrets.c', 'api/store/skills.c',
  'api/sandbox/snapshots.c', 'state/spec-check.c', 'state/spec-network.c', 'state/spec-ssh.c',
  'state/spec.c', 'api/exec/ssh-setup.c', 'api/store/storage.c', 'client/streams.c',
  'api/network/subscription.c', 'api/sandbox/summaries.c', 'api/store/template.c', 'api/verify/check.c',
  'api/sandbox/unsaved.c', 'state/variables.c', 'api/verify/files.c', 'api/verify/network.c',
  'api/verify/verify.c', 'provision/volumes.c', 'client/watch.c',
  'secret/grants.c', 'secret/helper.c', 'secret/secret.c', 'secret/service.c', 'secret/store.c',
  'secret/variables.c',
  'vm/accel.c', 'vm/bootstrap.c', 'vm/disk.c', 'vm/domain.c', 'vm/host-apt.c', 'vm/kernel.c',
  'vm/machine.c', 'vm/share.c', 'vm/stack.c',
  'workspace/git-config.c', 'workspace/git-hooks.c', 'workspace/git-index.c',
  'workspace/git-user.c', 'workspace/status.c', 'workspace/hidden.c', 'workspace/mounts.c',
  'workspace/protect.c', 'workspace/rebuild.c', 'workspace/repository.c', 'workspace/scan.c',
  'workspace/update.c', 'workspace/walk.c', 'workspace/watcher.c', 'workspace/worktree.c',
  implicit_include_directories: false, dependencies: libraries, pic: true,
)
internal_dep = declare_dependency(link_with: internal, dependencies: libraries)

# What handles secrets' values runs only in our own programs.
tokens = files('programs/common/wiping-heap.c', 'secret/jwt.c', 'secret/tokens.c')

# The proxy itself runs only in the supervisor.
nghttp2 = dependency('libnghttp2')
gate = static_library(
  'gate',
  'proxy/credentials/credential.c', 'proxy/credentials/injection.c', 'proxy/dns/dns.c', 'proxy/entry.c', 'proxy/http/exchange.c',
  'proxy/http/filter.c', 'proxy/http/http1-client.c', 'proxy/http/http1-parse.c', 'proxy/http/http1-server.c',
  'proxy/http/http1-write.c', 'proxy/http/http2-client.c', 'proxy/http/http2-server.c', 'proxy/http/http2.c',
  'proxy/credentials/request-secrets.c', 'proxy/http/message.c', 'proxy/dns/names.c', 'proxy/upstream-proxy.c', 'proxy/peer.c',
  'proxy/io/poller.c', 'proxy/proxy.c', 'proxy/io/pump.c', 'proxy/approvals.c', 'proxy/record.c',
  'proxy/dry-run.c', 'proxy/http/request.c', 'proxy/dns/resolver.c', 'proxy/credentials/redact.c', 'proxy/http/session.c',
  'proxy/credentials/sign-in.c', 'proxy/credentials/sign.c', 'proxy/sniff.c', 'proxy/socks.c', 'proxy/io/splice.c',
  'proxy/ssh/relay.c', 'proxy/io/tls.c', 'proxy/tunnel.c', 'proxy/uplink.c', 'proxy/credentials/cache.c',
  'proxy/io/connection.c',
  'proxy/credentials/aws-chunks.c', 'proxy/credentials/escapes.c', 'proxy/credentials/frames.c', 'proxy/credentials/mask.c', 'proxy/credentials/sigv4.c',
  'proxy/ssh/host-key.c', 'proxy/ssh/agent-filter.c', 'proxy/credentials/substitute.c',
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
launch_check = files('programs/supervisor/launch-check.c')
executable(
  'sbx-supervisor',
  'programs/supervisor/clients.c', 'programs/supervisor/commands.c', 'programs/supervisor/files.c', 'programs/supervisor/guest.c',
  'programs/supervisor/jail.c', 'programs/supervisor/heartbeat.c', 'programs/supervisor/main.c', 'programs/supervisor/masks.c',
  launch_check,
  'programs/supervisor/confine.c', 'programs/supervisor/hooks.c', 'programs/supervisor/mounts.c', 'programs/supervisor/ports.c',
  'programs/supervisor/branch.c', 'programs/supervisor/disks.c', 'programs/supervisor/spare.c', 'programs/supervisor/mcp.c',
  'programs/supervisor/helper.c', 'programs/supervisor/jobs.c', 'programs/supervisor/screen.c', 'programs/supervisor/viewers.c',
  'programs/supervisor/network.c', 'programs/supervisor/share.c', 'programs/supervisor/ssh-agent.c', 'programs/supervisor/vm.c',
  dependencies: gate_dep, kwargs: helper,
)

executable(
  'sbx-keeper',
  'programs/secret-helper/keyring.c', 'programs/secret-helper/main.c', 'programs/secret-helper/oauth.c', 'programs/secret-helper/post.c', 'programs/secret-helper/source.c',
  'programs/secret-helper/search.c', 'programs/secret-helper/value.c', 'programs/secret-helper/vault.c', tokens,
  dependencies: [internal_dep, dependency('libsecret-1')], kwargs: helper,
)
executable(
  'sbx-bridge', 'programs/bridge/main.c', 'programs/bridge/ssh-channel.c', 'programs/bridge/ssh.c',
  dependencies: [internal_dep, dependency('libssh')], kwargs: helper,
)
executable(
  'sbx-mcp',
  'programs/mcp/endpoint.c', 'programs/mcp/gateway.c', 'programs/mcp/http.c', 'programs/mcp/stdio.c', 'programs/mcp/upstream.c',
  'programs/mcp/main.c',
  dependencies: gate_dep, kwargs: helper,
)
executable(
  'sbx-vmm', 'programs/vmm/layers.c', 'programs/vmm/main.c',
  dependencies: [internal_dep, dependency('libvirt'), dependency('libvirt-qemu')], kwargs: helper,
)
executable(
  'sbx-gateway', 'programs/netns/main.c', 'programs/netns/netns.c', 'programs/common/nsenter.c',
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
  'programs/init/boot.c', 'programs/init/broker.c', 'programs/init/commands.c', 'programs/init/main.c', 'programs/init/probe.c', 'programs/init/setup.c',
  'programs/init/actions.c', 'programs/init/docker.c', 'programs/init/ports.c', 'programs/init/spawn.c', 'programs/init/transfer.c',
  'programs/init/disks.c', 'programs/init/identity.c', 'programs/init/job-control.c', 'programs/init/memory.c', 'programs/init/user.c',
  kwargs: static,
)
executable(
  'sbx-furnish', 'programs/mount/main.c', 'programs/mount/mount.c', 'programs/mount/rebuilt.c', 'jail/view.c',
  'programs/common/nsenter.c',
  kwargs: static,
)
executable(
  'sbx-screen', 'programs/screen/drawing.c', 'programs/screen/main.c', 'programs/screen/modes.c', protocol_sources,
  dependencies: [headers, dependency('glib-2.0'), dependency('libseccomp'), dependency('vterm')],
  kwargs: unsanitized,
)
shared_module('sbx-share-shim', 'programs/share-shim/share-shim.c', name_prefix: '', kwargs: unsanitized)
