/*
 * visit: reads lines of "PATH OFFSET...", and has each offset of that file show up in a sample of
 * page faults, as a return address in a chain of frame pointers. None of the file's code is run.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../spin.h"

enum { CHAIN = 100 };

struct record {
    const struct record *caller;
    const char *return_address;
};

SEPARATE static void touch(volatile char *page)
{
    *page = 1;
}

SEPARATE static void fault_under(const struct record *chain)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile struct record *own = __builtin_frame_address(0);
    const struct record *caller = own->caller;
    own->caller = chain;
    touch(page);
    own->caller = caller;
    munmap(page, 1);
}

int main(void)
{
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        int fd = open(strtok(line, " "), O_RDONLY);
        char *code = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
        if (code == MAP_FAILED)
            return 1;
        for (const char *word = strtok(NULL, " \n"); word;) {
            struct record chain[CHAIN];
            size_t count = 0;
            for (; word && count < CHAIN; count++, word = strtok(NULL, " \n"))
                chain[count] =
                    (struct record){&chain[count + 1], code + strtol(word, NULL, 10) + 1};
            chain[count - 1].caller = NULL;
            fault_under(chain);
        }
        close(fd);
    }
    return 0;
}
