#include "proxy/http/filter.h"

#include <string.h>

#include "base/watch.h"

#define CHARGE_MAX ((gsize)256 << 20)

enum {
    PAUSE_MS = 500
};

/* What all filters hold beyond an ordinary flow's room. */
static gsize charged;

static void refill(SbxFlow *out)
{
    sbx_filter_run((SbxFilter *)out);
}

SbxFilter *sbx_filter_new(SbxFilter filter)
{
    filter.out.refill = refill;
    return g_memdup2(&filter, sizeof filter);
}

void sbx_filter_free(SbxFilter *filter)
{
    charged -= filter->charged;
    sbx_flow_clear(&filter->out);
    sbx_timer_clear(&filter->pause_timer);
    g_clear_pointer(&filter->rewriter, sbx_rewriter_free);
    g_clear_object(&filter->decoder);
    g_free(filter);
}

static const char *charge(SbxFilter *filter)
{
    gsize kept =
        sbx_flow_get_size(&filter->out) + (filter->rewriter ? filter->rewriter->held->len : 0);
    charged -= filter->charged;
    filter->charged = kept > 4 * (gsize)SBX_FLOW_ROOM ? kept : 0;
    charged += filter->charged;
    if (filter->gathers && sbx_flow_get_size(&filter->out) > filter->gathers)
        return "its body is over the limit for one that must be read whole";
    return filter->charged && charged > CHARGE_MAX
               ? "the proxy is at its limit of 256 MiB for bodies that it must hold"
               : NULL;
}

static const char *rewrite(SbxFilter *filter, const void *data, gsize size)
{
    if (!filter->rewriter) {
        sbx_flow_add(&filter->out, data, size);
        return NULL;
    }
    g_autoptr(GString) text = g_string_sized_new(size);
    const char *problem = data ? filter->rewriter->feed(filter->rewriter, data, size, text)
                               : filter->rewriter->finish(filter->rewriter, text);
    sbx_flow_add(&filter->out, text->str, text->len);
    return problem;
}

/* "deflate" should have zlib's header, and some servers leave it out. */
static GConverter *new_decoder(const char *encoding, const guint8 *start)
{
    gboolean has_header = (start[0] & 0x0f) == 8 && (start[0] << 8 | start[1]) % 31 == 0;
    return G_CONVERTER(g_zlib_decompressor_new(g_str_equal(encoding, "gzip")
                                                   ? G_ZLIB_COMPRESSOR_FORMAT_GZIP
                                               : has_header ? G_ZLIB_COMPRESSOR_FORMAT_ZLIB
                                                            : G_ZLIB_COMPRESSOR_FORMAT_RAW));
}

/* Says through `moved` whether there was anything to do. */
static const char *decode(SbxFilter *filter, gboolean *moved)
{
    gsize size = sbx_flow_get_size(filter->in);
    const guint8 *data = sbx_flow_get_data(filter->in);
    if (!filter->decoder && size >= 2)
        filter->decoder = new_decoder(filter->encoding, data);
    *moved = filter->decoder && (size > 0 || filter->is_within_member);
    if (!*moved)
        return NULL;
    g_autofree char *plain = g_malloc(SBX_FLOW_ROOM);
    g_autoptr(GError) error = NULL;
    gsize read = 0;
    gsize written = 0;
    GConverterResult result = g_converter_convert(filter->decoder, data, size, plain, SBX_FLOW_ROOM,
                                                  0, &read, &written, &error);
    if (error && !g_error_matches(error, G_IO_ERROR, G_IO_ERROR_PARTIAL_INPUT))
        return "its compressed body is damaged";
    sbx_flow_take(filter->in, read);
    *moved = read > 0 || written > 0;
    filter->is_within_member = result != G_CONVERTER_FINISHED;
    if (!filter->is_within_member)
        g_converter_reset(filter->decoder);
    return rewrite(filter, plain, written);
}

static const char *move(SbxFilter *filter, gboolean *moved)
{
    if (filter->encoding)
        return decode(filter, moved);
    gsize size = MIN(sbx_flow_get_size(filter->in), SBX_FLOW_ROOM);
    const char *problem = size > 0 ? rewrite(filter, sbx_flow_get_data(filter->in), size) : NULL;
    sbx_flow_take(filter->in, size);
    *moved = size > 0;
    return problem;
}

static const char *finish(SbxFilter *filter)
{
    if (filter->is_within_member || sbx_flow_get_size(filter->in) > 0)
        return "its compressed body is cut short";
    const char *problem = rewrite(filter, NULL, 0);
    filter->out.trailers = g_steal_pointer(&filter->in->trailers);
    if (filter->out.trailers && filter->trailer_substitutions)
        sbx_fields_substitute(filter->out.trailers, filter->trailer_substitutions);
    filter->out.ended = !problem;
    return problem;
}

static void on_pause(void *data)
{
    SbxFilter *filter = data;
    g_autoptr(GString) text = g_string_new(NULL);
    /* A reader that holds things up must not learn more by that. */
    filter->pause_timer = 0;
    if (sbx_flow_get_size(filter->in) > 0)
        return;
    filter->rewriter->pause(filter->rewriter, text);
    sbx_flow_add(&filter->out, text->str, text->len);
    sbx_connection_schedule(*filter->consumer);
}

static void watch_for_pause(SbxFilter *filter)
{
    const SbxRewriter *rewriter = filter->rewriter;
    sbx_timer_clear(&filter->pause_timer);
    if (filter->releases && !filter->has_ended && rewriter && rewriter->pause &&
        rewriter->held->len > 0)
        filter->pause_timer = g_timeout_add_once(PAUSE_MS, on_pause, filter);
}

void sbx_filter_run(SbxFilter *filter)
{
    const char *problem = NULL;
    gboolean has_moved = FALSE;
    gboolean moved = TRUE;
    if (filter->has_ended)
        return;
    while (moved && !problem &&
           (filter->gathers || sbx_flow_get_size(&filter->out) < SBX_FLOW_ROOM)) {
        problem = move(filter, &moved);
        problem = problem ? problem : charge(filter);
        has_moved |= moved;
    }
    filter->has_ended = problem || (!moved && filter->in->ended);
    if (has_moved || filter->has_ended) {
        watch_for_pause(filter);
        sbx_connection_schedule(*filter->producer);
    }
    if (filter->has_ended)
        filter->ended(problem ? problem : finish(filter), filter->data);
}

void sbx_filter_replace(SbxFilter *filter, const char *body)
{
    filter->has_ended = TRUE;
    sbx_timer_clear(&filter->pause_timer);
    sbx_flow_clear(&filter->out);
    sbx_flow_add(&filter->out, body, strlen(body));
    filter->out.ended = TRUE;
    sbx_connection_schedule(*filter->consumer);
}
