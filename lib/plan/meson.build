layer = {
  'uses': ['base', 'config'],
  'sources': files('plan.c', 'schema.c'),
}
