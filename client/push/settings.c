#include "push/settings.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/flags.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "format/schema.h"

static const char usage[] =
    "Usage: pmcd-push --clickhouse URL [OPTION]...\n"
    "\n"
    "Ships a pmcd database's samples, stacks, counts and losses to ClickHouse, and keeps doing "
    "so.\n"
    "\n"
    "  --clickhouse URL    the server, such as http://db:8123 or https://db:8443/?database=pmcd\n"
    "  --credentials FILE  holds the line USER:PASSWORD\n"
    "  --ca-file FILE      trust these PEM certificates, in place of the system's\n"
    "  --db PATH           the database (" SCHEMA_DEFAULT_PATH ")\n"
    "  --host NAME         this host's name in the fleet (its host name)\n"
    "  --label KEY=VALUE   added to each of its recordings; may be repeated\n"
    "  --interval TIME     between rounds (30s)\n"
    "  --batch-rows N      the most rows in one insert (100000)\n"
    "  --timeout TIME      for how long the server may be silent (1m)\n"
    "  --once              catch up, and exit\n"
    "  --resend            with that: send again all that the host still has\n"
    "  --init              create the tables on that server, and exit\n"
    "  --print-schema      or only print the statements\n"
    "  --cluster NAME      with those: as Distributed tables over this cluster\n"
    "  --help              show this text\n"
    "  --version           show the version\n";

static int apply(void *context, int option, struct error *error)
{
    struct settings *settings = context;
    if (option == 'l' && (*optarg == '=' || !strchr(optarg, '=')))
        return fail(error, EINVAL, "--label wants KEY=VALUE, not '%s'", optarg);
    /* clang-format off */
    switch (option) {
    case 'u': settings->server.url = optarg; return 0;
    case 'p': settings->server.credentials_path = optarg; return 0;
    case 'a': settings->server.ca_path = optarg; return 0;
    case 'd': settings->db_path = optarg; return 0;
    case 'H': free(settings->host); settings->host = text_clean(optarg); return 0;
    case 'l': vec_add(&settings->labels, optarg); return 0;
    case 'I': return units_parse_duration("--interval", optarg, &settings->interval_ns, error);
    case 'B': return units_parse_number("--batch-rows", optarg, 1, 1000000, &settings->batch_rows, error);
    case 't': return units_parse_duration("--timeout", optarg, &settings->server.timeout_ns, error);
    case 'o': settings->once = true; return 0;
    case 'r': settings->resends = true; return 0;
    case 'i': settings->init = true; return 0;
    case 's': settings->prints_schema = true; return 0;
    case 'c': settings->cluster = optarg; return address_check_name("--cluster", optarg, error);
    default:  fputs(option == 'h' ? usage : "pmcd-push " PMCD_VERSION "\n", stdout);
              exit(0);
    }
    /* clang-format on */
}

static int check_whole(struct settings *settings, struct error *error)
{
    bool makes_tables = settings->init || settings->prints_schema;
    if (!settings->server.url && !settings->prints_schema)
        return fail(error, EINVAL, "it needs --clickhouse URL");
    if (settings->cluster && !makes_tables)
        return fail(error, EINVAL,
                    "--cluster goes with --init" CURE "shipping needs only one server's URL");
    if (settings->resends && !settings->once)
        return fail(error, EINVAL, "--resend goes with --once");
    if (settings->interval_ns < 100 * MILLISECOND || settings->interval_ns > DAY)
        return fail(error, EINVAL, "--interval must be from 100ms to 1d");
    if (settings->server.timeout_ns < SECOND || settings->server.timeout_ns > DAY)
        return fail(error, EINVAL, "--timeout must be from 1s to 1d");
    struct utsname names;
    if (!settings->host && uname(&names) == 0)
        settings->host = text_clean(names.nodename);
    if (!settings->host || !*settings->host)
        return fail(error, EINVAL, "give this host a name with --host");
    return 0;
}

int settings_parse(struct settings *settings, int argc, char **argv, struct error *error)
{
    static const struct option known[] = {
        {"clickhouse", 1, NULL, 'u'},
        {"credentials", 1, NULL, 'p'},
        {"ca-file", 1, NULL, 'a'},
        {"db", 1, NULL, 'd'},
        {"host", 1, NULL, 'H'},
        {"label", 1, NULL, 'l'},
        {"interval", 1, NULL, 'I'},
        {"batch-rows", 1, NULL, 'B'},
        {"once", 0, NULL, 'o'},
        {"resend", 0, NULL, 'r'},
        {"init", 0, NULL, 'i'},
        {"print-schema", 0, NULL, 's'},
        {"cluster", 1, NULL, 'c'},
        {"help", 0, NULL, 'h'},
        {"version", 0, NULL, 'V'},
        {"timeout", 1, NULL, 't'},
        {0},
    };
    *settings = (struct settings){.server.timeout_ns = MINUTE,
                                  .db_path = SCHEMA_DEFAULT_PATH,
                                  .interval_ns = 30 * SECOND,
                                  .batch_rows = 100000};
    TRY(flags_parse(argc, argv, known, apply, settings, error));
    vec_add(&settings->labels, NULL);
    return check_whole(settings, error);
}

void settings_release(struct settings *settings)
{
    free(settings->host);
    vec_free(&settings->labels);
}
