#include "pmcctl/commands/commands.h"
#include "pmcctl/print/counts.h"
#include "pmcctl/session/session.h"

struct counting {
    struct session session; /* first, so that its callbacks can find the rest */
    struct interval_printer intervals;
};

static Pmcd__Filter filter_of(struct session *session)
{
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter.recording = session->id;
    return filter;
}

static int show_intervals(struct session *session, const Pmcd__Recording *recording,
                          struct error *error)
{
    const struct options *options = session->options;
    if (!options->start.interval_ns || options->json)
        return options->json || options->operand_count
                   ? 0
                   : session_show_progress(session, recording, error);
    return counts_show_intervals(&((struct counting *)session)->intervals, &session->source,
                                 options, filter_of(session), error);
}

static int show_totals(struct session *session, const Pmcd__Recording *recording,
                       struct error *error)
{
    Pmcd__Filter filter = filter_of(session);
    if (session->options->start.interval_ns && !session->options->json) {
        TRY(show_intervals(session, recording, error));
        putchar('\n');
    }
    return counts_show(&session->source, session->options, &filter, error);
}

int command_stat(struct options *options, struct error *error)
{
    int by = counts_parse_by(options, error);
    TRY(by);
    options->start.count = true;
    options->start.by = by;
    struct counting counting = {
        .session = {.options = options, .on_progress = show_intervals, .on_end = show_totals}};
    return session_run(&counting.session, error);
}
