#include "pmcctl/commands/diff/sides.h"

#include <sys/stat.h>

#include "base/text.h"

enum { BASE, OTHER };

/* Those of two kinds are taken to be in order. */
static bool is_before(struct time_bound first, struct time_bound second)
{
    return second.ns && (first.is_offset != second.is_offset || first.ns < second.ns);
}

static int choose_windows(struct sides *sides, const struct options *options, struct error *error)
{
    struct time_bound base_since = options->base_since, base_until = options->base_until,
                      since = options->since, until = options->until;
    if (base_until.ns && base_since.ns != base_until.ns && !is_before(base_since, base_until))
        return fail_usage(error, "--base-since is later than --base-until" CURE
                                 "swap them (a duration means that long ago)");
    /* Within one recording, a window that is left open ends where the other begins. */
    if (options->operand_count < 2) {
        if (!base_until.ns && is_before(base_since, since))
            base_until = since;
        if (!since.ns && (!until.ns || is_before(base_until, until)))
            since = base_until;
        if (!base_until.ns && !until.ns)
            return fail_usage(error,
                              "say where the first window ends, with --base-until or --since");
    }
    WIRE_SET_BOUND(sides->base, since, base_since);
    WIRE_SET_BOUND(sides->base, until, base_until);
    WIRE_SET_BOUND(sides->filter, since, since);
    return 0;
}

static bool is_file(const char *path)
{
    struct stat status;
    return (strchr(path, '/') || strchr(path, '.')) && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode);
}

/* Takes FILE or FILE:REC out of the filter's recording. Returns a new string, or NULL. */
static char *take_file(Pmcd__Filter *filter)
{
    char *word = filter->recording, *colon = strrchr(word, ':');
    AUTO_FREE char *path = is_file(word) ? mem_strdup(word)
                           : colon       ? mem_strndup(word, colon - word)
                                         : NULL;
    if (!path || !is_file(path))
        return NULL;
    filter->recording = word + strlen(path) + (word[strlen(path)] == ':');
    return TAKE(path);
}

/* A recording can have such a name too, so this is asked only once there is none. */
int sides_explain_absence(const struct options *options, struct error *error)
{
    for (int i = 0; i < options->operand_count && error->code == -ENOENT; i++)
        if (text_ends(options->operands[i], ".db") && !is_file(options->operands[i]))
            return fail(error, ENOENT,
                        "there is no file or recording '%s'" CURE
                        "'pmcctl record -o FILE' makes one",
                        options->operands[i]);
    return error->code;
}

/* A file can be compared only with another, so what a daemon has is fetched as one. */
static int open_as_file(struct source *source, const char *file, Pmcd__Filter *filter,
                        const struct options *options, struct error *error)
{
    if (file) {
        *source = (struct source){.db_path = file, .doing = "reading"};
        return source_open_file(source, error);
    }
    TRY(source_open(source, options, error));
    return source->is_connected ? source_copy_recording(source, filter, error) : 0;
}

int sides_open(struct sides *sides, const struct options *options, struct error *error)
{
    bool has_window = options->base_since.ns || options->base_until.ns;
    if (!options->operand_count && !has_window)
        return fail_usage(error, "name a recording to compare with, or give the earlier window "
                                 "with --base-since and --base-until");
    sides->base = sides->filter = options->filter;
    if (has_window)
        TRY(choose_windows(sides, options, error));
    bool is_of_two = options->operand_count == 2 || !has_window;
    if (is_of_two)
        sides->filter.recording = options->operand_count == 2 ? options->operands[1] : "";
    if (options->clickhouse.url && is_of_two && !*sides->filter.recording)
        return fail_usage(error, "a fleet has no latest recording" CURE
                                 "name two, or give the earlier window with --base-until");

    if (!options->clickhouse.url) {
        sides->files[BASE] = take_file(&sides->base);
        sides->files[OTHER] = take_file(&sides->filter);
    }
    if (!sides->files[BASE] && !sides->files[OTHER])
        return source_open(&sides->source, options, error);
    TRY(open_as_file(&sides->base_source, sides->files[BASE], &sides->base, options, error));
    TRY(open_as_file(&sides->source, sides->files[OTHER], &sides->filter, options, error));
    sides->source.base_db = sides->base_source.db;
    return 0;
}

int sides_check(struct sides *sides, const struct options *options, struct error *error)
{
    if (options->clickhouse.url)
        return false;
    /* This is the cheapest request that describes a recording. */
    AUTO_ANSWER base = {0}, other = {0};
    TRY(answer_fetch(&base, sides_base_source(sides), WIRE_REQUEST(LOSSES, losses, &sides->base),
                     error));
    TRY(answer_fetch(&other, &sides->source, WIRE_REQUEST(LOSSES, losses, &sides->filter), error));
    const Pmcd__Recording *before = base.summary->recording, *after = other.summary->recording;
    bool has_window = options->base_since.ns || options->base_until.ns;
    if (options->operand_count == 1 && !has_window && before->id == after->id &&
        before->started_ns == after->started_ns)
        return fail_usage(error,
                          "recording %lld is your latest" CURE
                          "name two recordings, or give the earlier window with --base-until",
                          (long long)after->id);
    if (!text_equal(before->kind, after->kind))
        return fail(error, EINVAL,
                    "one side has counts and the other samples, which cannot be compared" CURE
                    "make both with stat, or both with record");
    return text_equal(after->kind, "stat");
}

void sides_close(struct sides *sides)
{
    source_close(&sides->source);
    source_close(&sides->base_source);
    free(sides->files[BASE]);
    free(sides->files[OTHER]);
}
