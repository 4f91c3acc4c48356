/* What an OAuth token endpoint takes and gives (RFC 6749). No I/O. */
#pragma once

#include "secret/service.h"

/* In the place of a digest, this stands for whichever access token is stored. */
#define SBX_ANY_TOKEN "*"

/* Returns NULL if `answer` is NULL, or has no access token. */
const char *sbx_tokens_get_access(JsonObject *answer);
const char *sbx_tokens_get_refresh(JsonObject *answer);
/* The answer as the sandbox may see it. */
char *sbx_tokens_disguise(JsonObject *answer, const SbxSignIn *stand_ins);

/* Names a token without giving it away. */
char *sbx_token_digest(const char *token);

/* Between a form and JSON. The first is NULL if it is no form. */
JsonObject *sbx_tokens_parse_form(const char *body);
char *sbx_tokens_print_form(JsonObject *answer);

/* A field of a request's body, which is JSON or a form. */
char *sbx_token_request_dup_field(const char *body, const char *name);
