foreach name : ['confine', 'dns', 'domain', 'files', 'policy', 'protocol', 'proxy', 'rules', 'substitute',
                'text', 'tree', 'view']
  test(name, executable('test-' + name, 'test-' + name + '.c',
                        name == 'confine' ? '../../lib/programs/supervisor/launch-check.c' : [], dependencies: all_layers),
       env: {'G_TEST_SRCDIR': meson.current_source_dir()})
endforeach
