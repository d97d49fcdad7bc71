#include "pmcctl/export.h"

#include <sys/stat.h>

#include "base/file.h"
#include "pmcctl/answer.h"
#include "pmcctl/commands.h"
#include "pmcctl/summary.h"

struct output {
    int fd;
    char *draft, *path; /* the draft becomes the file only when it is whole */
    const Pmcd__Filter *filter;
};

static int open_output(struct output *output, const char *path, struct error *error)
{
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (!path || strcmp(path, "-") == 0) {
        output->fd = dup(STDOUT_FILENO);
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        output->path = realpath(path, NULL) ?: mem_strdup(path);
        AUTO_FREE char *draft = mem_printf("%s.XXXXXX", output->path);
        mode_t mask = umask(0);
        umask(mask);
        if ((output->fd = mkostemp(draft, O_CLOEXEC)) >= 0) {
            fchmod(output->fd, exists ? status.st_mode & 0777 : 0666 & ~mask);
            output->draft = TAKE(draft);
        }
    }
    return output->fd < 0 ? fail(error, errno, "cannot write %s: %m; name another place with -o",
                                 path ?: "the output")
                          : 0;
}

static void close_output(struct output *output)
{
    scope_close(&output->fd);
    if (output->draft)
        unlink(output->draft);
    free(output->draft);
    free(output->path);
}

static int write_reply(void *context, const Pmcd__Reply *reply)
{
    const struct output *output = context;
    if (reply->kind_case == PMCD__REPLY__KIND_SUMMARY && reply->summary->recording) {
        summary_note_other_events(reply->summary, output->filter);
        summary_advise(reply->summary);
    }
    return reply->kind_case == PMCD__REPLY__KIND_DATA
               ? file_write_all(output->fd, reply->data.data, reply->data.len)
               : 0;
}

int command_export(struct options *options, struct error *error)
{
    if (!options->format || options->json)
        return fail_usage(error, "export needs --format folded%s",
                          options->json ? ", and has no JSON form" : "");
    TRY(options_choose("--format", options->format, "folded", error));
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &options->filter;
    request.format = (char *)options->format;
    request.weight = options->weight;
    return export_to_output(options, &request, error);
}

int export_to_output(const struct options *options, Pmcd__Export *request, struct error *error)
{
    AUTO_SOURCE source = {0};
    CLEANUP(close_output) struct output output = {.fd = -1, .filter = &options->filter};
    TRY(source_open(&source, options, error));
    TRY(open_output(&output, options->output, error));
    TRY(source_call(&source, WIRE_REQUEST(DUMP, dump, request),
                    &(struct reply_sink){write_reply, &output}, error));
    if (close(take_fd(&output.fd)) < 0 || (output.draft && rename(output.draft, output.path) < 0))
        return fail(error, errno, "cannot write %s: %m", options->output ?: "the output");
    free(TAKE(output.draft));
    return 0;
}
