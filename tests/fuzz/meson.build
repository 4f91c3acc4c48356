# tools/fuzz links these with libFuzzer. Any other sanitized build gets a main() that replays seeds.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
is_sanitized = get_option('b_sanitize').contains('address')
support = static_library('fuzz', 'fuzz.c', has_libfuzzer ? [] : 'replay.c', dependencies: all_layers,
                         build_by_default: is_sanitized)
targets = []
foreach name : ['control', 'copy-out', 'descriptor', 'dns', 'file-server', 'git', 'hello',
                'http1', 'journal', 'json', 'layer', 'proxy', 'rules', 'redact', 'settings', 'socks',
                'ssh-agent']
  targets += executable(
    'fuzz-' + name, 'fuzz-' + name + '.c', name == 'file-server' ? file_server_sources : [],
    link_whole: support, dependencies: all_layers,
    link_args: has_libfuzzer ? '-fsanitize=fuzzer' : [], build_by_default: is_sanitized,
  )
endforeach
alias_target('fuzzers', targets)

# A program looks for its helpers in its own folder.
custom_target(output: 'sbx-git', input: programs['git'], build_by_default: true,
              command: ['ln', '-sfr', '@INPUT@', '@OUTPUT@'])
