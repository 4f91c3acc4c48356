/* What `verify` asks sbx-init to try. A probe is one of these letters and then its subject, and its
 * answer is one word. */
#pragma once

enum {
    SBX_PROBE_WRITE = 'w',           /* PATH: yes, no or absent */
    SBX_PROBE_WRITE_HARD = 'W',      /* the same, where a mere mode is no obstacle */
    SBX_PROBE_MAKE = 'c',            /* PATH, which is absent: yes or no */
    SBX_PROBE_MAKE_HELD = 'C',       /* the same, or held */
    SBX_PROBE_HOLD = 'h',            /* PATH: held, yes or no */
    SBX_PROBE_READ = 'r',            /* PATH: yes, empty, no or absent */
    SBX_PROBE_VARIABLE = 'e',        /* NAME: yes or absent */
    SBX_PROBE_MASKED_FILE = 'm',     /* PATH: masked, or else as for reading */
    SBX_PROBE_MASKED_VARIABLE = 'M', /* NAME: masked, yes or absent */
    SBX_PROBE_SOCKET = 's',          /* PATH: yes, no or absent */
    SBX_PROBE_OWN_SOCKET = 'S',      /* yes or no */
    SBX_PROBE_NETWORK = 'n',         /* HOST:PORT: yes, no or unreachable */
};

/* The proxy answers "yes" for this name, which shows that it is the one that answers. */
#define SBX_PROBE_CONTROL_HOST "control.verify.invalid"

/* Whatever is masked holds this. */
#define SBX_MASK_PREFIX "fake_value_"
