/* The commands that start and stop sampling. */
#include "base/log.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/json.h"
#include "pmcctl/session/session.h"

static void tell_end(const struct options *options, const Pmcd__Recording *recording)
{
    AUTO_FREE char *where = options->db_path ? mem_printf(" --db %s", options->db_path)
                            : options->socket_path
                                ? mem_printf(" --socket %s", options->socket_path)
                                : NULL;
    long long id = recording->id;
    struct short_text length = units_duration(recording->stopped_ns - recording->started_ns);
    if (options->json)
        json_print(json_of_recording(recording));
    if (options->quiet)
        return;
    if (strcmp(recording->kind, "stat") == 0)
        log_line("recording %lld: counted for %s; see 'pmcctl%s report %lld'", id, length.text,
                 where ?: "", id);
    else
        log_line("recording %lld: %s sample%s in %s, %s lost; see 'pmcctl%s report %lld'", id,
                 units_count((int64_t)recording->samples).text, recording->samples == 1 ? "" : "s",
                 length.text, units_count((int64_t)recording->lost).text, where ?: "", id);
}

static int show_end(struct session *session, const Pmcd__Recording *recording, struct error *error)
{
    (void)error;
    tell_end(session->options, recording);
    return 0;
}

int command_record(struct options *options, struct error *error)
{
    struct session session = {
        .options = options, .on_progress = session_show_progress, .on_end = show_end};
    return session_run(&session, error);
}

int command_stop(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    TRY(source_find(&source, options, error));
    if (!source.is_connected)
        return fail(error, ENOENT,
                    "there is no daemon to ask" CURE
                    "a recording made without one ends with Ctrl-C");
    source.doing = "storing the last samples";
    Pmcd__Stop request = PMCD__STOP__INIT;
    request.recording = options->filter.recording;
    AUTO_ANSWER answer = {0};
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(STOP, stop, &request), error));
    for (size_t i = 0; i < answer.recording->n_notices; i++)
        log_line("%s", answer.recording->notices[i]);
    tell_end(options, answer.recording);
    return 0;
}
