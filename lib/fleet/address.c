#include "fleet/address.h"

#include <ctype.h>

#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "fleet/curl.h"

enum { LARGEST_CREDENTIALS = 4096, LARGEST_AUTHORITIES = 4 << 20 };

int address_check_name(const char *what, const char *name, struct error *error)
{
    bool is_plain = *name;
    for (const char *at = name; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || *at == '_' || *at == '-';
    return is_plain ? 0 : fail(error, EINVAL, "%s must be letters, digits, _ and -", what);
}

static void free_url(CURLU *url)
{
    libcurl.curl_url_cleanup(url);
}
DEFINE_CLEANUP(CURLU *, free_url)

/* A new string, or NULL if the URL has no such part. */
static char *get_part(CURLU *url, CURLUPart part)
{
    char *theirs = NULL;
    libcurl.curl_url_get(url, part, &theirs, 0);
    char *ours = mem_strdup(theirs);
    libcurl.curl_free(theirs);
    return ours;
}

/* A refusal never repeats the URL, which may hold a password. */
static int parse_url(struct address *address, const char *text, struct error *error)
{
    static const char database[] = "database=";
    TRY(libcurl_load(error));
    CLEANUP(free_urlp) CURLU *url = libcurl.curl_url();
    if (!url)
        return fail(error, ENOMEM, "out of memory");
    bool is_valid = libcurl.curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    AUTO_FREE char *scheme = get_part(url, CURLUPART_SCHEME),
                   *query = get_part(url, CURLUPART_QUERY),
                   *fragment = get_part(url, CURLUPART_FRAGMENT);
    /* In the text itself, since a password with a slash in it can defeat the parser. */
    const char *tail = text + strcspn(text, "?#");
    if (strchr(text, '@') || strcasestr(tail, "password=") || strcasestr(tail, "user="))
        return fail(error, EINVAL,
                    "anyone can see a command's arguments" CURE
                    "move the user and password from the URL to a file with the line "
                    "USER:PASSWORD, and name it with --credentials");
    if (!is_valid || !(text_equal(scheme, "http") || text_equal(scheme, "https")) || fragment ||
        !text_is_clean(text) || (query && !text_starts(query, database)))
        return fail(error, EINVAL,
                    "--clickhouse wants the server's HTTP address, such as http://db:8123 or "
                    "https://db:8443/?database=pmcd");
    libcurl.curl_url_set(url, CURLUPART_QUERY, NULL, 0);
    AUTO_FREE char *base = get_part(url, CURLUPART_URL);
    if (!base)
        return fail(error, ENOMEM, "out of memory");
    address->url = mem_printf("%s%s", base, text_ends(base, "/") ? "" : "/");
    address->database = mem_strdup(query ? query + strlen(database) : "pmcd");
    return address_check_name("the database's name", address->database, error);
}

static int read_credentials(struct address *address, const char *path, struct error *error)
{
    AUTO_BUFFER file = {0};
    int result = file_read(AT_FDCWD, path, LARGEST_CREDENTIALS, &file);
    if (result < 0)
        return fail(error, -result, "cannot read %s: %s" CURE "it must hold the line USER:PASSWORD",
                    path, strerror(-result));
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
        return fail(error, EINVAL, "cannot read %s: %s" CURE "--ca-file wants certificates in PEM",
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
