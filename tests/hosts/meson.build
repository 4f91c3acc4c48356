# Programs that embed the library in awkward ways. tests/system/api/test_embedding.py runs them.
glib = dependency('glib-2.0')
executable('loaded', 'loaded.c', include_directories: public_includes)
executable('main-loop', 'main-loop.c', dependencies: [libsandbox_dep, glib])
executable('threads', 'threads.c', 'glib-for-tsan.c', dependencies: [libsandbox_dep, glib],
           export_dynamic: true)
