/* The patterns are kept as a tree of names, so a decision costs a few lookups for each name in the
 * path, however many rules there are. */
#include "policy/files.h"

#include <string.h>

#include "base/text.h"
#include "policy/copies.h"
#include "policy/glob.h"

typedef struct Node Node;
struct Node {
    GHashTable *named; /* the nodes after this one, by name */
    GPtrArray *wild;   /* the same for names with a wildcard */
    Node *any_depth;
    char *pattern; /* of a node in `wild` */
    gboolean is_any_depth;
    GPtrArray *marks;
    /* These fields sum up the marks below the node. */
    const SbxMark *denial;
    const SbxMark *hold;
    const SbxMark *pin;
    gboolean has_openings;
};

struct SbxFileRules {
    Node *exact;
    Node *folded;
    GPtrArray *nodes;
    GHashTable *marks; /* by their encoded form */
    GString *encoded;
};

/* In a git folder, logs/ and each remote's folder have a HEAD too, and are no git folders. */
typedef enum {
    OUTSIDE_REFS,
    IN_LOGS,
    IN_REFS,
    IN_REMOTES,
    IN_REMOTE,
} RefsPlace;

/* What is known after some of a path's names. */
typedef struct {
    gboolean ignores_case;
    SbxMarkState state;
    const SbxMark *denial;
    const SbxMark *hiding;
    const SbxMark *mask;
    gboolean is_loud;
    gboolean is_own;
    gboolean in_dependencies;
    gboolean is_executed;
    gboolean is_lifted;
    gboolean is_chosen;
    gboolean in_git; /* below a folder named .git */
    RefsPlace refs;
    gboolean is_git_store;
    guint hooks_depth; /* 1 at a git folder's hooks, and more below that */
    SbxHoldReason git_reason;
} Walk;

static void free_node(void *data)
{
    Node *node = data;
    g_clear_pointer(&node->named, g_hash_table_unref);
    g_clear_pointer(&node->wild, g_ptr_array_unref);
    g_clear_pointer(&node->marks, g_ptr_array_unref);
    g_free(node->pattern);
    g_free(node);
}

static void free_mark(void *data)
{
    SbxMark *mark = data;
    g_free(mark->path);
    g_free((char *)mark->label);
    g_free(mark);
}

static Node *add_node(SbxFileRules *rules)
{
    Node *node = g_new0(Node, 1);
    g_ptr_array_add(rules->nodes, node);
    return node;
}

SbxFileRules *sbx_file_rules_new(void)
{
    SbxFileRules *rules = g_new(SbxFileRules, 1);
    *rules =
        (SbxFileRules){.nodes = g_ptr_array_new_with_free_func(free_node),
                       .marks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_mark),
                       .encoded = g_string_new(NULL)};
    rules->exact = add_node(rules);
    rules->folded = add_node(rules);
    return rules;
}

void sbx_file_rules_free(SbxFileRules *rules)
{
    g_ptr_array_unref(rules->nodes);
    g_hash_table_unref(rules->marks);
    g_string_free(rules->encoded, TRUE);
    g_free(rules);
}

/* FAT and Windows also overlook dots at the end of a name. */
static char *fold(const char *name)
{
    gssize length = (gssize)strlen(name);
    while (length > 1 && name[length - 1] == '.')
        length--;
    if (g_str_is_ascii(name) || !g_utf8_validate(name, length, NULL))
        return g_ascii_strdown(name, length);
    g_autofree char *folded = g_utf8_casefold(name, length);
    return g_utf8_normalize(folded, -1, G_NORMALIZE_NFC);
}

static Node *enter_wild(SbxFileRules *rules, Node *node, const char *pattern)
{
    node->wild = node->wild ? node->wild : g_ptr_array_new();
    for (guint i = 0; i < node->wild->len; i++)
        if (g_str_equal(((Node *)node->wild->pdata[i])->pattern, pattern))
            return node->wild->pdata[i];
    Node *next = add_node(rules);
    next->pattern = g_strdup(pattern);
    g_ptr_array_add(node->wild, next);
    return next;
}

