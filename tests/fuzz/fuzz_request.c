/*
 * Requests, through the socket of a whole daemon that runs in this process on a scratch database.
 * They are built from the protocol's own description, so a new field is tried without a word here.
 */
#include <ftw.h>
#include <math.h>
#include <pthread.h>

int daemon_main(int argc, char **argv);
#define main daemon_main
#include "main.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include "fuzz/support.h"
#include "pmu/perf.h"

#define PICK(in, words) words[choose(in, LENGTH(words))]

static char scratch[] = "/tmp/pmcd-fuzz-XXXXXX";
static struct sockaddr_un address = {AF_UNIX};
static pthread_t daemon_thread;

/* The linker puts this in perf_open's place: whatever is asked, nothing else is measured. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_perf_open(struct perf_event_attr *attr, struct perf_place place, int group);
int __wrap_perf_open(struct perf_event_attr *attr, struct perf_place place, int group);
int __wrap_perf_open(struct perf_event_attr *attr, struct perf_place place, int group)
{
    bool is_own = !place.in_cgroup && (!place.tid || tgkill(getpid(), place.tid, 0) == 0);
    /* That one only owns a ring for the BPF program. */
    is_own |= attr->config == PERF_COUNT_SW_BPF_OUTPUT;
    return is_own && attr->type == PERF_TYPE_SOFTWARE ? __real_perf_open(attr, place, group)
                                                      : -EACCES;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void add_varint(struct buffer *out, uint64_t number)
{
    for (; number > 127; number >>= 7)
        buffer_add_value(out, uint8_t, (uint8_t)(number | 128));
    buffer_add_value(out, uint8_t, (uint8_t)number);
}

static void add_words(struct cursor *in, const char *field, struct buffer *out)
{
    static const struct {
        const char *field, *words[16];
    } vocabulary[] = {
        {"recording", {"seed", "1", "2", "other", "-1", "99999999999999999999"}},
        {"name", {"other", "12", "-x"}},
        {"format", {"folded", "pprof", "speedscope", "speedscope-timed", "firefox", "svg"}},
        {"focus", {"record_seed", "clock_read", "*", "main"}},
        {"labels", {"a", "=", "b"}},
        {"callers", {"record_seed", "clock_read", "*", "main", "::", "..", "(", "<", "operator"}},
        {"function", {"record_seed", "clock_read", "*", "main", "::", "..", "(", "<", "operator"}},
        {"program", {"fuzz_request", "libc.so.6", "/", "[vdso]"}},
        {"events",
         {"cpu-clock", "task-clock", "faults", "cs", ":u", ":k", ",", "{", "}", "r1a", "software/",
          "config=", "period=9", "/", "sched:"}},
        {"optional_events", {"cycles", "faults", "cs", "slots", ":W", ":P", ",", "{", "}", "a/b/"}},
        {"sql",
         {"SELECT * FROM ", "samples ", "stacks ", "frames ", "recordings ", "counts ", "gaps ",
          "JOIN ", "SELECT ", "zeroblob(1e9)", "1.5, NULL, x'00' ", "; ", "PRAGMA ", "DELETE FROM ",
          "EXPLAIN "}},
        {NULL, {"cpu-clock", "*", "[a-", "?", "/", "\\", "\xff"}},
    };
    size_t kind = 0, known = 0;
    while (vocabulary[kind].field && strcmp(vocabulary[kind].field, field) != 0)
        kind++;
    while (vocabulary[kind].words[known])
        known++;
    do {
        if (choose_rarely(in)) {
            choose_string(in, 40, out);
            buffer_truncate(out, out->len - 1);
        } else {
            buffer_add_text(out, vocabulary[kind].words[choose(in, known)]);
        }
    } while (choose(in, 2));
}

static uint64_t choose_value(struct cursor *in, const ProtobufCFieldDescriptor *field)
{
    static const uint64_t edges[] = {
        0, 1, 2, 3, 999, 10 * MILLISECOND, INT32_MAX, UINT32_MAX, INT64_MAX, INT64_MIN, UINT64_MAX};
    if (field->type == PROTOBUF_C_TYPE_ENUM || field->type == PROTOBUF_C_TYPE_BOOL)
        return choose_number(in, 8);
    bool is_id = strstr(field->name, "id") || strcmp(field->name, "under") == 0;
    return is_id && choose(in, 4) != 3 ? (uint64_t)getpid()
           : choose_rarely(in)         ? cursor_u64(in)
                                       : PICK(in, edges);
}

static void add_field(struct cursor *in, const ProtobufCFieldDescriptor *field, struct buffer *out)
{
    AUTO_BUFFER inner = {0};
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessageDescriptor *message = field->descriptor;
        for (unsigned count = message->n_fields ? choose(in, 8) : 0; count; count--)
            add_field(in, &message->fields[choose(in, message->n_fields)], &inner);
    } else if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES) {
        add_words(in, field->name, &inner);
    } else if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        static const double shares[] = {0, 1e-300, 0.01, 1, -1, 2, INFINITY, NAN};
        add_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_64BIT);
        buffer_add_value(out, double, PICK(in, shares));
        return;
    } else {
        add_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
        add_varint(out, choose_value(in, field));
        return;
    }
    add_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    add_varint(out, inner.len);
    buffer_add(out, buffer_text(&inner), inner.len);
}

static void add_request(struct buffer *out, const Pmcd__Request *request)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = wire_pack(&request->base, &size);
    buffer_add(out, bytes, size);
}

static struct buffer greeting(void)
{
    struct buffer out = {0};
    Pmcd__Hello hello = PMCD__HELLO__INIT;
    hello.protocol = WIRE_PROTOCOL;
    add_request(&out, WIRE_REQUEST(HELLO, hello, &hello));
    return out;
}

