#include "pmcctl/session/session.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "pmcctl/print/json.h"
#include "pmcctl/session/heap_library.h"
#include "pmcctl/source/progress.h"
#include "pmcd/link.h"

static int open_source(struct session *session, struct error *error)
{
    struct source *source = &session->source;
    TRY(source_find(source, session->options, error));
    if (source->is_connected)
        return 0;
    if (session->options->start.temporary && !session->options->db_path)
        return source_start_scratch_daemon(source, error);
    if (session->options->start.detach)
        return fail(error, ENOTSUP,
                    "%s needs a daemon that stays" CURE "start one with 'systemctl start pmcd'",
                    session->options->start.persist ? "--persist" : "--detach");
    TRY(source_start_daemon(source, error));
    if (!session->options->quiet)
        log_line("%srecording to %s with a private pmcd",
                 session->options->db_path ? "" : "no daemon is running; ", source->db_path);
    return 0;
}

int session_show_progress(struct session *session, const Pmcd__Recording *recording,
                          struct error *error)
{
    (void)error;
    if (session->options->quiet || !progress_is_seen())
        return 0;
    fprintf(stderr, "\033[Krecording %s: %llds", session->id,
            (long long)((clock_unix() - recording->started_ns) / SECOND));
    if (!session->options->start.count)
        fprintf(stderr, ", %s samples, %s lost", units_count((int64_t)recording->samples).text,
                units_count((int64_t)recording->lost).text);
    /* With the cursor at the line's start, a command's own output writes over it. */
    fputc('\r', stderr);
    session->shows_progress = true;
    return 0;
}

/* stat shows them with its counts. */
static void tell_notices(struct session *session, const Pmcd__Recording *recording)
{
    const Pmcd__Start *start = &session->options->start;
    if (session->options->quiet)
        return;
    if (session->shows_progress && session->notices_told < recording->n_notices)
        fputs("\033[K", stderr);
    while (
        session->notices_told < recording->n_notices &&
        (!start->count || start->detach || session->options->json || session->options->separator))
        log_line("%s", recording->notices[session->notices_told++]);
}

int session_check_capture(const Pmcd__Start *start, const Pmcd__Recording *recording,
                          struct error *error)
{
    if (start->capture != PMCD__START__CAPTURE__CAPTURE_BPF ||
        strcmp(recording->capture, "bpf") == 0)
        return 0;
    return fail(error, ENOTSUP,
                "this daemon has no BPF capture" CURE
                "upgrade and restart pmcd, or leave out --capture bpf");
}

static int check_daemon(const Pmcd__Start *start, const Pmcd__Recording *recording,
                        struct error *error)
{
    if (start->n_optional_events && !recording->knows_optional_events)
        return fail(error, ENOTSUP,
                    "this daemon is too old for -d and -M" CURE
                    "upgrade and restart pmcd, or name the events with -e");
    return session_check_capture(start, recording, error);
}

static int start(struct session *session, struct answer *answer, struct error *error)
{
    struct options *options = session->options;
    Pmcd__Start request = options->start;
    AUTO_FREE ProtobufCBinaryData *words = mem_zeroed(options->operand_count, sizeof(*words));
    /* Only to describe it, so a huge command line need not fit the request. */
    for (size_t bytes = 0; (int)request.n_command < options->operand_count && bytes < WIRE_CHUNK;
         request.n_command++) {
        words[request.n_command] = wire_bytes(options->operands[request.n_command]);
        bytes += words[request.n_command].len + 1;
    }
    request.command = words;
    request.command_pid = session->launch.pid;
    request.watch = true;
    if (!options->target_flag)
        request.target = PMCD__START__TARGET__COMMAND;
    request.is_delayed = options->delay_ns && !options->target_flag;
    TRY(answer_fetch(answer, &session->source, WIRE_REQUEST(START, start, &request), error));
    snprintf(session->id, sizeof(session->id), "%lld", (long long)answer->recording->id);
    return 0;
}

