/* Every message between libsandbox's programs, and every key in one. A message is a dictionary with
 * a type (ipc/message.h). Beside each type stand its keys, or what it means.
 *
 * A reader ignores the keys that it does not know, so a protocol can grow without a new version. A
 * supervisor outlives an upgrade of the library, so the texts below never change. */
#pragma once

#define SBX_PROTOCOL_VERSION 1

/* ---- Any side may answer with these. ---- */
#define SBX_MSG_DONE "done"     /* A request has succeeded. */
#define SBX_MSG_ERROR "error"   /* code, text */
#define SBX_MSG_NOTICE "notice" /* text, for the user */
#define SBX_MSG_PING "ping"
#define SBX_MSG_PONG "pong" /* From init, it has the time. */

/* ---- From the library to the supervisor. Each has version and sandbox, and may have trace. ----
 */
/* ssh-agent. The answer is the state, and "ready" follows "booting". */
#define SBX_MSG_START "start"
#define SBX_MSG_STATE "state" /* The answer is "booting", "ready" or "stopping". */
/* cut-power, only-if-idle. It is understood across all versions. */
#define SBX_MSG_STOP "stop"
/* The record, the settings or the secrets have changed. */
#define SBX_MSG_RELOAD "reload"
/* The shared paths in the record have changed. */
#define SBX_MSG_RESHARE "reshare"
/* The three streams come with it. state/command.c has its keys. Init gets it with an id. */
#define SBX_MSG_EXEC "exec"
#define SBX_MSG_SIGNAL "signal" /* number */
#define SBX_MSG_RESIZE "resize" /* rows, columns */
/* job, rows, columns, and the three streams. To sbx-vmm, it has disks. */
#define SBX_MSG_ATTACH "attach"
#define SBX_MSG_SIGNAL_JOB "signal-job" /* job, number */
#define SBX_MSG_DIAL "dial"             /* port, and the socket to join to it */
/* token, masked, and the listening socket of a proxy */
#define SBX_MSG_LISTEN "listen"
#define SBX_MSG_VARIABLES "variables" /* The answer has env, for a proxy's clients. */
/* The answer has json, with the approvals that are pending. */
#define SBX_MSG_APPROVALS "questions"
/* id, approved. From sbx-screen, it has the text that answers a terminal query. */
#define SBX_MSG_ANSWER "answer"
/* The proxy dials nobody for `verify` while this connection lasts. */
#define SBX_MSG_DRY_RUN "rehearse"
/* Switch to the new top layers of the disks. To sbx-vmm, it has disks. */
#define SBX_MSG_SWITCH "switch"
/* name, shape, env: a spare becomes that sandbox's supervisor. */
#define SBX_MSG_CLAIM "claim"

/* ---- From the supervisor to the library. ---- */
#define SBX_MSG_LISTENING "listening" /* It holds the run lock. */
#define SBX_MSG_BOOTING "booting"
/* Init says the same once it has set the guest up. */
#define SBX_MSG_READY "ready"
#define SBX_MSG_STOPPING "stopping"
#define SBX_MSG_STOPPED "stopped"
/* The answer for a job has job. Init sends this message with id, and sbx-launcher with pid. */
#define SBX_MSG_STARTED "started"
#define SBX_MSG_SUSPENDED "suspended"
#define SBX_MSG_EXIT "exit"       /* status, signal, flags */
#define SBX_MSG_DENIED "denied"   /* destination, text */
#define SBX_MSG_ASKED "asked"     /* id, destination, text */
#define SBX_MSG_REFUSED "refused" /* path, text. From sbx-keeper, it also has name. */
#define SBX_MSG_HELD "held"       /* path, text */
#define SBX_MSG_CHANGED "changed" /* run, files, held, text */
#define SBX_MSG_TRACE "trace"     /* text */

