#include "web/settings.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/flags.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "format/schema.h"

static const char usage[] =
    "Usage: pmcd-web --token-file FILE [OPTION]...\n"
    "\n"
    "Serves a pmcd database over HTTP, read-only: a page at /, and JSON, pprof and metrics for\n"
    "dashboards. Every request needs the token, as a bearer token or as the Basic password.\n"
    "\n"
    "  --db PATH             the database (" SCHEMA_DEFAULT_PATH ")\n"
    "  --listen ADDR:PORT    where to listen (127.0.0.1:7117); [::1]:7117 for IPv6\n"
    "  --listen-fd FD        or use this listening socket, and end with the parent process\n"
    "  --token-file FILE     holds the token\n"
    "  --create-token        put a random one there, if there is no such file\n"
    "  --tls-cert FILE       serve HTTPS with this PEM certificate chain\n"
    "  --tls-key FILE        and this key\n"
    "  --allow-plain-http    go without TLS on an address other than loopback\n"
    "  --cors-origin ORIGIN  let pages of this origin call it; may be repeated\n"
    "  --query-time TIME     the most that one request may take (30s)\n"
    "  --query-memory SIZE   likewise, of memory (512M)\n"
    "  --max-rows N          and of rows (200000)\n"
    "  --max-connections N   open at once (256)\n"
    "  --workers N           requests served at once (4)\n"
    "  --cache SIZE          for the recent samples of running recordings (64M); 0 for none\n"
    "  --help                show this text\n"
    "  --version             show the version\n";

static int add_origin(struct settings *settings, char *origin, struct error *error)
{
    if (text_ends(origin, "/"))
        origin[strlen(origin) - 1] = '\0';
    const char *host = text_starts(origin, "https://") || text_starts(origin, "http://")
                           ? strchr(origin, ':') + 3
                           : "";
    if (!*host || strpbrk(host, "/*, ") || !text_is_clean(host))
        return fail(error, EINVAL,
                    "--cors-origin wants one origin, such as https://grafana.example.org, not '%s'",
                    origin);
    vec_add(&settings->origins, origin);
    return 0;
}

static int apply(void *context, int option, struct error *error)
{
    struct settings *settings = context;
    /* clang-format off */
    switch (option) {
    case 'd': settings->db_path = optarg; return 0;
    case 'l': settings->listen = optarg; return 0;
    case 'f': return units_parse_number("--listen-fd", optarg, 3, INT32_MAX, &settings->listen_fd, error);
    case 't': settings->token_path = optarg; return 0;
    case 'n': settings->creates_token = true; return 0;
    case 'c': settings->certificate_path = optarg; return 0;
    case 'k': settings->key_path = optarg; return 0;
    case 'p': settings->allows_plain_http = true; return 0;
    case 'o': return add_origin(settings, optarg, error);
    case 'T': return units_parse_duration("--query-time", optarg, &settings->query_ns, error);
    case 'M': return units_parse_size("--query-memory", optarg, &settings->query_bytes, error);
    case 'S': return units_parse_size("--cache", optarg, &settings->cache_bytes, error);
    case 'R': return units_parse_number("--max-rows", optarg, 1, INT32_MAX, &settings->most_rows, error);
    case 'C': return units_parse_number("--max-connections", optarg, 1, 10000, &settings->most_connections, error);
    case 'W': return units_parse_number("--workers", optarg, 1, 256, &settings->workers, error);
    default:  fputs(option == 'h' ? usage : "pmcd-web " PMCD_VERSION "\n", stdout);
              exit(0);
    }
    /* clang-format on */
}

int settings_parse(struct settings *settings, int argc, char **argv, struct error *error)
{
    static const struct option known[] = {
        {"db", 1, NULL, 'd'},
        {"listen", 1, NULL, 'l'},
        {"listen-fd", 1, NULL, 'f'},
        {"token-file", 1, NULL, 't'},
        {"create-token", 0, NULL, 'n'},
        {"tls-cert", 1, NULL, 'c'},
        {"tls-key", 1, NULL, 'k'},
        {"allow-plain-http", 0, NULL, 'p'},
        {"cors-origin", 1, NULL, 'o'},
        {"query-time", 1, NULL, 'T'},
        {"query-memory", 1, NULL, 'M'},
        {"max-rows", 1, NULL, 'R'},
        {"max-connections", 1, NULL, 'C'},
        {"workers", 1, NULL, 'W'},
        {"cache", 1, NULL, 'S'},
        {"help", 0, NULL, 'h'},
        {"version", 0, NULL, 'V'},
        {0},
    };
    *settings = (struct settings){SCHEMA_DEFAULT_PATH,     "127.0.0.1:7117",
                                  .query_ns = 30 * SECOND, .query_bytes = 512 << 20,
                                  .cache_bytes = 64 << 20, .most_connections = 256,
                                  .most_rows = 200000,     .workers = 4};
    TRY(flags_parse(argc, argv, known, apply, settings, error));
    if (!settings->token_path)
        return fail(error, EINVAL, "it needs --token-file FILE, which --create-token fills");
    if (!settings->certificate_path != !settings->key_path)
        return fail(error, EINVAL, "give both --tls-cert and --tls-key, or neither");
    if (settings->query_bytes < 4 << 20)
        return fail(error, EINVAL, "--query-memory must be 4M or more");
    return 0;
}
