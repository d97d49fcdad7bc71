#include "db/privilege.h"

#include <fcntl.h>
#include <grp.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

enum { NOBODY = 65534 };

static bool can_read_as(uid_t uid, gid_t gid, const char *path)
{
    bool can =
        setegid(gid) == 0 && seteuid(uid) == 0 && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0;
    return seteuid(0) == 0 && setegid(0) == 0 && can;
}

int db_become_reader(const char *db_path, struct error *error)
{
    struct stat status;
    if (geteuid() == 0 && stat(db_path, &status) == 0 && setgroups(0, NULL) == 0) {
        uid_t uid = can_read_as(NOBODY, status.st_gid, db_path)          ? NOBODY
                    : can_read_as(status.st_uid, status.st_gid, db_path) ? status.st_uid
                                                                         : 0;
        if (setresgid(status.st_gid, status.st_gid, status.st_gid) < 0 ||
            setresuid(uid, uid, uid) < 0)
            return fail(error, errno,
                        "cannot give up root: %m" CURE
                        "start it as a user who can read the database");
    }
    if (geteuid() == 0)
        log_line("found no other user who can read %s, so this stays uid 0, without capabilities; "
                 "better start "
                 "it as a member of the file's group",
                 db_path);
    cap_t none = cap_init();
    bool has_dropped = cap_set_proc(none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    cap_free(none);
    return has_dropped ? 0 : fail(error, errno, "cannot give up capabilities: %m");
}
