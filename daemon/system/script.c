#include "system/script.h"

#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

enum { LONGEST_SCRIPT = 255 };

/* In lists of words, each has a space on both sides. */
static const struct syntax {
    const char *programs;
    const char *endings; /* by which a script is known after an option that may take a value */
    /* Letters that can be joined, as in -uB. Any that is not listed leaves doubt. */
    const char *switches, *takes_value, *takes_joined_value, *names_script;
    /* Whole words. A longer option that has no = and is not listed leaves doubt. */
    const char *word_switches, *word_takes_value, *word_names_script, *word_has_code;
    const char *takes_digits; /* letters after whose number more can follow, as in -0777ne */
} syntaxes[] = {
    {" python pypy ", " .py ", "bBdEiIOPqRsSuvx", "WX", "", "m", "", " --check-hash-based-pycs ",
     "", ""},
    {" ruby ", " .rb .ru ", "acdlnpsSUvwy", "CEIr", "Fix", "", " --jit --yjit --disable-gems ",
     " --enable --disable --encoding ", "", "", "0TW"},
    {" perl ", " .pl ", "acfnpsStTuUwWX", "I", "CDFimMx", "", "", "", "", "", "0l"},
    {" php ", " .php .phar ", "CenqH", "cdz", "", "f", "", " --define --php-ini --zend-extension ",
     " --file ", " --run --server --process-begin --process-code --process-end "},
    {" node nodejs ", " .js .mjs .cjs .ts ", "", "rC", "", "",
     " --enable-source-maps --inspect --no-warnings --expose-gc ",
     " --require --import --loader --experimental-loader --conditions --title --env-file ", "",
     " --eval --print --run "},
    {" sh bash dash zsh ksh ", " .sh ", "aCefhlmnpuvxE", "oO", "", "",
     " --norc --noprofile --posix ", " --rcfile --init-file ", "", ""},
    {" java ", " .java ", NULL, NULL, NULL, NULL, " --enable-preview ",
     " -cp -classpath -p --class-path --module-path --upgrade-module-path --add-modules"
     " --add-opens --add-exports --add-reads --patch-module --limit-modules --source"
     " --enable-native-access ",
     " -jar -m --module ", " -d --describe-module "},
};

static bool is_listed(const char *list, const char *word, size_t length)
{
    AUTO_FREE char *spaced = mem_printf(" %.*s ", (int)length, word);
    return !memchr(word, ' ', length) && strstr(list, spaced);
}

static bool has_word(const char *list, const char *word)
{
    return is_listed(list, word, strlen(word));
}

/* A version may follow the name, as in python3.13t. */
static const struct syntax *find_syntax(const char *path)
{
    const char *name = text_basename(path);
    size_t length = strcspn(name, "0123456789");
    if (length > strlen("python") || name[length + strspn(name + length, "0123456789.dt")])
        return NULL;
    for (size_t i = 0; i < LENGTH(syntaxes); i++)
        if (is_listed(syntaxes[i].programs, name, length))
            return &syntaxes[i];
    return NULL;
}

bool script_is_interpreter(const char *exe)
{
    return exe && find_syntax(exe);
}

enum meaning { NOTHING_FOLLOWS, VALUE_FOLLOWS, VALUE_MAY_FOLLOW, SCRIPT_FOLLOWS, NO_SCRIPT };

static enum meaning read_word(const struct syntax *syntax, const char *word)
{
    size_t length = strcspn(word, "=");
    return is_listed(syntax->word_has_code, word, length) ? NO_SCRIPT
           : is_listed(syntax->word_names_script, word, length)
               ? word[length] ? NO_SCRIPT : SCRIPT_FOLLOWS
           : has_word(syntax->word_takes_value, word) ? VALUE_FOLLOWS
           : word[length] || word[1] != '-' || has_word(syntax->word_switches, word)
               ? NOTHING_FOLLOWS
               : VALUE_MAY_FOLLOW;
}

/* Sets `joined` if the script's name is part of the word, as in -mvenv. */
static enum meaning read_letters(const struct syntax *syntax, const char *word, const char **joined)
{
    const char *at = word + 1 + strspn(word + 1, syntax->switches);
    while (*at && strchr(syntax->takes_digits ?: "", *at)) {
        at += 1 + strspn(at + 1, "0123456789");
        at += strspn(at, syntax->switches);
    }
    if (!*at || strchr(syntax->takes_joined_value, *at))
        return at == word + 1 && !*at ? NO_SCRIPT : NOTHING_FOLLOWS;
    if (strchr(syntax->takes_value, *at))
        return at[1] ? NOTHING_FOLLOWS : VALUE_FOLLOWS;
    *joined = at[1] ? at + 1 : NULL;
    return strchr(syntax->names_script, *at) ? SCRIPT_FOLLOWS : NO_SCRIPT;
}

static bool has_ending(const struct syntax *syntax, const char *word)
{
    const char *ending = strrchr(word, '.');
    return ending && has_word(syntax->endings, ending);
}

static char *name_of(const char *word)
{
    const char *name = text_basename(word);
    return *name && *word != '-' && strlen(name) <= LONGEST_SCRIPT ? mem_strdup(name) : NULL;
}

char *script_find(const char *exe, struct cursor command_line)
{
    const struct syntax *syntax = find_syntax(exe);
    /* A program that has set its own title has written over the arguments. */
    if (!syntax || find_syntax(cursor_string(&command_line)) != syntax)
        return NULL;
    for (enum meaning before = NOTHING_FOLLOWS; before != NO_SCRIPT;) {
        const char *word = cursor_string(&command_line), *joined = NULL;
        /* The script may be in a file of further arguments, and all after it be the script's. */
        if (command_line.failed || (before != VALUE_FOLLOWS && strchr("@+", *word)))
            return NULL;
        if (before == VALUE_FOLLOWS)
            before = NOTHING_FOLLOWS;
        else if (before == SCRIPT_FOLLOWS || *word != '-')
            return before != VALUE_MAY_FOLLOW || has_ending(syntax, word) ? name_of(word) : NULL;
        else if (strcmp(word, "--") == 0) /* after which PHP has only the script's arguments */
            before = strstr(syntax->programs, "php") ? NO_SCRIPT : SCRIPT_FOLLOWS;
        else if (word[1] == '-' || !syntax->switches)
            before = read_word(syntax, word);
        else if ((before = read_letters(syntax, word, &joined)) == SCRIPT_FOLLOWS && joined)
            return name_of(joined);
    }
    return NULL;
}
