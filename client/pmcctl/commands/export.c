#include "pmcctl/commands/export.h"

#include <strings.h>

#include "base/file.h"
#include "format/open.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/output.h"
#include "pmcctl/print/summary.h"
#include "pmcctl/source/source.h"

struct download {
    struct output *output;
    const Pmcd__Filter *filter;
    bool has_all_events;
};

static int write_reply(void *context, const Pmcd__Reply *reply)
{
    const struct download *download = context;
    const Pmcd__Summary *summary =
        reply->kind_case == PMCD__REPLY__KIND_SUMMARY ? reply->summary : NULL;
    if (summary && summary->recording && !download->has_all_events)
        summary_note_other_events(summary, download->filter);
    if (summary && summary->recording &&
        !(download->has_all_events && strcmp(summary->recording->kind, "stat") == 0))
        summary_advise(summary);
    return reply->kind_case == PMCD__REPLY__KIND_DATA
               ? output_write(download->output, reply->data.data, reply->data.len)
               : 0;
}

static int check_is_no_database(const char *path, struct error *error)
{
    struct stat status;
    struct error ignored;
    AUTO_CLOSE int fd = path ? file_open_regular(path, &status) : -1;
    return fd >= 0 && format_check_header(fd, path, &ignored) > 0
               ? fail(error, EEXIST,
                      "%s is a database, with recordings in it" CURE "name another file with -o",
                      path)
               : 0;
}

int export_to_output(struct source *source, const struct options *options, Pmcd__Export *request,
                     struct error *error)
{
    bool is_database = strcasecmp(request->format, "db") == 0;
    if (!is_database)
        TRY(check_is_no_database(options->output, error));
    AUTO_OUTPUT(output);
    TRY(output_open(&output, options->output,
                    is_database || strcasecmp(request->format, "pprof") == 0, error));
    struct download download = {&output, &options->filter, is_database};
    source->exports_to_file = output.draft;
    int result = source_call(source, WIRE_REQUEST(DUMP, dump, request),
                             &(struct reply_sink){write_reply, &download}, error);
    TRY(output_check(&output, error) ?: result);
    return output_finish(&output, error);
}

int command_export(struct options *options, struct error *error)
{
    if (!options->format || options->json)
        return fail_usage(error, "export needs --format " EXPORT_FORMATS "%s",
                          options->json     ? ", and has no JSON form"
                          : options->output ? ", since that file's name does not tell"
                                            : "");
    TRY(options_choose("--format", options->format, EXPORT_FORMATS, error));
    if (strcasecmp(options->format, "gmon") == 0)
        return export_gmon(options, error);
    if (options->program)
        return fail_usage(error,
                          "--program is for gmon" CURE "choose samples with --comm or --pid");
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &options->filter;
    request.format = (char *)options->format;
    request.weight = options->weight;
    AUTO_SOURCE source = {0};
    TRY(source_open(&source, options, error));
    return export_to_output(&source, options, &request, error);
}
