foreach name : ['run', 'wrap', 'proxy', 'policy', 'review']
  executable(name, name + '.c', dependencies: libsandbox_dep)
endforeach

libuv = dependency('libuv', required: false)
if libuv.found()
  executable('editor', 'editor.c', dependencies: [libsandbox_dep, libuv])
endif
