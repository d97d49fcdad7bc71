/* A flame graph in one file. It is whole without its script, which adds zoom and search. */
#include <math.h>

#include "base/embed.h"
#include "base/name.h"
#include "export/export.h"
#include "query/calltree.h"
#include "wire/describe.h"

EMBED(svg_script, "lib/export/svg.js");

enum {
    MOST_BOXES = 20000,
    ROW = 17,
    TOP = 104,
    BOTTOM = 30,
    USUAL_WIDTH = 1200,
    LETTER = 7,
    LEGEND_ROW = 20,
    LONGEST_NAME = 1000,
    SHADES = 34,
    LIGHTNESS = 64,
    LANGUAGE_LIGHTNESS = 75,
};
static const double least_share = 0.0001;
static const double least_spread = 0.03, fullest_growth = 0.35;

struct flame {
    struct export *export;
    struct calltree tree;
    VEC(double) next_x;    /* by level */
    struct map with_forms; /* labels */
    uint32_t deepest;
    unsigned languages; /* a bit for each that has a box */
};

static void add_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'\n", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_add(out, text, 1);
    }
}

static double share_of(const struct flame *flame, const struct call_node *call, enum side side)
{
    return call->total[side] ? (double)call->total[side] / (double)flame->tree.calls.at->total[side]
                             : 0;
}

/* When comparing, the mean of both sides, so that what is gone shows as well as what is new. */
static double width_of(const struct flame *flame, const struct call_node *call)
{
    double share = share_of(flame, call, SIDE_MAIN);
    return flame->export->base ? (share + share_of(flame, call, SIDE_BASE)) / 2 : share;
}

struct palette {
    unsigned hue, range, saturation; /* hues are from `hue` to `hue + range` */
};

/* Each language has the same colours as on the page. */
static struct palette palette_of(enum call_kind kind, enum language language)
{
    static const struct palette kinds[] = {[CALL_USER] = {14, 34, 90},
                                           [CALL_KERNEL] = {176, 34, 48},
                                           [CALL_THREAD] = {86, 34, 48},
                                           [CALL_MARK] = {200, 34, 8}};
    static const struct palette languages[LANGUAGES] = {
        [LANGUAGE_PYTHON] = {228, 16, 90},    [LANGUAGE_RUBY] = {334, 16, 80},
        [LANGUAGE_PHP] = {258, 16, 60},       [LANGUAGE_JAVA] = {124, 16, 55},
        [LANGUAGE_JAVASCRIPT] = {58, 12, 70}, [LANGUAGE_OTHER] = {308, 12, 25}};
    return language ? languages[language] : kinds[kind];
}

static void add_colour(const struct flame *flame, const struct call_node *call, struct buffer *out)
{
    const struct call_label *label = &flame->tree.labels.at[call->label];
    if (flame->export->base) {
        double before = share_of(flame, call, SIDE_BASE), after = share_of(flame, call, SIDE_MAIN);
        /* By its growth against the rest, so that 30% looks the same in a wide box as in a thin
         * one. */
        double mean = (before + after) / 2,
               strength = MIN(
                   fabs(after - before) / MAX(mean * (1 - mean), least_spread) / fullest_growth, 1);
        buffer_printf(out, "hsl(%d,%.0f%%,%.0f%%)", after > before ? 4 : 214,
                      90 * MIN(2 * strength, 1), 90 - 24 * strength);
        return;
    }
    unsigned shade = 0; /* the same for a name in every graph */
    for (const char *at = label->name; *at; at++)
        shade = shade * 31 + (unsigned char)*at;
    struct palette palette = palette_of(label->kind, label->language);
    /* Blues and purples are dark, and the text on them is black. */
    buffer_printf(out, "hsl(%u,%u%%,%u%%)", palette.hue + shade % SHADES * palette.range / SHADES,
                  palette.saturation,
                  (label->language ? LANGUAGE_LIGHTNESS : LIGHTNESS) + shade / SHADES % 10);
}

static struct short_text weight_of(const struct flame *flame, uint64_t weight)
{
    return describe_weight(&flame->export->profile->summary, (int64_t)weight);
}

static int measure(void *context, const struct call_node *call, uint32_t level)
{
    struct flame *flame = context;
    flame->languages |= 1U << flame->tree.labels.at[call->label].language;
    flame->deepest = MAX(flame->deepest, level);
    return 0;
}

static int draw_box(void *context, const struct call_node *call, uint32_t level)
{
    struct flame *flame = context;
    struct buffer *out = &flame->export->pending;
    const struct call_label *label = &flame->tree.labels.at[call->label];
    double x = flame->next_x.at[level], width = level ? width_of(flame, call) : 1;
    flame->next_x.at[level] += width;
    flame->next_x.at[level + 1] = x;

    /* An inner svg clips its label, however wide the window is. */
    buffer_printf(out, "<svg class=\"box\" x=\"%.6f%%\" width=\"%.6f%%\" y=\"%u\" height=\"%d\"",
                  100 * x, 100 * width, TOP + level * ROW, ROW - 1);
    /* The script needs them once for each name. */
    AUTO_FREE char *forms =
        map_get(&flame->with_forms, call->label, 0) ? NULL : name_forms(label->name);
    map_put(&flame->with_forms, call->label, 0, 1);
    if (forms) {
        buffer_add_text(out, " data-forms=\"");
        add_escaped(out, forms);
        buffer_add_text(out, "\"");
    }
    buffer_add_text(out, "><title>");
    AUTO_FREE char *name = name_shorten_distinct(label->name, LONGEST_NAME);
    add_escaped(out, name);
    buffer_add_text(out, "\n");
    if (flame->export->base)
        buffer_printf(out, "%s, %.2f%% → ", weight_of(flame, call->total[SIDE_BASE]).text,
                      100 * share_of(flame, call, SIDE_BASE));
    buffer_printf(out, "%s, %.2f%%%s", weight_of(flame, call->total[SIDE_MAIN]).text,
                  100 * share_of(flame, call, SIDE_MAIN), label->module ? ", in " : "");
    add_escaped(out, label->module ?: "");
    buffer_add_text(out, "</title><rect width=\"100%\" height=\"100%\" rx=\"2\" fill=\"");
    add_colour(flame, call, out);
    buffer_add_text(out, "\"/><text x=\"3\" y=\"12\">");
    size_t room = (size_t)(width * USUAL_WIDTH / LETTER);
    AUTO_FREE char *shown = room > 3 ? name_shorten(label->name, room) : NULL;
    add_escaped(out, shown ?: "");
    buffer_add_text(out, "</text></svg>\n");
    return export_flush(flame->export);
}

