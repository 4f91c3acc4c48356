foreach name : ['confine', 'dns', 'domain', 'files', 'policy', 'protocol', 'proxy', 'rules', 'substitute',
                'text', 'tree', 'view']
  test(name, executable('test-' + name, 'test-' + name + '.c',
                        name == 'confine' ? '../../lib/programs/supervisor/launch-check.c' : [], dependencies: all_layers),
       env: {'G_TEST_SRCDIR': meson.current_source_dir()})
endforeach

# A program looks for its helpers in its own folder.
custom_target(output: 'sbx-git', input: programs['git'], build_by_default: true,
              command: ['ln', '-sfr', '@INPUT@', '@OUTPUT@'])
