/*
 * Paths as clean text that leads back to the file. Cleaning alone loses that, since a name may hold
 * the four characters "\xff" as well as that byte.
 */
#pragma once

/*
 * A new string; NULL stays NULL. It is what text_clean gives, also for systemd's "a\x2db", unless
 * that would stand for another path: then a backslash that looks like an escape's becomes "\x5c".
 */
char *path_escape(const char *path);
/*
 * A new string: the inverse of path_escape. Format 1 never escaped a backslash, so where this path
 * does not exist, `text` as it stands is worth a try.
 */
char *path_restore(const char *text);
/* A new string: whichever of those two exists, or else the first. */
char *path_find(const char *text);
