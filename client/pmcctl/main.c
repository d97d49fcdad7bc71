#include "base/log.h"
#include "base/version.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/top/top_screen.h"
#include "pmcctl/print/output.h"
#include "pmcctl/print/streams.h"

#define LATEST "REC is an id or a name; left out, it is your latest recording.\n"

static const struct command commands[] = {
    {"record", "[-- COMMAND ARG...]", "sample a command, processes, threads, CPUs or everything",
     OPTIONS_TASKS | OPTIONS_TARGET | OPTIONS_SAMPLING | OPTIONS_CAPTURE, 0, -1, command_record,
     "It runs until COMMAND, the targets or the duration end, or Ctrl-C, and exits with\n"
     "COMMAND's status. Beside a target option, COMMAND only sets how long to measure.\n"
     "The default event is cycles, or cpu-clock where there is no PMU.\n"},
    {"stat", "[-- COMMAND ARG...]", "count events in a command, tasks, CPUs or a cgroup",
     OPTIONS_TASKS | OPTIONS_TARGET | OPTIONS_COUNTING | OPTIONS_OUTPUT, 0, -1, command_stat,
     "It ends as record does. 'pmcctl report' shows the counts again, also of a running\n"
     "recording. The default events are a clock, context switches, migrations, page\n"
     "faults and, with a PMU, cycles, instructions, branches and branch misses.\n"},
    {"stacks", "[PID]", "show where every thread is now", OPTIONS_TASKS | OPTIONS_STACKS, 0, 1,
     command_stacks,
     "No thread is stopped or traced. Equal stacks are shown once, the commonest first.\n"},
    {"stop", "[REC]", "end a recording, and wait until all of it is stored", 0, 0, 1, command_stop,
     "REC is an id or a name; left out, it is the only running recording.\n"},
    {"list", "", "list the recordings", OPTIONS_LABEL, 0, 0, command_list, ""},
    {"status", "", "show the daemon and what it is recording", 0, 0, 0, command_status, ""},
    {"report", "[REC]", "show where the time went",
     OPTIONS_ROWS | OPTIONS_REPORT | OPTIONS_TREE | OPTIONS_FILTER | OPTIONS_FLEET, 0, 1,
     command_report,
     LATEST "--by takes one or several of\n  function, module, line, process, thread, comm, cpu, "
            "cgroup, exe, service, unit,\n"
            "  container, host, time, syscall and field:NAME\n"
            "SELF is the share spent in a function itself, and TOTAL adds what it called.\n"},
    {"top", "[REC]", "watch where the time goes, live",
     OPTIONS_TOP | OPTIONS_CAPTURE | OPTIONS_FILTER | OPTIONS_NO_JSON, 0, 1, command_top,
     "It shows REC, or else a running recording of -p PIDS or of the whole machine. If\n"
     "there is none it makes one, and removes it at the end. Keys are on the screen.\n"},
    {"view", "[REC]", "open a recording in a browser", OPTIONS_NO_JSON, 0, 1, command_view,
     LATEST "It serves the page to you alone, on loopback, until Ctrl-C. It runs $BROWSER, or\n"
            "xdg-open if there is a display, and prints the address.\n"},
    {"annotate", "FUNCTION [REC]", "show a function's source lines and instructions, with shares",
     OPTIONS_ANNOTATE | OPTIONS_FILTER, 1, 2, command_annotate,
     LATEST "FUNCTION is a name, with or without its namespaces and parameters, or a glob.\n"
            "An application's can be given with their file, as 'Cart.price (cart.py)'.\n"},
    {"diff", "[BASE] [REC]", "compare two recordings, or two windows of one",
     OPTIONS_ROWS | OPTIONS_DIFF | OPTIONS_TREE | OPTIONS_OUTPUT | OPTIONS_FILTER | OPTIONS_FLEET,
     0, 2, command_diff,
     "Either can be a FILE, or FILE:REC. --fail-above also fails on a crash or another status.\n"
     "REC, left out, is your latest, and filters apply to both sides. With --base-since\n"
     "or --base-until, one recording is enough, and --since and --until are for the\n"
     "second side alone. A ~ marks a change that is within sampling noise.\n"},
    {"changes", "[REC]", "find spikes and lasting shifts, and who is behind them",
     OPTIONS_CHANGES | OPTIONS_FILTER, 0, 1, command_changes,
     LATEST "Each has its service, its function and the command that shows it. A shorter time\n"
            "is searched in finer steps.\n"},
    {"ps", "[REC]", "show the process tree, with each one's share", OPTIONS_FILTER, 0, 1,
     command_ps, LATEST},
    {"export", "[REC]", "write a profile for another tool",
     OPTIONS_EXPORT | OPTIONS_OUTPUT | OPTIONS_FILTER | OPTIONS_FLEET | OPTIONS_NO_JSON, 0, 1,
     command_export,
     LATEST "Without --format, the ending of -o tells it, as in flame.svg or cpu.pb.gz.\n"},
    {"query", "SQL", "run one read-only SQL statement", OPTIONS_CSV, 1, 1, command_query,
     "The views are recordings, events, processes, threads, mappings, samples, stacks,\n"
     "frames, frees, counts, summaries, bursts, losses and gaps.\n'PRAGMA table_info(samples)' "
     "lists one's "
     "columns.\n"},
    {"resolve", "[REC]", "name a recording again, once debug files are installed", 0, 0, 1,
     command_resolve,
     LATEST "The programs must still be where they were. With DEBUGINFOD_URLS set, missing debug\n"
            "files are fetched from those servers.\n"},
    {"delete", "REC...", "remove recordings", 0, 1, INT32_MAX, command_delete, ""},
    {"events", "[PATTERN]", "list events, and whether each opens here", 0, 0, 1, command_events,
     "PATTERN is a part of a name, a glob, or a source such as software or tracepoint.\n"},
    {"doctor", "", "check what works on this machine, and say how to cure the rest", OPTIONS_DOCTOR,
     0, 0, command_doctor,
     "It exits with 1 if a check fails; a warning means that some feature is missing.\n"},
    {0},
};

