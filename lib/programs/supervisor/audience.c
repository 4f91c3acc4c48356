#include "programs/supervisor/audience.h"
#include "base/log.h"
#include "programs/supervisor/supervisor.h"

enum {
    /* A client that reads no messages must not make them pile up. */
    REPORTS_MAX = 100
};

struct SbxReports {
    SbxLink *client;
    gboolean is_released;
    GQueue early;
    GHashTable *subjects;
};

static GList *members;
static gboolean is_muted;
static GList *running;

void sbx_audience_add(SbxAudienceMember *member)
{
    members = g_list_prepend(members, member);
}

void sbx_audience_remove(SbxAudienceMember *member)
{
    members = g_list_remove(members, member);
}

gboolean sbx_audience_is_empty(void)
{
    return members == NULL;
}

void sbx_audience_mute(void)
{
    is_muted = TRUE;
}

void sbx_notify_clients(const char *text)
{
    sbx_supervisor_log("%s", text);
    for (GList *each = members; each && !is_muted; each = each->next)
        sbx_link_send(((SbxAudienceMember *)each->data)->link, sbx_message_new_notice(text));
}

void sbx_audience_answer(SbxAwaited awaited, const GError *failure)
{
    const char *type = awaited == SBX_AWAITS_READY  ? SBX_MSG_READY
                       : awaited == SBX_AWAITS_PONG ? SBX_MSG_PONG
                                                    : SBX_MSG_DONE;
    for (GList *each = members; each; each = each->next) {
        SbxAudienceMember *member = each->data;
        if (member->awaits != awaited)
            continue;
        member->awaits = SBX_AWAITS_NOTHING;
        sbx_link_send(member->link,
                      failure ? sbx_message_new_error(failure) : sbx_message_new(type));
    }
}

SbxReports *sbx_reports_new(SbxLink *client)
{
    SbxReports *reports = g_new0(SbxReports, 1);
    reports->client = client;
    reports->subjects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    running = g_list_prepend(running, reports);
    return reports;
}

void sbx_reports_release(SbxReports *reports)
{
    reports->is_released = TRUE;
    while (reports->early.length > 0)
        sbx_link_send(reports->client, g_queue_pop_head(&reports->early));
}

void sbx_reports_free(SbxReports *reports)
{
    running = g_list_remove(running, reports);
    g_queue_clear_full(&reports->early, (GDestroyNotify)g_variant_dict_unref);
    g_hash_table_unref(reports->subjects);
    g_free(reports);
}

guint sbx_commands_count_running(void)
{
    return g_list_length(running);
}

void sbx_notify_commands(const char *text)
{
    sbx_supervisor_log("%s", text);
    for (GList *each = running; each; each = each->next) {
        const SbxReports *reports = each->data;
        if (reports->is_released)
            sbx_link_send(reports->client, sbx_message_new_notice(text));
    }
}

static void report(const char *type, const char *key, const char *subject, const char *id,
                   const char *text)
{
    sbx_supervisor_log("%s", text);
    for (GList *each = running; each; each = each->next) {
        SbxReports *reports = each->data;
        if (g_hash_table_size(reports->subjects) >= REPORTS_MAX)
            continue;
        gboolean is_new = g_hash_table_add(reports->subjects, g_strdup(id ? id : subject));
        if (!is_new)
            continue;
        SbxMessage *message = sbx_message_new(type);
        sbx_message_set_text(message, key, subject);
        sbx_message_set_text(message, SBX_KEY_ID, id);
        sbx_message_set_text(message, SBX_KEY_TEXT, text);
        if (reports->is_released)
            sbx_link_send(reports->client, message);
        else
            g_queue_push_tail(&reports->early, message);
    }
}

void sbx_tell_notice(const char *text)
{
    report(SBX_MSG_NOTICE, SBX_KEY_TEXT, text, NULL, text);
}

void sbx_tell_denial(const char *destination, const char *text)
{
    report(SBX_MSG_DENIED, SBX_KEY_DESTINATION, destination, NULL, text);
}

void sbx_tell_approval_needed(const char *id, const char *destination, const char *text)
{
    report(SBX_MSG_ASKED, SBX_KEY_DESTINATION, destination, id, text);
}

void sbx_tell_refusal(const char *path, const char *text)
{
    report(SBX_MSG_REFUSED, SBX_KEY_PATH, path, NULL, text);
}
