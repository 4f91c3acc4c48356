/* What the supervisor and sbx-keeper say to each other besides messages. */
#pragma once

/* The keeper's socket to the file server or to init. */
#define SBX_KEEPER_PEER_FD 3

/* The flags of the keeper's "configure". */
typedef enum {
    SBX_KEEPER_HAS_HISTORY = 1 << 0,
    /* These say which of a process sandbox's calls go to the broker. */
    SBX_KEEPER_BROKERS_SOCKETS = 1 << 1,
    SBX_KEEPER_BROKERS_CHANGES = 1 << 2,
    SBX_KEEPER_BROKERS_READS = 1 << 3,
} SbxKeeperFlags;

/* The flags of the answer to "end-run". */
#define SBX_RUN_CHANGED_GIT 1