static void add_description(const struct flame *flame, const Pmcd__Summary *summary,
                            const char *lead, int y)
{
    struct buffer *out = &flame->export->pending;
    AUTO_FREE char *totals = describe_totals(summary);
    AUTO_FREE char *text = mem_printf("%s%s from %s; %s", lead,
                                      units_duration(summary->until_ns - summary->since_ns).text,
                                      units_time(summary->since_ns).text, totals);
    buffer_printf(out, "<text class=\"note\" x=\"8\" y=\"%d\">", y);
    add_escaped(out, text);
    buffer_add_text(out, "</text>\n");
}

static void add_to_legend(struct buffer *out, enum call_kind kind, enum language language,
                          const char *title)
{
    struct palette palette = palette_of(kind, language);
    buffer_printf(out, "<tspan fill=\"hsl(%u,%u%%,%d%%)\">■</tspan> %s ",
                  palette.hue + palette.range / 2, palette.saturation,
                  language ? LANGUAGE_LIGHTNESS : LIGHTNESS, title);
}

/* At the top, since the foot of a deep graph is far away. */
static void draw_legend(const struct flame *flame)
{
    struct buffer *out = &flame->export->pending;
    buffer_printf(out, "<text id=\"legend\" x=\"8\" y=\"%d\">", TOP - LEGEND_ROW + 12);
    add_to_legend(out, CALL_THREAD, LANGUAGE_NONE, "thread");
    for (enum language language = LANGUAGES; language-- > 0;)
        if (flame->languages & 1U << language)
            add_to_legend(out, CALL_USER, language, language_title(language));
    add_to_legend(out, CALL_KERNEL, LANGUAGE_NONE, "kernel");
    buffer_add_text(out, "</text>\n");
}

static void draw_head(const struct flame *flame)
{
    struct export *export = flame->export;
    struct buffer *out = &export->pending;
    const Pmcd__Summary *summary = &export->profile->summary;
    buffer_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n<style>\n"
        ":root { background: #fff; font: 12px ui-monospace, 'DejaVu Sans Mono', monospace; fill: "
        "#1c1c1c }\n"
        ".note { fill: #555 } .box { cursor: pointer } .box:hover rect { stroke: #000 } .box text "
        "{ pointer-events: none }\n"
        ".above { opacity: 0.45 } .found rect { fill: #d77be6 } .hidden { display: none }\n"
        "input, button { font: inherit }\n</style>\n<text x=\"8\" y=\"20\" font-size=\"15\" "
        "font-weight=\"bold\">",
        TOP + (flame->deepest + 1) * ROW + BOTTOM);
    AUTO_FREE char *title =
        export->base && !summary->recording->id
            ? mem_strdup("Fleet: red has a larger share, and blue a smaller")
        : export->base
            ? mem_printf("Recording %lld → %lld: red has a larger share, and blue a smaller",
                         (long long)export->base->summary.recording->id,
                         (long long)summary->recording->id)
            : name_shorten(summary->recording->target, 110);
    add_escaped(out, title);
    buffer_add_text(out, "</text>\n");
    if (export->base)
        add_description(flame, &export->base->summary, "Before: ", 36);
    add_description(flame, summary, export->base ? "After:  " : "", export->base ? 50 : 42);
    buffer_add_text(
        out,
        "<foreignObject x=\"8\" y=\"56\" width=\"99%\" height=\"26\"><div "
        "xmlns=\"http://www.w3.org/1999/xhtml\">"
        "<input id=\"search\" type=\"search\" placeholder=\"Search ( / )\" aria-label=\"Search\"/> "
        "<button id=\"reset\">Reset zoom</button> <span id=\"status\" "
        "role=\"status\"/></div></foreignObject>\n");
    if (!export->base)
        draw_legend(flame);
}

int svg_write(struct export *export)
{
    struct flame flame = {export};
    if (calltree_build(&flame.tree, export->profile, export->base) < 0) {
        calltree_release(&flame.tree);
        return export->query->error->code;
    }
    struct calltree_walk walk = {calltree_share_for(&flame.tree, least_share, MOST_BOXES), true,
                                 measure, &flame};
    calltree_walk(&flame.tree, &walk);
    while (flame.next_x.len < flame.deepest + 2)
        vec_add(&flame.next_x, 0);
    draw_head(&flame);
    walk.visit = draw_box;
    int result = calltree_walk(&flame.tree, &walk);
    buffer_printf(&export->pending,
                  "<text class=\"note\" x=\"8\" y=\"%u\">Callers are above what they call. Boxes "
                  "under %.2g%% are left out.</text>\n"
                  "<script><![CDATA[\n%s]]></script>\n</svg>\n",
                  TOP + (flame.deepest + 2) * ROW, 100 * walk.least_share, svg_script);
    vec_free(&flame.next_x);
    map_free(&flame.with_forms);
    calltree_release(&flame.tree);
    return result;
}
