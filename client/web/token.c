#include "web/token.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/scope.h"

enum { RANDOM_BYTES = 24, LONGEST = 1024, SHORTEST_SAFE = 16 };

/* Under another name first, so that a crash cannot leave an empty one. */
static int create(const char *path, struct error *error)
{
    unsigned char bytes[RANDOM_BYTES];
    if (RAND_bytes(bytes, sizeof(bytes)) != 1)
        return fail(error, EIO, "cannot get random bytes" CURE "write a token to %s yourself",
                    path);
    AUTO_BUFFER text = {0};
    for (size_t i = 0; i < sizeof(bytes); i++)
        buffer_printf(&text, "%02x%s", bytes[i], i + 1 < sizeof(bytes) ? "" : "\n");
    AUTO_FREE char *draft = mem_printf("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    int result =
        fd < 0 || file_write_all(fd, text.at, text.len) < 0 || fsync(fd) < 0 ||
                link(draft, path) < 0
            ? fail(error, errno,
                   "cannot create %s: %m" CURE "name a writable place with --token-file", path)
            : 0;
    if (fd >= 0)
        unlink(draft);
    if (result == 0)
        log_line("created a token in %s", path);
    return result;
}

int token_load(struct token *token, const char *path, bool creates, struct error *error)
{
    if (creates && access(path, F_OK) < 0)
        TRY(create(path, error));
    AUTO_BUFFER text = {0};
    int result = file_read(AT_FDCWD, path, LONGEST, &text);
    if (result < 0)
        return fail(error, -result,
                    "cannot read the token in %s (%s)" CURE "--create-token makes one", path,
                    strerror(-result));
    struct cursor in = cursor_over(buffer_text(&text), text.len);
    cursor_accept(&in, "\xef\xbb\xbf");
    while (in.left && isspace(in.at[in.left - 1]))
        in.left--;
    while (in.left && isspace(*in.at))
        cursor_u8(&in);
    bool is_word = in.left;
    for (size_t i = 0; i < in.left; i++)
        is_word &= isgraph(in.at[i]) != 0;
    if (!is_word)
        return fail(error, EINVAL,
                    "%s must hold one word of ASCII, and nothing else" CURE
                    "remove it, and use --create-token",
                    path);
    struct stat status;
    if (in.left < SHORTEST_SAFE)
        log_line("the token in %s is short enough to guess; --create-token makes a good one", path);
    if (stat(path, &status) == 0 && (status.st_mode & S_IROTH))
        log_line("anyone on this machine can read the token in %s; chmod 600 it", path);
    SHA256(in.at, in.left, token->digest);
    explicit_bzero(text.at, text.len);
    return 0;
}

bool token_admits(const struct token *token, const char *authorization)
{
    const char *given = authorization ? strchr(authorization, ' ') : NULL;
    if (!given || strlen(given) > 2 * (size_t)LONGEST)
        return false;
    given += strspn(given, " ");
    unsigned char decoded[2 * LONGEST] = {0}, digest[SHA256_DIGEST_LENGTH];
    if (strncasecmp(authorization, "Basic ", strlen("Basic ")) == 0) {
        const char *colon =
            EVP_DecodeBlock(decoded, (const unsigned char *)given, (int)strlen(given)) < 0
                ? NULL
                : strchr((char *)decoded, ':');
        given = colon ? colon + 1 : "";
    } else if (strncasecmp(authorization, "Bearer ", strlen("Bearer ")) != 0) {
        return false;
    }
    SHA256((const unsigned char *)given, strlen(given), digest);
    return CRYPTO_memcmp(digest, token->digest, sizeof(digest)) == 0;
}