static int conclude(struct session *session, const Pmcd__Recording *recording, struct error *error)
{
    session->is_over = true;
    if (session->shows_progress)
        fputs("\033[K", stderr);
    tell_notices(session, recording);
    if (strcmp(recording->state, "stopped") != 0)
        return fail(error, EIO, "%s", recording->end_reason);
    return session->on_end ? session->on_end(session, recording, error) : 0;
}

static int stop(struct session *session, bool command_ended, struct error *error)
{
    Pmcd__Stop request = PMCD__STOP__INIT;
    request.recording = session->id;
    if (command_ended) {
        request.command_case = PMCD__STOP__COMMAND_EXIT_CODE;
        request.exit_code = session->launch.exit_code;
    }
    AUTO_ANSWER answer = {0};
    session->source.doing = session->options->quiet ? NULL : "storing the last samples";
    int result = answer_fetch(&answer, &session->source, WIRE_REQUEST(STOP, stop, &request), error);
    session->source.doing = NULL;
    /* It may have ended by itself just before we asked. */
    const Pmcd__Recording *ended =
        session->source.ended ? session->source.ended->ended : answer.recording;
    return ended ? conclude(session, ended, error) : result;
}

/* A recording that was refused, or whose command never ran, is not left behind. */
static void discard(struct session *session)
{
    struct error ignored;
    session->on_end = NULL;
    stop(session, false, &ignored);
    Pmcd__Delete request = PMCD__DELETE__INIT;
    request.recording = session->id;
    source_call(&session->source, WIRE_REQUEST(REMOVE, remove, &request), NULL, &ignored);
}

static int hear_daemon(struct session *session, struct error *error)
{
    CLEANUP(wire_free_replyp) Pmcd__Reply *reply = NULL;
    TRY(link_receive(session->source.socket, &reply, error));
    if (reply->kind_case == PMCD__REPLY__KIND_PROGRESS) {
        /* With a command they wait for the end, so as not to get lost among its output. */
        if (!session->options->operand_count)
            tell_notices(session, reply->progress);
        TRY(session->on_progress(session, reply->progress, error));
    }
    /* If that asked the daemon something, the end may have come among the replies. */
    const Pmcd__Reply *end = session->source.ended ?: reply;
    if (end->kind_case != PMCD__REPLY__KIND_ENDED)
        return 0;
    TRY(conclude(session, end->ended, error));
    if (!launch_reap(&session->launch, false))
        log_line("the recording ended because %s; waiting for the command", end->ended->end_reason);
    return 0;
}

/* Returns whether to stop. With a command, its end decides that, so its last moments are measured.
 */
static bool hear_signal(struct session *session, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof(signal)) != sizeof(signal))
        return false;
    session->is_interrupted |= signal.ssi_signo != SIGCHLD;
    if (!session->options->operand_count)
        return signal.ssi_signo != SIGCHLD;
    /* The terminal's signals have reached the command as well. */
    if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL && session->launch.pid)
        kill(session->launch.pid, (int)signal.ssi_signo);
    return launch_reap(&session->launch, false);
}

static int watch(struct session *session, int signals, struct error *error)
{
    int result = 0;
    for (bool stopping = false; !stopping;) {
        bool is_recording = !session->is_over && result == 0;
        if (!is_recording && !session->launch.pid)
            return result;
        struct pollfd ready[] = {{signals, POLLIN, 0},
                                 {is_recording ? session->source.socket : -1, POLLIN, 0}};
        poll(ready, LENGTH(ready), -1);
        if (ready[1].revents)
            result = hear_daemon(session, error);
        else if (ready[0].revents)
            stopping = hear_signal(session, signals);
    }
    return session->is_over || result ? result
                                      : stop(session, session->options->operand_count, error);
}