/* ---- From the supervisor to init. ---- */
/* The answer to "hello". The supervisor's vm.c and jail.c set its keys. */
#define SBX_MSG_CONFIGURE "configure"
#define SBX_MSG_SHIFT_CLOCK "shift-clock" /* offset */
#define SBX_MSG_FREEZE "freeze"
#define SBX_MSG_THAW "thaw"
#define SBX_MSG_HANG_UP "hang-up" /* id */
#define SBX_MSG_POWER_OFF "power-off"
#define SBX_MSG_RELAY "relay" /* slot, port. Either side may open a relay. */

/* ---- From init to the supervisor. ---- */
#define SBX_MSG_HELLO "hello"   /* version */
#define SBX_MSG_FROZEN "frozen" /* problem */
#define SBX_MSG_FLUSHED "flushed"

/* ---- From the supervisor to sbx-fs, which also gets "configure" and "refresh". ---- */
/* The first has path (the view's root), paths (the guest folders), uid, gid, host-uid and host-gid.
 * The second has the paths that were mounted on. The file rules come with all three, and the socket
 * to sbx-keeper with the first. */
/* path. Like the first, it also has files (shared alone) and roots (a path and a key for each). */
#define SBX_MSG_CHANGE_VIEW "change-view"

/* ---- Between the supervisor and sbx-keeper, which also gets "configure" and "refresh". ---- */
/* The supervisor's keeper.c sets the keys of the first. The file rules come with both. */
#define SBX_MSG_BEGIN_RUN "begin-run" /* id, name, probe */
/* id. The answer has the same type, and id, run, files, held, paths and flags. */
#define SBX_MSG_END_RUN "end-run"
#define SBX_MSG_SOCKET_REFUSED "socket-refused" /* path */

/* ---- From sbx-vmm to the supervisor. ---- */
#define SBX_MSG_PAUSED "paused"
#define SBX_MSG_DISK_FULL "disk-full"
#define SBX_MSG_RESUMED "resumed"
#define SBX_MSG_SWITCHED "switched" /* problem */
#define SBX_MSG_ENDED "ended"

/* ---- Between the supervisor and sbx-launcher, sbx-mcp and sbx-screen. ---- */
/* The socket of one "start", which has argv, env and fds, comes with it. */
#define SBX_MSG_CALL "call"
#define SBX_MSG_CONNECTION "connection" /* A client's socket comes with it. */
#define SBX_MSG_REFRESH "refresh"
#define SBX_MSG_DRAW "draw"       /* number */
#define SBX_MSG_DRAWING "drawing" /* number, text */

/* ---- To sbx-secret-helper. Each has store and name, and a value comes on standard input. ---- */
/* secret, flags, keeps-stand-in. The answer may have notice. */
#define SBX_MSG_STORE "store"
/* rejected, client-id. The answer has value and lifetime, and may have aws-secret, aws-token or
 * answer. */
#define SBX_MSG_READ "read"
/* own-store, is-own, is-auxiliary, endpoint, client-id, client-secret, as-form. The answer is as
 * for "read". */
#define SBX_MSG_SIGN_IN "sign-in"
/* The answer has answer, with what a sandbox may know of a sign-in. */
#define SBX_MSG_DESCRIBE "describe"
/* tar. The answer has the paths in it that hold the value. */
#define SBX_MSG_SEARCH "search"
#define SBX_MSG_REMOVE "remove"
#define SBX_MSG_FORGET "forget" /* Takes the store's items out of the keyring. */