static Node *enter(SbxFileRules *rules, Node *node, const char *pattern)
{
    if (g_str_equal(pattern, "**")) {
        node->any_depth = node->any_depth ? node->any_depth : add_node(rules);
        node->any_depth->is_any_depth = TRUE;
        return node->any_depth;
    }
    if (sbx_glob_is_wild(pattern))
        return enter_wild(rules, node, pattern);
    if (!node->named)
        node->named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *name = sbx_glob_unescape(pattern);
    Node *next = g_hash_table_lookup(node->named, name);
    if (!next)
        g_hash_table_insert(node->named, g_steal_pointer(&name), next = add_node(rules));
    return next;
}

static void note_below(Node *node, const SbxMark *mark)
{
    SbxMarkKind kind = mark->kind;
    if (kind >= SBX_MARK_DENY_WRITE && kind <= SBX_MARK_PRIVATE)
        node->denial = mark;
    if (kind == SBX_MARK_EXECUTED || kind == SBX_MARK_HOLD)
        node->hold = mark;
    if (kind == SBX_MARK_PIN || kind == SBX_MARK_OWN)
        node->pin = mark;
    node->has_openings |= (kind >= SBX_MARK_SHARE && kind <= SBX_MARK_LINK) ||
                          kind == SBX_MARK_OWN || kind == SBX_MARK_MASK;
}

static void insert(SbxFileRules *rules, Node *node, const SbxMark *mark, gboolean folds)
{
    g_auto(GStrv) names = g_strsplit(mark->path, "/", -1);
    for (char **name = names; *name; name++) {
        if (!**name)
            continue;
        g_autofree char *folded = folds ? fold(*name) : NULL;
        note_below(node, mark);
        node = enter(rules, node, folded ? folded : *name);
    }
    if (mark->kind == SBX_MARK_PIN || mark->kind == SBX_MARK_OWN)
        node->pin = mark;
    node->marks = node->marks ? node->marks : g_ptr_array_new();
    g_ptr_array_add(node->marks, (void *)mark);
}

void sbx_file_rules_add(SbxFileRules *rules, const SbxMark *mark)
{
    g_autofree char *key =
        g_strdup_printf("%c%c%s", 'a' + mark->kind, 'a' + mark->flags, mark->path);
    if (g_hash_table_contains(rules->marks, key))
        return;
    SbxMark *copy = g_new(SbxMark, 1);
    *copy = (SbxMark){g_strdup(mark->path), mark->kind, mark->flags,
                      g_strdup(mark->label ? mark->label : "")};
    g_string_append_printf(rules->encoded, "%s%c%s%c", key, 0, copy->label, 0);
    g_hash_table_insert(rules->marks, g_steal_pointer(&key), copy);
    insert(rules, rules->exact, copy, FALSE);
    insert(rules, rules->folded, copy, TRUE);
}

void sbx_file_rules_add_path(SbxFileRules *rules, const SbxMark *mark)
{
    g_autofree char *pattern = sbx_glob_escape(mark->path);
    sbx_file_rules_add(rules, &(SbxMark){pattern, mark->kind, mark->flags, mark->label});
}

const GString *sbx_file_rules_get_encoded(const SbxFileRules *rules)
{
    return rules->encoded;
}

void sbx_file_rules_add_encoded(SbxFileRules *rules, const char *bytes, gsize size)
{
    for (const char *next = bytes; next < bytes + size;) {
        const char *label = strchr(next, '\0') + 1;
        sbx_file_rules_add(rules,
                           &(SbxMark){(char *)next + 2, next[0] - 'a', next[1] - 'a', label});
        next = strchr(label, '\0') + 1;
    }
}

/* A ** also stands for no folder at all. */
static void activate(GPtrArray *active, const Node *node)
{
    for (; node; node = node->any_depth)
        if (!g_ptr_array_find(active, node, NULL))
            g_ptr_array_add(active, (void *)node);
}

