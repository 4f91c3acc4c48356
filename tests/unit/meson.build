foreach name : ['confine', 'dns', 'domain', 'files', 'policy', 'protocol', 'proxy', 'rules', 'swap',
                'text', 'tree', 'view']
  test(name, executable('test-' + name, 'test-' + name + '.c',
                        name == 'confine' ? launch_check : [], dependencies: gate_dep),
       env: {'G_TEST_SRCDIR': meson.current_source_dir()})
endforeach