static unsigned count_requests(const struct buffer *bytes)
{
    unsigned count = 0;
    for (size_t at = 0; at + WIRE_HEADER <= bytes->len; count += at <= bytes->len)
        at += WIRE_HEADER + wire_length((const uint8_t *)bytes->at + at);
    return count;
}

static bool receive(int fd, void *to, size_t size)
{
    for (ssize_t got; size; size -= got, to = (char *)to + got)
        if ((got = TEMP_FAILURE_RETRY(read(fd, to, size))) <= 0)
            return false;
    return true;
}

typedef VEC(int64_t) recording_ids;

/* Each whole request must get its answer, unless an error ends the connection. Returns the errors.
 */
static unsigned ask_bytes(const struct buffer *bytes, recording_ids *mentioned)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    send(fd, bytes->at, bytes->len, MSG_NOSIGNAL);
    unsigned errors = 0;
    for (unsigned owed = count_requests(bytes); owed;) {
        uint8_t header[WIRE_HEADER];
        if (!receive(fd, header, sizeof(header))) {
            require(errors);
            break;
        }
        AUTO_FREE uint8_t *body = mem_alloc(wire_length(header) + 1);
        require(receive(fd, body, wire_length(header)));
        Pmcd__Reply *reply = pmcd__reply__unpack(NULL, wire_length(header), body);
        require(reply);
        bool is_error = reply->kind_case == PMCD__REPLY__KIND_ERROR;
        require(!is_error || *reply->error->message);
        errors += is_error;
        owed -= is_error || reply->kind_case == PMCD__REPLY__KIND_DONE;
        if (reply->kind_case == PMCD__REPLY__KIND_RECORDING && mentioned)
            vec_add(mentioned, reply->recording->id);
        pmcd__reply__free_unpacked(reply, NULL);
    }
    return errors;
}

static bool ask(const Pmcd__Request *request)
{
    AUTO_BUFFER bytes = greeting();
    add_request(&bytes, request);
    return ask_bytes(&bytes, NULL) == 0;
}

static bool stop(char *recording)
{
    Pmcd__Stop request = PMCD__STOP__INIT;
    request.recording = recording;
    return ask(WIRE_REQUEST(STOP, stop, &request));
}

/* So that queries have something to read. */
static void record_seed(void)
{
    Pmcd__Start start = PMCD__START__INIT;
    start.target = PMCD__START__TARGET__THREADS;
    start.ids = &(uint32_t){getpid()};
    start.events = &(char *){"cpu-clock"};
    start.n_ids = start.n_events = 1;
    start.name = "seed";
    start.detach = true;
    require(ask(WIRE_REQUEST(START, start, &start)));
    for (int64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + 10 * MILLISECOND;
         clock_read(CLOCK_THREAD_CPUTIME_ID) < end;) {
    }
    require(stop("seed"));
}

/* Puts things back, so that a finding depends on little but its own input. */
static void forget(const recording_ids *mentioned)
{
    vec_each(id, mentioned) {
        AUTO_FREE char *text = mem_printf("%lld", (long long)*id);
        Pmcd__Delete request = PMCD__DELETE__INIT;
        request.recording = text;
        stop(text);
        ask(WIRE_REQUEST(REMOVE, remove, &request));
    }
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter.recording = "seed";
    if (mentioned->len && !ask(WIRE_REQUEST(PS, ps, &filter)))
        record_seed();
}

static void *run_daemon(void *unused)
{
    AUTO_FREE char *path = mem_printf("%s/pmcd.conf", scratch);
    AUTO_FREE char *db = mem_printf("%s/pmc.db", scratch);
    FILE *file = fopen(path, "w");
    require(file);
    fputs("min_free = 0\nquery_time = 1s\nquery_memory = 32M\n", file);
    fclose(file);
    char *words[] = {"pmcd", "--config", path, "--db", db, "--socket", address.sun_path, NULL};
    require(daemon_main(LENGTH(words) - 1, words) == 0);
    return unused;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void end_daemon(void)
{
    raise(SIGTERM);
    pthread_join(daemon_thread, NULL);
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    if (*argc == 2 && strcmp((*argv)[1], INSPECT_ARGUMENT) == 0)
        inspector_main();
    return 0;
}

/* Not before the first input: by then libFuzzer has set its signal handlers, and ours stay. */
static void start_daemon(void)
{
    require(mkdtemp(scratch));
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/sock", scratch);
    require(pthread_create(&daemon_thread, NULL, run_daemon, NULL) == 0);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connect(probe, (struct sockaddr *)&address, sizeof(address)) < 0)
        usleep(1000);
    record_seed();
    atexit(end_daemon);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*address.sun_path)
        start_daemon();
    struct cursor in = cursor_over(data, size);
    AUTO_BUFFER bytes = choose_rarely(&in) ? (struct buffer){0} : greeting();
    for (unsigned count = 1 + choose(&in, 3); count; count--) {
        const ProtobufCMessageDescriptor *request = &pmcd__request__descriptor;
        AUTO_BUFFER body = {0};
        add_field(&in, &request->fields[choose(&in, request->n_fields)], &body);
        damage(&in, &body);
        buffer_add_value(&bytes, uint32_t, htobe32(body.len));
        buffer_add(&bytes, buffer_text(&body), body.len);
    }
    damage(&in, &bytes);

    recording_ids mentioned = {0};
    ask_bytes(&bytes, &mentioned);
    forget(&mentioned);
    vec_free(&mentioned);
    require(ask(WIRE_REQUEST(STATUS, status, WIRE_EMPTY)));
    return 0;
}