static void advance(const GPtrArray *active, const char *name, GPtrArray *next)
{
    g_ptr_array_set_size(next, 0);
    for (guint i = 0; i < active->len; i++) {
        const Node *node = active->pdata[i];
        if (node->is_any_depth)
            activate(next, node);
        if (node->named)
            activate(next, g_hash_table_lookup(node->named, name));
        for (guint j = 0; node->wild && j < node->wild->len; j++)
            if (sbx_glob_name_matches(((Node *)node->wild->pdata[j])->pattern, name))
                activate(next, node->wild->pdata[j]);
    }
}

static int compare_kinds(const void *first, const void *second)
{
    return (int)(*(SbxMark *const *)first)->kind - (int)(*(SbxMark *const *)second)->kind;
}

static void apply_mark(Walk *walk, SbxMarksHere *here, const SbxMark *mark)
{
    SbxMarkKind kind = mark->kind;
    gboolean is_built_in = (mark->flags & SBX_MARK_BUILT_IN) != 0;
    sbx_mark_apply(&walk->state, here, mark);
    if (kind == SBX_MARK_DENY_WRITE || (kind == SBX_MARK_SHARE_READ_ONLY && !walk->state.denied))
        walk->denial = mark;
    if (kind == SBX_MARK_PRIVATE || (kind == SBX_MARK_DENY_READ && !walk->state.is_private))
        walk->hiding = mark;
    if (kind == SBX_MARK_MASK)
        walk->mask = mark;
    if (kind == SBX_MARK_WORKSPACE)
        walk->in_dependencies = walk->is_executed = FALSE;
    walk->is_own |= kind == SBX_MARK_OWN;
    walk->in_dependencies |= kind == SBX_MARK_DEPENDENCIES;
    walk->is_executed |= kind == SBX_MARK_EXECUTED && !(is_built_in && walk->in_dependencies);
    walk->is_lifted |= kind == SBX_MARK_UNPROTECT;
    walk->is_chosen |= kind == SBX_MARK_HOLD;
}

static void apply_marks(Walk *walk, const GPtrArray *active, GPtrArray *marks)
{
    g_ptr_array_set_size(marks, 0);
    for (guint i = 0; i < active->len; i++)
        if (((Node *)active->pdata[i])->marks)
            g_ptr_array_extend(marks, ((Node *)active->pdata[i])->marks, NULL, NULL);
    g_ptr_array_sort(marks, compare_kinds);
    SbxMarksHere here = {0};
    for (guint i = 0; i < marks->len; i++)
        apply_mark(walk, &here, marks->pdata[i]);
    walk->is_loud = here.loud || (walk->is_loud && !here.opened);
}

/* One name of a path, in the folder that `path` has before `start`. */
typedef struct {
    const char *path;
    gsize start;
    const char *name;
    const char *folder_name;
    gboolean is_file; /* It is the last name, and no folder. */
} Step;

static SbxGitHead find_head(const Step *step, const SbxFileFacts *facts)
{
    if (g_str_equal(step->folder_name, ".git"))
        return SBX_HEAD_ON_HOST;
    g_autofree char *folder = g_strndup(step->path, MAX(step->start - 1, 1));
    return facts->find_head ? facts->find_head(folder, facts->data) : SBX_HEAD_ABSENT;
}

static RefsPlace enter_refs(RefsPlace place, const char *name)
{
    if (place == IN_REMOTES)
        return IN_REMOTE;
    return place == IN_LOGS && g_str_equal(name, "refs")      ? IN_REFS
           : place == IN_REFS && g_str_equal(name, "remotes") ? IN_REMOTES
                                                              : OUTSIDE_REFS;
}

