/* A loan gives a file's owner permissions that the file lacks, for a moment. Each is noted in a
 * ledger while it lasts, so that a kill does not change the file's mode for good. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct {
    int fd;
    mode_t mode; /* the one to go back to */
    char *note;  /* its file in the ledger, or NULL */
    int lock;    /* on that file */
} SbxLoan;

/* Notes this thread's loans in the folder from now on, and ends those that a kill has left there.
 */
void sbx_loans_use_ledger(const char *folder);

/* Returns FALSE if the file has those permissions, or cannot be given them. Both keep errno. */
gboolean sbx_loan_begin(SbxLoan *loan, int fd, mode_t bits);
void sbx_loan_end(SbxLoan *loan);
