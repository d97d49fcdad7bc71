#include "db/wal_demand.h"

#include <fcntl.h>

#include "base/mem.h"
#include "base/scope.h"

static int open_wal(const char *db_path, int mode)
{
    AUTO_FREE char *path = mem_printf("%s-wal", db_path);
    /* A link could lead to the database, whose locks closing it would drop. */
    return open(path, mode | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* If this fails, our readers are waited for as any others are. */
void wal_demand_raise(struct wal_demand *demand, const char *db_path, enum wal_demand_kind kind)
{
    if (demand->is_raised)
        return;
    *demand = (struct wal_demand){true, open_wal(db_path, O_WRONLY)};
    if (demand->fd >= 0)
        fcntl(demand->fd, F_OFD_SETLK,
              &(struct flock){.l_type = F_WRLCK, .l_start = kind, .l_len = 1});
}

void wal_demand_withdraw(struct wal_demand *demand)
{
    if (demand->is_raised)
        scope_close(&demand->fd);
    demand->is_raised = false;
}

bool wal_demand_is_raised(const char *db_path, enum wal_demand_kind kind)
{
    AUTO_CLOSE int fd = open_wal(db_path, O_RDONLY);
    struct flock lock = {.l_type = F_RDLCK, .l_start = kind, .l_len = 1};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
