#include "bpf/kernel_names.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/embed.h"
#include "base/scope.h"
#include "base/text.h"

EMBED_BYTES(names_object, BPF_OBJECTS "/kernel_names.bpf.o");

static atomic_bool is_allowed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the rest */
static int program = -1;
static struct kernel_question *question;

void kernel_names_allow(void)
{
    is_allowed = true;
}

/* A failure stands until it is allowed again. */
static bool load(void)
{
    if (question || !atomic_exchange(&is_allowed, false))
        return question;
    struct bpf_object *object =
        bpf_object__open_mem(names_object, names_object_end - names_object, NULL);
    if (object && bpf_object__load(object) == 0)
        program =
            fcntl(bpf_program__fd(bpf_object__next_program(object, NULL)), F_DUPFD_CLOEXEC, 0);
    void *memory = program < 0 ? MAP_FAILED
                               : mmap(NULL, sizeof(*question), PROT_READ | PROT_WRITE, MAP_SHARED,
                                      bpf_object__find_map_fd_by_name(object, "questions"), 0);
    bpf_object__close(object);
    if (memory == MAP_FAILED)
        scope_close(&program);
    else
        question = memory;
    return question;
}

static bool ask(uint64_t address)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    question->address = address;
    return bpf_prog_test_run_opts(program, &options) == 0 && options.retval == 0;
}

static void read_answer(uint64_t address, struct kernel_name *found)
{
    char *rest = question->text, *name = strsep(&rest, "+");
    if (!rest)
        return;
    found->start = address - strtoull(rest, NULL, 16);
    text_copy(found->name, sizeof(found->name), name);
    text_copy(found->owner, sizeof(found->owner), strchr(rest, '[') ?: "");
}

/* A system call without arguments has one body for both kinds of program, under two names. */
static void prefer_64_bits(struct kernel_name *found)
{
    if (!text_starts(found->name, "__ia32_sys_"))
        return;
    memset(question->text, 0, sizeof(question->text));
    text_copy(stpcpy(question->text, "__x64"), sizeof(question->text) / 2,
              found->name + strlen("__ia32"));
    if (ask(0) && question->address == found->start)
        text_copy(found->name, sizeof(found->name), question->text);
}

bool kernel_names_find(uint64_t address, struct kernel_name *found)
{
    *found = (struct kernel_name){0};
    pthread_mutex_lock(&lock);
    bool has_answer = load() && ask(address);
    /* A function's padding is never run, but a call at the end of the one before returns there. */
    if (has_answer && text_starts(question->text, "__pfx_")) {
        read_answer(address, found);
        has_answer = ask(address = found->start - 1);
        *found = (struct kernel_name){0};
    }
    if (has_answer) {
        read_answer(address, found);
        prefer_64_bits(found);
    }
    pthread_mutex_unlock(&lock);
    return has_answer;
}