/* Git takes any folder with a HEAD for its own, so the name .git is not needed. */
static void follow_git(Walk *walk, const Step *step, const SbxFileFacts *facts)
{
    const char *name = step->name;
    gboolean has_harmless_head = walk->refs == IN_LOGS || walk->refs == IN_REMOTE;
    gboolean is_head = g_str_equal(name, walk->ignores_case ? "head" : "HEAD");
    walk->in_git |= g_str_equal(step->folder_name, ".git");
    walk->hooks_depth += walk->hooks_depth > 0;
    walk->refs = enter_refs(walk->refs, name);
    /* Either of these would make a git folder of it after all. */
    walk->is_git_store |= has_harmless_head && sbx_text_is_one_of(name, "objects commondir");
    if (step->is_file && g_str_equal(name, ".git"))
        walk->git_reason = SBX_HELD_AS_GIT_POINTER;
    if (has_harmless_head || walk->hooks_depth ||
        !(is_head || sbx_text_is_one_of(name, "config config.worktree commondir hooks refs logs")))
        return;
    SbxGitHead head = find_head(step, facts);
    if (is_head && step->is_file && head != SBX_HEAD_ON_HOST)
        walk->git_reason = SBX_HELD_AS_GIT_HEAD;
    if (is_head || head == SBX_HEAD_ABSENT)
        return;
    if (head == SBX_HEAD_ON_HOST && sbx_text_is_one_of(name, "refs logs"))
        walk->refs = *name == 'r' ? IN_REFS : IN_LOGS;
    walk->hooks_depth = g_str_equal(name, "hooks");
    if (step->is_file && g_str_has_prefix(name, "co"))
        walk->git_reason =
            g_str_equal(name, "commondir") ? SBX_HELD_AS_GIT_COMMONDIR : SBX_HELD_AS_GIT_CONFIG;
}

/* Git's new repositories come with an empty folder of hooks, and with samples that never run. */
static gboolean is_hook(const Walk *walk, const char *path, SbxFileUse use)
{
    if (walk->hooks_depth == 1)
        return !(use & SBX_USE_NEW && use & SBX_USE_FOLDER);
    return walk->hooks_depth > 2 ||
           (walk->hooks_depth == 2 && (use & SBX_USE_FOLDER || !g_str_has_suffix(path, ".sample")));
}

/* A symlink in the place of a folder would lead the host to files that have no rule. */
static Node sum_up_below(const GPtrArray *active)
{
    Node sum = {0};
    for (guint i = 0; i < active->len; i++) {
        const Node *node = active->pdata[i];
        sum.has_openings |= node->has_openings;
        if (node->is_any_depth || node->pattern)
            continue;
        sum.denial = node->denial ? node->denial : sum.denial;
        sum.hold = node->hold ? node->hold : sum.hold;
        sum.pin = node->pin ? node->pin : sum.pin;
    }
    return sum;
}

static SbxFileVerdict decide_change(Walk *walk, const Node *below, const char *path, SbxFileUse use)
{
    const SbxMarkState *state = &walk->state;
    if (state->denied || state->in_read_only_share)
        return (SbxFileVerdict){SBX_FILE_REFUSE, .mark = walk->denial};
    if (!state->granted)
        return (SbxFileVerdict){SBX_FILE_READ_ONLY};
    if (use & SBX_USE_UNNAME && below->pin)
        return (SbxFileVerdict){SBX_FILE_REFUSE, .mark = below->pin};
    if (use & SBX_USE_SYMLINK && below->denial)
        return (SbxFileVerdict){SBX_FILE_REFUSE, .mark = below->denial};
    if (use & SBX_USE_SYMLINK && below->hold)
        apply_mark(walk, &(SbxMarksHere){0}, below->hold);
    /* A symlink in a git folder could lead git to a configuration that no rule covers. */
    walk->is_executed |= use & SBX_USE_SYMLINK && walk->in_git;
    if (walk->is_git_store && !walk->is_lifted)
        return (SbxFileVerdict){SBX_FILE_REFUSE};
    if (walk->is_chosen)
        return (SbxFileVerdict){SBX_FILE_HOLD, SBX_HELD_BY_CHOICE};
    SbxHoldReason reason = is_hook(walk, path, use) ? SBX_HELD_AS_GIT_HOOK : walk->git_reason;
    if (walk->is_lifted || !(reason || walk->is_executed))
        return (SbxFileVerdict){SBX_FILE_PASS};
    /* What git's own files may contain says nothing of a file that is also executed. */
    return (SbxFileVerdict){SBX_FILE_HOLD, walk->is_executed ? SBX_HELD_AS_EXECUTED : reason};
}

