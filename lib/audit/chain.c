#include "audit/chain.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"

static GString *link_lines(const GString *records, SbxAuditHead *head)
{
    GString *lines = g_string_sized_new(2 * records->len);
    for (const char *next = records->str, *end; (end = strchr(next, '\n')); next = end + 1) {
        gsize start = lines->len;
        g_string_append_printf(lines, "{\"seq\":%lu%.*s,\"prev\":\"%s\"}", ++head->last,
                               (int)(end - next), next, head->hash);
        sbx_audit_hash(lines->str + start, lines->len - start, head->hash);
        g_string_append_c(lines, '\n');
    }
    return lines;
}

static void rotate(const SbxAuditChain *chain, SbxAuditHead *head)
{
    g_autoptr(GArray) segments = sbx_audit_list_segments(chain->folder);
    head->segment = head->last + 1;
    head->size = 0;
    for (guint i = 0; i + SBX_AUDIT_SEGMENTS_KEPT <= segments->len; i++) {
        g_autofree char *path =
            sbx_audit_segment_path(chain->folder, g_array_index(segments, guint64, i));
        struct stat info;
        if (chain->kept_seconds > 0 && stat(path, &info) == 0 &&
            time(NULL) - info.st_mtime < chain->kept_seconds)
            break;
        unlink(path);
        head->first = g_array_index(segments, guint64, i + 1);
    }
}

static gboolean write_head(int fd, const SbxAuditHead *head)
{
    /* Always the same size, so that it is replaced in one write. */
    g_autofree char *text =
        g_strdup_printf("{\"version\":1,\"first\":%20lu,\"segment\":%20lu,\"size\":%20lu,\"last\":%"
                        "20lu,\"hash\":\"%s\"}\n",
                        head->first, head->segment, head->size, head->last, head->hash);
    return pwrite(fd, text, strlen(text), 0) == (ssize_t)strlen(text);
}

/* A writer that was killed between the two files leaves lines that the head does not count. */
static void catch_up(const SbxAuditChain *chain, SbxAuditHead *head)
{
    g_autofree char *path = sbx_audit_segment_path(chain->folder, head->segment);
    struct stat info = {0};
    stat(path, &info);
    gsize size = 0;
    g_autofree char *text =
        (guint64)info.st_size > head->size ? sbx_file_read(path, G_MAXINT32, &size, NULL) : NULL;
    for (const char *end; head->size < size && (end = strchr(text + head->size, '\n'));) {
        const char *line = text + head->size;
        if (!g_strstr_len(line, end - line, head->hash))
            break;
        sbx_audit_hash(line, (gsize)(end - line), head->hash);
        head->size += (guint64)(end + 1 - line);
        head->last++;
    }
    /* Half a line is dropped. Anything else stays, for `verify` to find. */
    if (head->size < size && text[head->size] == '{' && !strchr(text + head->size, '\n') &&
        truncate(path, (off_t)head->size) == 0)
        return;
    head->size = (guint64)info.st_size;
}

static void start_head(const SbxAuditChain *chain, int fd, SbxAuditHead *head)
{
    g_autofree char *path = sbx_audit_segment_path(chain->folder, head->segment);
    struct stat info = {0};
    stat(path, &info);
    head->size = (guint64)info.st_size;
    write_head(fd, head);
}

GString *sbx_audit_chain_append(const SbxAuditChain *chain, const GString *records,
                                guint patience_ms, gboolean *stored)
{
    g_autofree char *path = g_build_filename(chain->folder, SBX_AUDIT_HEAD, NULL);
    g_autoptr(GError) error = NULL;
    SbxAuditHead head = {0};
    /* Its parent is never made here, since that may be a sandbox that has been removed. */
    mkdir(chain->folder, 0700);
    sbx_autofd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    sbx_autofd int lock =
        fd < 0 ? -1 : sbx_lock_take(path, sbx_wait_for(NULL, patience_ms), &error);
    *stored = lock >= 0 && sbx_audit_head_read(fd, &head, NULL);
    if (sbx_error_is(error, SBX_ERROR_TIMEOUT))
        return NULL;
    if (!*stored)
        return link_lines(records, &head);
    /* Lines that come before a first head are not adopted, so `verify` shows that one was lost. */
    if (lseek(fd, 0, SEEK_END) == 0)
        start_head(chain, fd, &head);
    else
        catch_up(chain, &head);
    if (head.size >= chain->segment_size) {
        rotate(chain, &head);
        write_head(fd, &head);
    }
    g_autofree char *segment = sbx_audit_segment_path(chain->folder, head.segment);
    sbx_autofd int file = open(segment, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    GString *lines = link_lines(records, &head);
    head.size += lines->len;
    *stored = sbx_fd_write_all(file, lines->str, lines->len) && write_head(fd, &head);
    return lines;
}
