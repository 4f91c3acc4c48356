# This is shared by programs, and is no part of the library.
common = {'nsenter': files('nsenter.c'), 'wiping-heap': files('wiping-heap.c')}
