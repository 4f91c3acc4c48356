project(
  'libsandbox', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  '-fstack-protector-strong', '-fstack-clash-protection',
  meson.get_compiler('c').get_supported_arguments('-fcf-protection'),
  '-Wformat=2', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
  '-Wno-missing-field-initializers', '-Wno-unused-parameter',
  language: 'c',
)
# Later ones make macros of the string functions, which shadow each other when calls are nested.
if dependency('glib-2.0').version().version_compare('< 2.76')
  add_project_arguments('-Wshadow', language: 'c')
endif
# It needs the optimiser, and hides from the sanitizers what they would explain better.
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

json_glib = dependency('json-glib-1.0')
# Anywhere else, the loader does not find the library by itself.
is_system_prefix = get_option('prefix') == '/usr'
python = find_program('/usr/bin/python3', 'python3')
public_includes = include_directories('include')

install_subdir('include/sandbox', install_dir: get_option('includedir'))
subdir('lib')
subdir('cli')
subdir('bindings/python')
subdir('docs')
if get_option('examples')
  subdir('examples')
endif
if get_option('tests')
  subdir('tests/unit')
  subdir('tests/hosts')
  subdir('tests/fuzz')
  subdir('tests/doubles')
endif
