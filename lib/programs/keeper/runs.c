#include "programs/keeper/runs.h"

#include "base/text.h"
#include "held/listing.h"
#include "ipc/command-tag.h"
#include "programs/keeper/keeper.h"

enum {
    NEWS_MAX = 100,
    HELD_NAMED_MAX = 100,
    /* A file's times come from a coarser clock. */
    CLOCK_SLACK_US = 10000,
};

typedef struct {
    guint32 id;
    char *program;
    gint64 began_at;
    gboolean is_probe;
    gboolean has_ended;
    SbxRecorder *recorder;
    SbxAliases *aliases; /* only without a history */
    GHashTable *told;
} Command;

/* In the order of their latest beginning or end. */
static GQueue commands = G_QUEUE_INIT;
static guint32 author = SBX_NO_COMMAND;

static Command *add_command(guint32 id, const char *program)
{
    Command *command = g_new(Command, 1);
    *command = (Command){id, g_strdup(program), g_get_real_time(),
                         .told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_queue_push_tail(&commands, command);
    return command;
}

/* SBX_NO_COMMAND stands for the newest. */
static GList *find_running(guint32 id)
{
    GList *link = commands.tail;
    while (link && (((Command *)link->data)->has_ended ||
                    (id != SBX_NO_COMMAND && ((Command *)link->data)->id != id)))
        link = link->prev;
    return link;
}

static Command *get_present(void)
{
    if (!commands.tail)
        add_command(0, "(start)")->has_ended = TRUE;
    const GList *link = find_running(author);
    link = link ? link : find_running(SBX_NO_COMMAND);
    return (link ? link : commands.tail)->data;
}

gboolean sbx_runs_overlap(void)
{
    guint count = 0;
    for (const GList *link = commands.head; link; link = link->next)
        count += !((Command *)link->data)->has_ended;
    return count > 1;
}

void sbx_runs_set_author(guint32 id)
{
    author = id;
}

guint32 sbx_runs_get_author(void)
{
    return get_present()->id;
}

static void close_history(Command *command)
{
    g_clear_pointer(&command->recorder, sbx_recorder_free);
    g_clear_pointer(&command->aliases, sbx_aliases_free);
}

/* An ended command's history stays open for as long as one of its files does. */
static void drop_finished(void)
{
    const Command *present = get_present();
    for (GList *link = commands.head, *next = NULL; link; link = next) {
        Command *command = link->data;
        next = link->next;
        if (!command->has_ended || command == present ||
            (command->recorder && sbx_recorder_count_open(command->recorder) > 0))
            continue;
        g_queue_delete_link(&commands, link);
        close_history(command);
        g_hash_table_unref(command->told);
        g_free(command->program);
        g_free(command);
    }
}

void sbx_runs_begin(SbxMessage *message)
{
    add_command((guint32)sbx_message_get_number(message, SBX_KEY_ID),
                sbx_message_get_text(message, SBX_KEY_NAME))
        ->is_probe = sbx_message_get_number(message, SBX_KEY_PROBE) != 0;
}

static void describe_held(const Command *command, SbxMessage *answer)
{
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    guint count = 0;
    gsize room = SBX_FRAME_DATA_MAX / 2;
    for (guint i = 0; i < keeper.holds->len; i++) {
        const SbxHolds *holds = keeper.holds->pdata[i];
        g_autoptr(GArray) held = sbx_holds_list(holds, "");
        for (guint j = 0; j < held->len; j++) {
            const char *path = g_array_index(held, SbxFound, j).path;
            struct stat info;
            if (!sbx_stat_beneath(holds->root->private_fd, path, &info) ||
                sbx_stamp_from(&info).ctime / 1000 < command->began_at - CLOCK_SLACK_US)
                continue;
            g_autofree char *whole = sbx_site_dup_path(&(SbxSite){holds->root, TRUE, path});
            if (++count > HELD_NAMED_MAX || strlen(whole) >= room)
                continue;
            room -= strlen(whole);
            g_ptr_array_add(paths, g_steal_pointer(&whole));
        }
    }
    sbx_message_set_number(answer, SBX_KEY_HELD, count);
    sbx_message_set_texts(answer, SBX_KEY_PATHS, sbx_strv(paths));
}

SbxMessage *sbx_runs_end(guint32 id)
{
    SbxMessage *answer = sbx_message_new(SBX_MSG_END_RUN);
    sbx_message_set_number(answer, SBX_KEY_ID, id);
    GList *link = find_running(id);
    if (!link)
        return answer;
    Command *command = link->data;
    command->has_ended = TRUE;
    g_queue_unlink(&commands, link);
    g_queue_push_tail_link(&commands, link);
    describe_held(command, answer);
    if (!command->recorder)
        return answer;
    sbx_recorder_seal(command->recorder, SBX_SEAL_ALL);
    SbxRunSummary summary = sbx_recorder_sum_up(command->recorder);
    sbx_message_set_number(answer, SBX_KEY_RUN, summary.has_changes ? summary.id : 0);
    sbx_message_set_number(answer, SBX_KEY_FILES, summary.files);
    sbx_message_set_number(answer, SBX_KEY_FLAGS,
                           summary.has_git_changes ? SBX_RUN_CHANGED_GIT : 0);
    return answer;
}

gboolean sbx_runs_are_over(void)
{
    return !find_running(SBX_NO_COMMAND);
}

void sbx_runs_close_all(void)
{
    for (const GList *link = commands.head; link; link = link->next)
        close_history(link->data);
}

SbxRecorder *sbx_runs_get_recorder(void)
{
    Command *command = get_present();
    if (!command->recorder && keeper.flags & SBX_KEEPER_HAS_HISTORY)
        command->recorder = sbx_recorder_new(
            keeper.history, &(SbxRunInfo){SBX_RUN_COMMAND, keeper.sandbox, command->program},
            keeper.roots);
    return command->recorder;
}

SbxAliases *sbx_runs_get_aliases(void)
{
    Command *command = get_present();
    const SbxRecorder *recorder = sbx_runs_get_recorder();
    if (!recorder && !command->aliases)
        command->aliases = sbx_aliases_new(keeper.roots);
    return recorder ? sbx_recorder_get_aliases(recorder) : command->aliases;
}

int sbx_runs_keep(const SbxSite *site, SbxKeep why)
{
    SbxRecorder *present = sbx_runs_get_recorder();
    for (const GList *link = commands.head; link; link = link->next) {
        SbxRecorder *recorder = ((Command *)link->data)->recorder;
        if (recorder && recorder != present)
            sbx_recorder_hand_over(recorder, site);
    }
    return sbx_recorder_keep(present, site, why);
}

void sbx_runs_seal(SbxSeal what)
{
    for (const GList *link = commands.head; link; link = link->next) {
        const Command *command = link->data;
        if (command->recorder)
            sbx_recorder_seal(command->recorder, what);
    }
    if (what != SBX_SEAL_EARLIER)
        drop_finished();
}

guint sbx_runs_count_open(void)
{
    guint count = 0;
    for (const GList *link = commands.head; link; link = link->next)
        if (((Command *)link->data)->recorder)
            count += sbx_recorder_count_open(((Command *)link->data)->recorder);
    return count;
}

gboolean sbx_runs_is_news(const char *subject)
{
    const Command *command = get_present();
    return !command->is_probe && g_hash_table_size(command->told) < NEWS_MAX &&
           g_hash_table_add(command->told, g_strdup(subject));
}
