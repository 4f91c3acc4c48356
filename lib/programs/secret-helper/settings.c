#include "programs/secret-helper/secret-helper.h"

/* main() sets this before it serves the request. */
SbxSettings *sbx_secret_helper_settings;
