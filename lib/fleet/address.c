#include "fleet/address.h"

#include <ctype.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

enum { LARGEST_CREDENTIALS = 4096, LARGEST_AUTHORITIES = 4 << 20 };

int address_check_name(const char *what, const char *name, struct error *error)
{
    bool is_plain = *name;
    for (const char *at = name; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || *at == '_' || *at == '-';
    return is_plain ? 0 : fail(error, EINVAL, "%s must be letters, digits, _ and -", what);
}

/* A refusal never repeats the URL, which may hold a password. */
static int parse_url(struct address *address, const char *url, struct error *error)
{
    static const char database[] = "?database=";
    size_t scheme = strncasecmp(url, "http://", 7) == 0    ? 7
                    : strncasecmp(url, "https://", 8) == 0 ? 8
                                                           : 0;
    const char *query = url + strcspn(url, "?#");
    if (strchr(url, '@') || strcasestr(query, "password=") || strcasestr(query, "user="))
        return fail(error, EINVAL,
                    "anyone can see a command's arguments; move the user and password from the URL "
                    "to a file with the line USER:PASSWORD, and name it with --credentials");
    if (!scheme || url + scheme == query || url[scheme] == '/' || !text_is_clean(url) ||
        strchr(url, ' ') || (*query && !text_starts(query, database)))
        return fail(error, EINVAL,
                    "--clickhouse wants the server's HTTP address, such as http://db:8123 or "
                    "https://db:8443/?database=pmcd");
    address->url = mem_printf("%.*s%s", (int)(query - url), url, query[-1] == '/' ? "" : "/");
    address->database = mem_strdup(*query ? query + strlen(database) : "pmcd");
    return address_check_name("the database's name", address->database, error);
}

static int read_credentials(struct address *address, const char *path, struct error *error)
{
    AUTO_BUFFER file = {0};
    int result = file_read(AT_FDCWD, path, LARGEST_CREDENTIALS, &file);
    if (result < 0)
        return fail(error, -result, "cannot read %s: %s; it must hold the line USER:PASSWORD", path,
                    strerror(-result));
    /* Editors add a byte order mark and line ends. Blanks may be part of a password. */
    const char *line = buffer_text(&file);
    if (file.at && text_starts(file.at, "\xef\xbb\xbf"))
        line = file.at + 3;
    line += strspn(line, " \t\r\n");
    const char *end = line + strcspn(line, "\r\n"), *colon = memchr(line, ':', end - line);
    if (!colon || colon == line || end[strspn(end, " \t\r\n")] ||
        strlen(buffer_text(&file)) != file.len)
        return fail(error, EINVAL, "%s must hold just one line, USER:PASSWORD, in UTF-8", path);
    address->user = mem_strndup(line, colon - line);
    address->password = mem_strndup(colon + 1, end - colon - 1);
    struct stat status;
    if (*address->password && stat(path, &status) == 0 && (status.st_mode & S_IROTH))
        log_line("every user can read the password in %s; chmod o-r it", path);
    return 0;
}

int address_read(struct address *address, const struct address_flags *flags, struct error *error)
{
    TRY(parse_url(address, flags->url, error));
    address->timeout_ns = flags->timeout_ns ?: 15 * MINUTE;
    if (flags->credentials_path)
        TRY(read_credentials(address, flags->credentials_path, error));
    int result = flags->ca_path ? file_read(AT_FDCWD, flags->ca_path, LARGEST_AUTHORITIES,
                                            &address->authorities)
                                : 0;
    if (result < 0 || (flags->ca_path && !address->authorities.len))
        return fail(error, EINVAL, "cannot read %s: %s; --ca-file wants certificates in PEM",
                    flags->ca_path, result ? strerror(-result) : "it is empty");
    return 0;
}

void address_release(struct address *address)
{
    free(address->url);
    free(address->database);
    free(address->user);
    free(address->password);
    buffer_free(&address->authorities);
}