static SbxFileVerdict decide(const SbxFileRules *rules, const char *path, SbxFileUse use,
                             const SbxFileFacts *facts, gboolean ignores_case)
{
    g_autoptr(GPtrArray) active = g_ptr_array_sized_new(8);
    g_autoptr(GPtrArray) next = g_ptr_array_sized_new(8);
    g_autoptr(GPtrArray) marks = g_ptr_array_sized_new(8);
    g_autofree char *previous = g_strdup("");
    Walk walk = {ignores_case};
    gboolean was_hidden = FALSE;
    activate(active, ignores_case ? rules->folded : rules->exact);
    apply_marks(&walk, active, marks);
    for (gsize start = 1, end = 0; path[start - 1] && path[start]; start = end + 1) {
        end = start + strcspn(path + start, "/");
        g_autofree char *given = g_strndup(path + start, end - start);
        char *name = ignores_case ? fold(given) : g_steal_pointer(&given);
        advance(active, name, next);
        GPtrArray *spare = active;
        active = next;
        next = spare;
        was_hidden = sbx_mark_state_is_hidden(&walk.state);
        apply_marks(&walk, active, marks);
        if (use && walk.state.granted)
            follow_git(&walk,
                       &(Step){path, start, name, previous, !path[end] && !(use & SBX_USE_FOLDER)},
                       facts);
        g_free(previous);
        previous = name;
    }
    Node below = sum_up_below(active);
    if (walk.is_own || !walk.state.shown)
        return (SbxFileVerdict){SBX_FILE_OWN};
    if (sbx_mark_state_is_hidden(&walk.state))
        return (SbxFileVerdict){SBX_FILE_HIDE, .mark = walk.mask && !use ? walk.mask : walk.hiding,
                                .is_quiet = !walk.is_loud,
                                .is_within_hidden = was_hidden && !walk.mask,
                                .has_openings = below.has_openings};
    return use ? decide_change(&walk, &below, path, use) : (SbxFileVerdict){SBX_FILE_PASS};
}

static SbxFileVerdict decide_any_case(const SbxFileRules *rules, const char *path, SbxFileUse use,
                                      const SbxFileFacts *facts)
{
    SbxFileVerdict exact = decide(rules, path, use, facts, FALSE);
    if (!facts->may_ignore_case || exact.effect == SBX_FILE_OWN)
        return exact;
    SbxFileVerdict folded = decide(rules, path, use, facts, TRUE);
    return folded.effect > exact.effect && facts->may_ignore_case(path, facts->data) ? folded
                                                                                     : exact;
}

/* A copy has the file's content. And whoever can write a draft can write what the host is about to
 * rename to the file. */
static SbxFileVerdict judge_copy(SbxFileVerdict own, SbxFileVerdict original, SbxCopyKind kind,
                                 SbxFileUse use)
{
    if (kind != SBX_COPY_LOCK && original.effect == SBX_FILE_HIDE && !original.is_within_hidden)
        return (SbxFileVerdict){SBX_FILE_HIDE, .mark = original.mark,
                                .is_quiet = original.is_quiet};
    if (!use || kind == SBX_COPY_BACKUP || own.effect != SBX_FILE_PASS)
        return own;
    if (kind == SBX_COPY_DRAFT && original.effect == SBX_FILE_REFUSE)
        return original;
    gboolean is_executed =
        original.effect == SBX_FILE_HOLD &&
        (original.reason == SBX_HELD_AS_EXECUTED || original.reason == SBX_HELD_AS_GIT_CONFIG);
    return is_executed ? (SbxFileVerdict){SBX_FILE_HOLD, SBX_HELD_AS_DRAFT} : own;
}

SbxFileVerdict sbx_file_rules_decide(const SbxFileRules *rules, const char *path, SbxFileUse use,
                                     const SbxFileFacts *facts)
{
    SbxFileVerdict verdict = decide_any_case(rules, path, use, facts);
    SbxCopyKind kind = SBX_COPY_BACKUP;
    g_auto(GStrv) originals =
        verdict.effect == SBX_FILE_OWN ? NULL : sbx_list_originals(path, &kind);
    for (char **each = originals; each && *each && verdict.effect != SBX_FILE_HIDE; each++)
        verdict =
            judge_copy(verdict, decide_any_case(rules, *each, SBX_USE_CHANGE, facts), kind, use);
    return verdict;
}