/* ---- The keys. ---- */
#define SBX_KEY_ACTION "action"
#define SBX_KEY_AGENT "agent"
#define SBX_KEY_ANSWER "answer"
#define SBX_KEY_APPROVED "approved"
#define SBX_KEY_ARGV "argv"
#define SBX_KEY_AS_FORM "as-form"
#define SBX_KEY_AWS_SECRET "aws-secret"
#define SBX_KEY_AWS_TOKEN "aws-token"
#define SBX_KEY_BACKGROUND "background"
#define SBX_KEY_CA "ca"
#define SBX_KEY_CACHES "caches"
#define SBX_KEY_CLIENT_ID "client-id"
#define SBX_KEY_CLIENT_SECRET "client-secret"
#define SBX_KEY_CODE "code"
#define SBX_KEY_COLUMNS "columns"
#define SBX_KEY_CUT_POWER "cut-power"
#define SBX_KEY_DESTINATION "destination"
#define SBX_KEY_DISKS "disks"
#define SBX_KEY_DOCKER_PATH "docker-path"
#define SBX_KEY_ENDPOINT "endpoint"
#define SBX_KEY_ENV "env"
#define SBX_KEY_FDS "fds"
#define SBX_KEY_FILES "files"
#define SBX_KEY_FLAGS "flags"
#define SBX_KEY_GID "gid"
#define SBX_KEY_HAS_BROKER "has-broker"
#define SBX_KEY_HAS_STALE_NOTES "has-stale-notes"
#define SBX_KEY_HAS_TOP "has-top"
#define SBX_KEY_HELD "held"
#define SBX_KEY_HOME "home"
#define SBX_KEY_HOOK "hook"
#define SBX_KEY_HOSTNAME "hostname"
#define SBX_KEY_HOST_GID "host-gid"
#define SBX_KEY_HOST_PORTS "host-ports"
#define SBX_KEY_HOST_UID "host-uid"
#define SBX_KEY_ID "id"
#define SBX_KEY_IS_AUXILIARY "is-auxiliary"
#define SBX_KEY_IS_OWN "is-own"
#define SBX_KEY_JOB "job"
#define SBX_KEY_JSON "json"
#define SBX_KEY_KEEPS_STAND_IN "keeps-stand-in"
#define SBX_KEY_LIFETIME "lifetime"
#define SBX_KEY_MASKED "masked"
#define SBX_KEY_MAX_AGE "max-age"
#define SBX_KEY_MAX_SIZE "max-size"
#define SBX_KEY_MAY_SUSPEND "may-suspend"
#define SBX_KEY_MERGE_OUTPUT "merge-output"
#define SBX_KEY_MOUNTS "mounts"
#define SBX_KEY_NAME "name"
#define SBX_KEY_NOTICE "notice"
#define SBX_KEY_NUMBER "number"
#define SBX_KEY_OFFSET "offset"
#define SBX_KEY_ONLY_IF_IDLE "only-if-idle"
#define SBX_KEY_OPEN_FILES "open-files"
#define SBX_KEY_OWN_STORE "own-store"
#define SBX_KEY_PATH "path"
#define SBX_KEY_PATHS "paths"
#define SBX_KEY_PID "pid"
#define SBX_KEY_PIPES "pipes"
#define SBX_KEY_PORT "port"
#define SBX_KEY_PROBE "probe"
#define SBX_KEY_PROBLEM "problem"
#define SBX_KEY_REJECTED "rejected"
#define SBX_KEY_ROOTS "roots"
#define SBX_KEY_ROWS "rows"
#define SBX_KEY_RUN "run"
#define SBX_KEY_SANDBOX "sandbox"
#define SBX_KEY_SECRET "secret"
#define SBX_KEY_SHAPE "shape"
#define SBX_KEY_SIGNAL "signal"
#define SBX_KEY_SLOT "slot"
#define SBX_KEY_SOCKETS "sockets"
#define SBX_KEY_SSH_AGENT "ssh-agent"
#define SBX_KEY_STATUS "status"
#define SBX_KEY_STORE "store"
#define SBX_KEY_TAR "tar"
#define SBX_KEY_TERMINAL "terminal"
#define SBX_KEY_TEXT "text"
#define SBX_KEY_TIME "time"
#define SBX_KEY_TOKEN "token"
#define SBX_KEY_TRACE "trace"
#define SBX_KEY_TYPE "type"
#define SBX_KEY_UID "uid"
#define SBX_KEY_UMASK "umask"
#define SBX_KEY_UNPRIVILEGED "unprivileged"
#define SBX_KEY_USER "user"
#define SBX_KEY_VALUE "value"
#define SBX_KEY_VERSION "version"
#define SBX_KEY_WORKDIR "workdir"
#define SBX_KEY_WORKSPACE "workspace"
