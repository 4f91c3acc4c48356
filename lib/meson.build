helper_dir = get_option('libdir') / 'libsandbox'
package_rows = []
foreach line : import('fs').read('data/packages.txt').split('\n')
  if line != '' and not line.startswith('#')
    package_rows += ' '.join(line.split())
  endif
endforeach
configure_file(output: 'config.h', configuration: {
  'SBX_VERSION': '"@0@"'.format(meson.project_version()),
  'SBX_PACKAGE_NAMES': '"@0@"'.format('|'.join(package_rows)),
  'SBX_HELPERS_FROM_LIBDIR': '"libsandbox"',
})
foreach name : ['libsandbox-bwrap', 'sbx-apparmor']
  import('fs').copyfile('data/apparmor' / name, install: true, install_dir: helper_dir)
endforeach
resources = import('gnome').compile_resources(
  'resources', 'data/resources.xml',
  source_dir: 'data', c_name: 'sbx_data',
)

headers = declare_dependency(
  include_directories: public_includes,
  compile_args: ['-iquote' + meson.current_source_dir(), '-iquote' + meson.current_build_dir()],
)
glib = dependency('glib-2.0', version: '>= 2.74')
gio = dependency('gio-2.0')
libseccomp = dependency('libseccomp')
libyaml = dependency('yaml-0.1')
nghttp2 = dependency('libnghttp2')
# These three are loaded on first use: see base/lazy.h.
libarchive = dependency('libarchive').partial_dependency(compile_args: true)
curl = dependency('libcurl').partial_dependency(compile_args: true)
gnutls = dependency('gnutls').partial_dependency(compile_args: true)

# Each layer's meson.build names the layers that it may use, and a layer comes after those.
layers = {}
layer_sources = {}
externals = {}
whole_library = []
foreach name : [
  'base', 'ipc', 'config', 'net', 'audit', 'policy', 'oci', 'jail', 'plan', 'secret', 'vm',
  'workspace', 'history', 'held', 'state', 'kit', 'client', 'provision', 'api', 'proxy',
]
  subdir(name)
  used = []
  libraries = [headers] + layer.get('libraries', [])
  foreach other : layer['uses']
    used += layers[other]
    foreach library : externals[other]
      if library not in libraries
        libraries += library
      endif
    endforeach
  endforeach
  archive = static_library(
    name, layer['sources'], layer.get('generated', []),
    dependencies: libraries, implicit_include_directories: false, pic: true,
  )
  # Nothing loads this. It fails to link if the layer calls one that is not below it.
  shared_library(
    name + '-check', link_whole: archive, dependencies: used + libraries,
    link_args: '-Wl,--no-undefined', build_by_default: get_option('b_sanitize') == 'none',
  )
  layers += {name: declare_dependency(link_with: archive, dependencies: used + libraries)}
  layer_sources += {name: layer['sources']}
  externals += {name: libraries}
  # The proxy sees the values of secrets, so it runs only in the supervisor.
  if name != 'proxy'
    whole_library += archive
  endif
endforeach

# GLib's types cannot be unloaded, so neither can the library.
libsandbox = shared_library(
  'sandbox',
  link_whole: whole_library, dependencies: externals['api'],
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

subdir('programs/common')
helper = {'install': true, 'install_dir': helper_dir, 'implicit_include_directories': false}
unsanitized = helper + {'override_options': ['b_sanitize=none']}

# A sanitizer's runtime cannot run in a static program or under a strict seccomp filter. Those
# programs get a plain build of the lowest layers.
plain_layers = static_library(
  'plain', layer_sources['base'], layer_sources['ipc'], 'jail/view.c', 'policy/copies.c',
  'policy/files.c', 'policy/glob.c', 'policy/marks.c',
  dependencies: [headers, gio.partial_dependency(compile_args: true, includes: true)],
  kwargs: unsanitized + {'install': false},
)
static = unsanitized + {
  'dependencies': [headers, dependency('glib-2.0', static: true)],
  'pie': false,
  'c_args': '-fPIE',
  'link_args': ['-static-pie', '-s', '-Wl,--gc-sections'],
  'link_with': plain_layers,
}

programs = {}
foreach name : [
  'bridge', 'fs', 'git', 'init', 'keeper', 'mcp', 'mount', 'netns', 'screen', 'secret-helper',
  'supervisor', 'vmm',
]
  subdir('programs' / name)
  libraries = program.get('libraries', [])
  if program.get('is_static', false)
    options = static
  elif program.get('is_unsanitized', false)
    options = unsanitized + {'dependencies': [headers, glib] + libraries, 'link_with': plain_layers}
  else
    foreach other : program['uses']
      libraries += layers[other]
    endforeach
    options = helper + {'dependencies': libraries}
  endif
  programs += {
    name: executable('sbx-' + name, program['sources'], program.get('borrows', []), kwargs: options),
  }
endforeach

# Unit tests and fuzzers may reach into any layer.
all_layers = declare_dependency(dependencies: [layers['api'], layers['proxy']])
