/* JSON Web Tokens (RFC 7519), read but never verified. No I/O. */
#pragma once

#include "config/json.h"

/* Returns NULL if the text is no JWT. */
JsonObject *sbx_jwt_read_claims(const char *token);
/* Unix seconds, or 0. */
gint64 sbx_jwt_get_expiry(const char *token);

/* `signature` is base64url text. This one gives NULL for what is no token. */
char *sbx_jwt_replace_signature(const char *token, const char *signature);
/* The token gets the header of `model`, or one for HS256 if `model` is NULL. */
char *sbx_jwt_build(const char *model, JsonObject *claims, const char *signature);
