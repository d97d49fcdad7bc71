#include "base/flags.h"

#include <string.h>

#include "base/text.h"

int flags_parse(int argc, char **argv, const struct option *known, flags_taker *take, void *context,
                struct error *error)
{
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, ":hV", known, NULL)) != -1;) {
        if (option == '?' && optopt && !text_starts(argv[optind - 1], "--"))
            return fail(error, EINVAL, "there is no option -%c", optopt);
        /* Without its value, which could be a password. */
        if (option == '?' || option == ':')
            return fail(error, EINVAL,
                        option == '?' ? "there is no option %.*s" : "%.*s needs a value",
                        (int)strcspn(argv[optind - 1], "="), argv[optind - 1]);
        TRY(take(context, option, error));
    }
    if (optind < argc)
        return fail(error, EINVAL, "it takes no arguments, only options");
    return 0;
}
