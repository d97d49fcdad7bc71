#include "unit/support.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static uint64_t random_state;

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

void random_seed(uint64_t seed)
{
    random_state = seed;
}

/* SplitMix64 */
uint64_t random_below(uint64_t limit)
{
    uint64_t mixed = random_state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (mixed ^ mixed >> 31) % limit;
}

char *scratch_new(void)
{
    char *directory = mem_printf("%s/pmcd-unit-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
    require(mkdtemp(directory));
    return directory;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void scratch_remove(char *directory)
{
    assert_int_equal(nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    free(directory);
}

void scratch_write(const char *directory, const char *path, const char *text)
{
    AUTO_FREE char *full = mem_printf("%s/%s", directory, path);
    for (char *slash = full + strlen(directory); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(full, 0700);
        *slash = '/';
    }
    FILE *file = fopen(full, "we");
    require(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}
