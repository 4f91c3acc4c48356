#include "proxy/ssh/agent-filter.h"

#include <string.h>

#define SIGNATURE_MAGIC "SSHSIG"

enum {
    REQUEST_IDENTITIES = 11,
    SIGN_REQUEST = 13,
    EXTENSION = 27,
    USERAUTH_REQUEST = 50,
};

SbxSshBytes sbx_ssh_take(SbxSshBytes *from, gsize size)
{
    from->is_broken |= size > from->size;
    SbxSshBytes taken = {from->data, from->is_broken ? 0 : size, from->is_broken};
    from->data += taken.size;
    from->size = from->is_broken ? 0 : from->size - size;
    return taken;
}

static guint32 take_number(SbxSshBytes *from, gsize size)
{
    SbxSshBytes bytes = sbx_ssh_take(from, size);
    guint32 number = 0;
    for (gsize i = 0; i < bytes.size; i++)
        number = number << 8 | bytes.data[i];
    return number;
}

SbxSshBytes sbx_ssh_take_string(SbxSshBytes *from)
{
    return sbx_ssh_take(from, take_number(from, sizeof(guint32)));
}

static gboolean are_equal(SbxSshBytes one, SbxSshBytes other)
{
    return one.size == other.size && one.size > 0 && memcmp(one.data, other.data, one.size) == 0;
}

gboolean sbx_ssh_is(SbxSshBytes bytes, const char *text)
{
    return are_equal(bytes, (SbxSshBytes){(const guint8 *)text, strlen(text)});
}

static gboolean is_used_up(SbxSshBytes bytes)
{
    return !bytes.is_broken && bytes.size == 0;
}

static SbxSshBytes view(GBytes *bytes)
{
    return bytes ? (SbxSshBytes){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)}
                 : (SbxSshBytes){0};
}

static char *fingerprint(SbxSshBytes key)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    g_checksum_update(checksum, key.data, (gssize)key.size);
    g_checksum_get_digest(checksum, digest, &(gsize){sizeof digest});
    g_autofree char *encoded = g_base64_encode(digest, sizeof digest);
    return g_strdup_printf("SHA256:%.*s", (int)strcspn(encoded, "="), encoded);
}

static char *dup_text(SbxSshBytes bytes)
{
    return g_strndup((const char *)bytes.data, bytes.size);
}

void sbx_ssh_binding_clear(SbxSshBinding *binding)
{
    g_clear_pointer(&binding->host_key, g_bytes_unref);
    g_clear_pointer(&binding->session, g_bytes_unref);
}

void sbx_ssh_verdict_clear(SbxSshVerdict *verdict)
{
    g_free(verdict->key);
    g_free(verdict->host_key);
    g_free(verdict->host);
    g_free(verdict->user);
    g_free(verdict->name_space);
}

static const char *judge_binding(const SbxSshBounds *bounds, SbxSshBinding *binding,
                                 SbxSshBytes message)
{
    SbxSshBytes host_key = sbx_ssh_take_string(&message);
    SbxSshBytes session = sbx_ssh_take_string(&message);
    SbxSshBytes signature = sbx_ssh_take_string(&message);
    gboolean forwards = take_number(&message, 1) != 0;
    if (!is_used_up(message))
        return "it is malformed";
    sbx_ssh_binding_clear(binding);
    /* The agent knows more kinds of key, and checks for itself. */
    if (!sbx_ssh_verify(host_key, signature, session))
        return bounds->is_open ? NULL : "the server's signature cannot be verified";
    if (!forwards)
        *binding = (SbxSshBinding){g_bytes_new(host_key.data, host_key.size),
                                   g_bytes_new(session.data, session.size)};
    return NULL;
}

static const char *judge_namespace(const SbxSshBounds *bounds, SbxSshBytes data,
                                   SbxSshVerdict *verdict)
{
    SbxSshBytes name = sbx_ssh_take_string(&data);
    verdict->name_space = dup_text(name);
    for (guint i = 0; i < bounds->namespaces->len; i++)
        if (sbx_ssh_is(name, bounds->namespaces->pdata[i]))
            return NULL;
    return bounds->are_default ? "by default only git's namespace is signed; see --ssh-namespace"
                               : "that namespace is not among those of --ssh-namespace";
}

