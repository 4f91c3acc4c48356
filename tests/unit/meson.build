# Some tests are of a program's own file, which is in no layer.
borrowed = {
  'confine': ['../../lib/programs/fs/confine.c', '../../lib/programs/supervisor/launch-check.c'],
  'human': '../../cli/output/human.c',
}
foreach name : [
  'branch-sync', 'confine', 'decision', 'dns', 'domain', 'files', 'human', 'plan', 'policy',
  'protocol', 'proxy', 'rules', 'substitute', 'text', 'tree', 'view',
]
  program = executable('test-' + name, 'test-' + name + '.c', borrowed.get(name, []),
                       dependencies: all_layers, include_directories: '../../cli')
  test(name, program, env: {'G_TEST_SRCDIR': meson.current_source_dir()})
endforeach

# A program looks for its helpers in its own folder.
custom_target(output: 'sbx-git', input: programs['git'], build_by_default: true,
              command: ['ln', '-sfr', '@INPUT@', '@OUTPUT@'])
