#include <spawn.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/intern.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"

/* Local files, then fetched debug files, then the supplements that those turn out to need. */
enum { MAX_PASSES = 3 };

struct fetching {
    struct intern asked;
    VEC(char *) files;
};

static void fetching_release(struct fetching *fetching)
{
    intern_free(&fetching->asked);
    vec_each(file, &fetching->files)
        free(*file);
    vec_free(&fetching->files);
}

/* The caller fetches, with its own settings and cache: the daemon never uses the network. */
static int fetch(struct fetching *fetching, char *build_id, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(error, errno, "cannot create a pipe: %m");
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, writer, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *arguments[] = {"debuginfod-find", "debuginfo", build_id, NULL};
    pid_t pid;
    int result = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ), status = 1;
    posix_spawn_file_actions_destroy(&actions);
    if (result)
        return fail(error, result,
                    "DEBUGINFOD_URLS is set, but debuginfod-find cannot be run (%s)" CURE
                    "install the debuginfod package, or unset it",
                    strerror(result));
    scope_close(&writer);
    AUTO_BUFFER path = {0};
    file_read_fd(reader, PATH_MAX, &path);
    waitpid(pid, &status, 0);
    if (status == 0 && path.len)
        vec_add(&fetching->files, mem_strndup(path.at, strcspn(path.at, "\n")));
    return 0;
}

static int fetch_missing(struct fetching *fetching, const struct answer *answer,
                         struct error *error)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    vec_each(row, &answer->rows) {
        AUTO_FREE char *id = answer_text(answer, *row, "missing_id");
        size_t known = fetching->asked.items.len;
        if (servers && *servers && *id && !id[strspn(id, "0123456789abcdef")] &&
            intern_text(&fetching->asked, id) > known)
            TRY(fetch(fetching, id, error));
    }
    return 0;
}

static const char *describe(const struct answer *answer, const Pmcd__Row *row)
{
    AUTO_FREE char *outcome = answer_text(answer, row, "outcome");
    if (strcmp(outcome, "read") == 0)
        return answer_value(answer, row, "missing_id") ? "no debug file" : "read";
    return strcmp(outcome, "gone") == 0      ? "file is gone"
           : strcmp(outcome, "changed") == 0 ? "another build"
                                             : "unreadable";
}

static void print_outcome(const struct answer *answer, int64_t improved)
{
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, ">ADDRESSES OUTCOME FILE");
    vec_each(row, &answer->rows) {
        grid_add(&grid, "%s", units_count(answer_integer(answer, *row, "addresses")).text);
        grid_add(&grid, "%s", describe(answer, *row));
        grid_take(&grid, answer_text(answer, *row, "path"));
    }
    grid_print(&grid, stdout);
    print_line("%s addresses of recording %lld have better names now", units_count(improved).text,
               (long long)answer->recording->id);
}

int command_resolve(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    CLEANUP(fetching_release) struct fetching fetching = {0};
    TRY(source_open_for_change(&source, options, error));
    char id[24];
    int64_t improved = 0;
    Pmcd__Resolve request = PMCD__RESOLVE__INIT;
    request.recording = options->filter.recording;
    for (int pass = 0; pass < MAX_PASSES && (!pass || fetching.files.len > request.n_debug_files);
         pass++) {
        request.debug_files = fetching.files.at;
        request.n_debug_files = fetching.files.len;
        answer_release(&answer);
        TRY(answer_fetch(&answer, &source, WIRE_REQUEST(RESOLVE, resolve, &request), error));
        snprintf(request.recording = id, sizeof(id), "%lld", (long long)answer.recording->id);
        vec_each(row, &answer.rows)
            improved += answer_integer(&answer, *row, "improved");
        TRY(fetch_missing(&fetching, &answer, error));
    }
    if (!options->json) {
        print_outcome(&answer, improved);
        return 0;
    }
    json_object *object = json_object_new_object();
    json_put_integer(object, "recording", answer.recording->id);
    json_put_integer(object, "improved", improved);
    json_print_with_rows(object, &answer);
    return 0;
}
