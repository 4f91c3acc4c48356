layer = {
  'uses': ['base', 'config'],
  'sources': files(
    'aliases.c', 'chains.c', 'journal.c', 'objects.c', 'rebuildable.c', 'recorder.c', 'root.c',
    'run.c', 'selection.c', 'store.c', 'undo-plan.c', 'undo.c', 'version.c',
  ),
}
