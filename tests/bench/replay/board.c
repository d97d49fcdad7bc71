#include "bench/replay/board.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/scope.h"

void give_up(const char *what)
{
    log_line("the replay cannot %s (last error: %m)", what);
    exit(1);
}

struct board *board_open(const char *path)
{
    AUTO_CLOSE int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    need(fd >= 0 && ftruncate(fd, sizeof(struct board)) == 0, "open $" BOARD_VARIABLE);
    void *board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    need(board != MAP_FAILED, "map its board");
    return board;
}
