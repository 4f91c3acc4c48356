custom_target(
  output: 'libsandbox.3',
  command: [python, files('api-manual.py'), meson.project_source_root() / 'include/sandbox',
            meson.project_version()],
  # Any change to a header relinks the library.
  depends: libsandbox, capture: true, install: true, install_dir: get_option('mandir') / 'man3',
)
manual_dir = get_option('datadir') / 'doc/libsandbox'
install_data('../README.md', '../CHANGELOG.md', '../CONTRIBUTING.md', install_dir: manual_dir)
install_subdir('.', install_dir: manual_dir / 'docs', strip_directory: true,
               exclude_files: ['meson.build', 'api-manual.py'])
install_subdir('../examples', install_dir: manual_dir, exclude_files: 'meson.build')
