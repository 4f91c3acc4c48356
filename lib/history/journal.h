/* A run's journal is a file of records that is only ever appended to. A record that a kill has cut
 * short ends it. */
#pragma once

#include "base/reader.h"
#include "history/version.h"

/* These are stored, and so are fixed. */
typedef enum {
    SBX_RECORD_BEFORE = 1, /* It begins a step: the path's version before the run changes it. */
    SBX_RECORD_AFTER,      /* The run has finished with the path for now, and left this version. */
    SBX_RECORD_AGAIN,      /* The run changes the path once more. */
    SBX_RECORD_UNKEPT,     /* Nothing in this folder can be taken back. */
    SBX_RECORD_UNDONE,     /* Its object is another run's id, and its inode the number of a step. */
    SBX_RECORD_END,        /* An undo or a redo has finished. */
} SbxRecordKind;

typedef enum {
    SBX_RECORD_IS_PRIVATE = 1,
    SBX_RECORD_HAS_BYTES = 2,
    SBX_RECORD_IS_SAME = 4, /* The step has come to nothing. */
} SbxRecordFlags;

typedef struct {
    SbxRecordKind kind;
    SbxRecordFlags flags;
    guint root;   /* its number in the run's list */
    guint object; /* the name of the file in the run's folder that has the content, or 0 */
    gint64 time;  /* Unix microseconds */
    const char *path;
    SbxStamp stamp;
    GBytes *bytes;
    GBytes *attributes;
} SbxJournalRecord;

/* Adds the record at `*end`, and moves that on. It sets errno on failure, and then adds nothing. */
gboolean sbx_journal_append(int fd, guint64 *end, const SbxJournalRecord *record);

/* Reads the record at `*offset`, and moves that on. Its path is borrowed from `journal`, and its
 * bytes become the version's. */
gboolean sbx_journal_parse(GBytes *journal, gsize *offset, const char *run_folder,
                           SbxJournalRecord *record, SbxVersion *version);
/* Reads the version in one record of an open journal. */
gboolean sbx_journal_read_version(int fd, guint64 offset, const char *run_folder,
                                  SbxVersion *version);