static int cannot_run(const struct error *error)
{
    log_line("%s", ERROR_TEXT(error));
    return error->code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* Returns whether there is still something to measure. */
static bool wait_for_delay(struct session *session, int signals)
{
    for (int64_t end = clock_monotonic() + session->options->delay_ns; clock_monotonic() < end;)
        if (poll(&(struct pollfd){signals, POLLIN, 0}, 1, clock_timeout_ms(end)) > 0 &&
            hear_signal(session, signals))
            return false;
    return true;
}

static int run_once(struct session *session, int signals, const sigset_t *mask, struct error *error)
{
    struct options *options = session->options;
    const char *program = options->operand_count ? options->operands[0] : NULL;
    session->runs++;
    session->is_over = false;
    wire_free_reply(TAKE(session->source.ended));
    if (program)
        TRY(launch_hold(&session->launch, options->operands, mask,
                        session->command_stdout ?: STDOUT_FILENO, error));

    bool runs_first = program && options->delay_ns;
    if (runs_first && launch_release(&session->launch, program, error) < 0)
        return cannot_run(error);
    if (!wait_for_delay(session, signals)) {
        log_line("it ended within the delay of -D, so nothing was measured");
        return session->launch.exit_code ?: EXIT_FAILURE;
    }
    AUTO_ANSWER started = {0};
    int result = start(session, &started, error);
    if (result < 0 && runs_first) { /* it is not ours to end */
        session->is_over = true;
        watch(session, signals, error);
    }
    TRY(result);
    if (check_daemon(&options->start, started.recording, error) < 0) {
        discard(session);
        return error->code;
    }
    tell_notices(session, started.recording);
    if (program && !runs_first && launch_release(&session->launch, program, error) < 0) {
        discard(session);
        return cannot_run(error);
    }
    if (options->start.detach) {
        if (options->json)
            json_print(json_of_recording(started.recording));
        else
            puts(session->id);
        return 0;
    }
    if (!program && !options->start.duration_ns && !options->quiet && isatty(STDERR_FILENO))
        log_line("recording %s has begun; Ctrl-C ends it", session->id);
    result = watch(session, signals, error);
    if (result < 0 && session->launch.exit_code)
        log_line("%s", ERROR_TEXT(error));
    return session->launch.exit_code ?: result;
}

static int run(struct session *session, struct error *error)
{
    struct options *options = session->options;
    const char *program = options->operand_count ? options->operands[0] : NULL;
    if (program && launch_check(program, error) < 0)
        return cannot_run(error);
    AUTO_FREE char *heap_library = NULL;
    bool measures_command = program && !options->target_flag;
    TRY(heap_library_find(&options->start, measures_command, &heap_library, error));
    TRY(open_source(session, error));
    options->start.heap_library = heap_library ?: "";
    if (heap_library && measures_command)
        TRY(heap_library_preload(heap_library, program, options->start.frequency, error));

    sigset_t heard, before;
    sigemptyset(&heard);
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD};
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        struct sigaction action;
        /* Under nohup, a hang-up must not end it. */
        if (numbers[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) < 0 ||
            action.sa_handler != SIG_IGN)
            sigaddset(&heard, numbers[i]);
    }
    sigprocmask(SIG_BLOCK, &heard, &before);
    AUTO_CLOSE int signals = signalfd(-1, &heard, SFD_CLOEXEC);
    if (signals < 0)
        return fail(error, errno, "cannot watch for signals: %m");
    int status = 0;
    do
        status = run_once(session, signals, &before, error) ?: status;
    while (status >= 0 && session->on_end && session->is_over && !session->is_interrupted &&
           session->runs < options->repeats);
    struct error second;
    int shown =
        session->on_last_run ? session->on_last_run(session, status < 0 ? &second : error) : 0;
    return status < 0 ? status : shown ?: status;
}

int session_run(struct session *session, struct error *error)
{
    if (!session->options->target_flag && !session->options->operand_count)
        return fail_usage(error, "name what to measure: -- COMMAND, -p PID or NAME, --under PID, "
                                 "-t TID, -u USER, -G CGROUP, -C CPUS, or -a for everything");
    int result = run(session, error);
    launch_abandon(&session->launch);
    /* A held command shares our socket until it is gone, and a private daemon waits for that. */
    source_close(&session->source);
    return result;
}