static void print_help(const struct command *command)
{
    if (command) {
        printf("Usage: pmcctl %s [OPTION]... %s\n\nTo %s.\n%s\n", command->name, command->operands,
               command->summary, command->details);
        flags_print(command->groups);
        return;
    }
    puts("Usage: pmcctl [--socket PATH | --db PATH | --clickhouse URL] COMMAND [OPTION]...\n");
    for (command = commands; command->name; command++)
        printf("  %-8s %s\n", command->name, command->summary);
    puts("");
    flags_print(OPTIONS_FLEET);
    puts("\nWith no daemon running, it records to ./pmc.db and reads from there.\n"
         "'pmcctl COMMAND --help' tells more. To begin:\n"
         "  pmcctl record -- PROGRAM ARG... && pmcctl report");
}

static int run(struct options *options, struct error *error)
{
    if (options->wants_help)
        print_help(options->command);
    else if (options->wants_version)
        puts("pmcctl " PMCD_VERSION);
    else
        return options->command->run(options, error);
    return 0;
}

static void end_without_memory(void)
{
    output_remove_draft();
    top_screen_close();
    fputs("pmcctl: out of memory; narrow the request with --since and --until, or allow more "
          "memory ('ulimit -a' shows the limits)\n",
          stderr);
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    mem_on_exhaustion = end_without_memory;
    streams_prepare();
    CLEANUP(options_release) struct options options;
    struct error error;
    int result = options_parse(&options, commands, argc, argv, &error);
    bool is_misused = result < 0;
    if (!is_misused)
        result = run(&options, &error);
    if (result >= 0)
        result = streams_finish(&error) ?: result;
    if (is_misused || (result < 0 && error.id == ERROR_USAGE)) {
        log_line("%s; see 'pmcctl %s%s--help'", ERROR_TEXT(&error),
                 options.command ? options.command->name : "", options.command ? " " : "");
        return EXIT_USAGE;
    }
    if (result < 0)
        log_line("%s", ERROR_TEXT(&error));
    return result < 0 ? EXIT_FAILURE : result;
}