static const char *find_login(const SbxSshBounds *bounds, SbxSshBytes host_key, SbxSshBytes user,
                              SbxSshVerdict *verdict)
{
    for (guint i = 0; i < bounds->logins->len; i++) {
        const char *login = bounds->logins->pdata[i];
        const char *at = strrchr(login, '@');
        if (!sbx_ssh_is_known(bounds->known_hosts, at ? at + 1 : login, host_key))
            continue;
        g_free(verdict->host);
        verdict->host = g_strdup(at ? at + 1 : login);
        if (!at || are_equal(user, (SbxSshBytes){(const guint8 *)login, (gsize)(at - login)}))
            return NULL;
    }
    if (bounds->are_default)
        return "the server is not both allowed by the network rules and in the host's known_hosts; "
               "log in to it once from the host";
    return verdict->host
               ? "--ssh-host names another user there"
               : "the host's known_hosts files give the server's key to no host of --ssh-host";
}

/* RFC 4252, section 7, and OpenSSH's form that also names the server's key. */
static const char *judge_login(const SbxSshBounds *bounds, const SbxSshBinding *binding,
                               SbxSshBytes data, SbxSshVerdict *verdict)
{
    SbxSshBytes session = sbx_ssh_take_string(&data);
    gboolean is_login = take_number(&data, 1) == USERAUTH_REQUEST;
    SbxSshBytes user = sbx_ssh_take_string(&data);
    is_login &= sbx_ssh_is(sbx_ssh_take_string(&data), "ssh-connection");
    SbxSshBytes method = sbx_ssh_take_string(&data);
    gboolean names_host = sbx_ssh_is(method, "publickey-hostbound-v00@openssh.com");
    is_login &= take_number(&data, 1) == 1;
    sbx_ssh_take_string(&data); /* the algorithm */
    sbx_ssh_take_string(&data); /* and the user's key */
    SbxSshBytes host_key = names_host ? sbx_ssh_take_string(&data) : view(binding->host_key);
    if (!is_login || !is_used_up(data) || !(names_host || sbx_ssh_is(method, "publickey")))
        return "it is neither a login nor a signature in a namespace";
    verdict->request = "login";
    verdict->user = dup_text(user);
    if (!are_equal(session, view(binding->session)) ||
        !are_equal(host_key, view(binding->host_key)))
        return "the client has not shown which server it is for, as OpenSSH 8.9 and later do";
    verdict->host_key = fingerprint(host_key);
    return find_login(bounds, host_key, user, verdict);
}

static const char *judge_signing(const SbxSshBounds *bounds, const SbxSshBinding *binding,
                                 SbxSshBytes message, SbxSshVerdict *verdict)
{
    SbxSshBytes key = sbx_ssh_take_string(&message);
    SbxSshBytes data = sbx_ssh_take_string(&message);
    take_number(&message, sizeof(guint32));
    if (!is_used_up(message))
        return "it is malformed";
    verdict->key = fingerprint(key);
    SbxSshBytes rest = data;
    const char *refusal = sbx_ssh_is(sbx_ssh_take(&rest, strlen(SIGNATURE_MAGIC)), SIGNATURE_MAGIC)
                              ? judge_namespace(bounds, rest, verdict)
                              : judge_login(bounds, binding, data, verdict);
    return bounds->is_open ? NULL : refusal;
}

SbxSshVerdict sbx_ssh_judge(const SbxSshBounds *bounds, SbxSshBinding *binding, SbxSshBytes message)
{
    SbxSshVerdict verdict = {"other", "only listing, signing and session-bind pass"};
    guint32 type = take_number(&message, 1);
    if (type == REQUEST_IDENTITIES && is_used_up(message))
        return (SbxSshVerdict){"list"};
    if (type == EXTENSION && sbx_ssh_is(sbx_ssh_take_string(&message), "session-bind@openssh.com"))
        return (SbxSshVerdict){"bind", judge_binding(bounds, binding, message)};
    if (type == SIGN_REQUEST) {
        verdict.request = "sign";
        verdict.refusal = judge_signing(bounds, binding, message, &verdict);
    }
    return verdict;
}
