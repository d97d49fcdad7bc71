#include "inspect/child/qualified_name.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

/* Types can refer to each other so that their spelling doubles at each level, or never ends. */
enum { MAX_DEPTH = 48, MAX_STEPS = 2048, MAX_LENGTH = 16384 };

struct speller {
    struct die_parents *parents;
    struct buffer *out;
    bool has_parameters; /* the language overloads functions */
    unsigned depth, steps;
};

static void add_type(struct speller *speller, Dwarf_Die *user, const char *declarator);
static void add_scoped(struct speller *speller, Dwarf_Die *die);

static bool is_exhausted(struct speller *speller)
{
    bool is = ++speller->steps > MAX_STEPS || speller->depth > MAX_DEPTH ||
              speller->out->len > MAX_LENGTH;
    if (is)
        buffer_add_text(speller->out, "...");
    return is;
}

/* Only the first declaration sits in the scope that the thing belongs to. */
static Dwarf_Die declaration_of(Dwarf_Die *die)
{
    Dwarf_Die found = *die;
    for (int links = 0; links < DIE_MAX_ORIGINS &&
                        (die_follow_origin(&found) || die_follow(&found, DW_AT_signature, &found));
         links++) {
    }
    return found;
}

/* With types in units of their own, gcc lists a method's parameters only where it is defined. */
static Dwarf_Die owner_of_parameters(Dwarf_Die *function)
{
    Dwarf_Die found = *function, origin = *function;
    for (int links = 0; links < DIE_MAX_ORIGINS && die_follow_origin(&origin); links++)
        if (dwarf_haschildren(&origin) > 0 || !dwarf_hasattr(&origin, DW_AT_declaration))
            found = origin;
    return found;
}

static const char *base_type_name(const char *name)
{
    static const char *const spellings[][2] = {
        {"short int", "short"},
        {"short unsigned int", "unsigned short"},
        {"long int", "long"},
        {"long unsigned int", "unsigned long"},
        {"long long int", "long long"},
        {"long long unsigned int", "unsigned long long"},
        {"__int128 unsigned", "unsigned __int128"},
    };
    for (size_t i = 0; name && i < LENGTH(spellings); i++)
        if (strcmp(name, spellings[i][0]) == 0)
            return spellings[i][1];
    return name ?: "?";
}

/* Steps from `die` to its type, past typedefs and qualifiers, which it gathers. False for void. */
static bool follow_type(Dwarf_Die *die, bool *is_const, bool *is_volatile)
{
    for (int links = 0; links < MAX_DEPTH && die_follow(die, DW_AT_type, die); links++) {
        int tag = dwarf_tag(die);
        *is_const |= tag == DW_TAG_const_type;
        *is_volatile |= tag == DW_TAG_volatile_type;
        if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type && tag != DW_TAG_typedef &&
            tag != DW_TAG_restrict_type)
            return true;
    }
    return false;
}

/* Returns whether `this` points to a constant. */
static bool add_parameter_list(struct speller *speller, Dwarf_Die *list, size_t start)
{
    bool is_const = false, ignored = false;
    Dwarf_Die die;
    die_each_child(&die, list) {
        int tag = dwarf_tag(&die);
        Dwarf_Die parameter = declaration_of(&die);
        if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(list) != tag)
            add_parameter_list(speller, &die, start);
        if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters)
            continue;
        if (dwarf_hasattr(&parameter, DW_AT_artificial)) {
            if (follow_type(&parameter, &ignored, &ignored))
                follow_type(&parameter, &is_const, &ignored);
            continue;
        }
        buffer_add_text(speller->out, speller->out->len > start ? ", " : "");
        if (is_exhausted(speller))
            break;
        if (tag == DW_TAG_formal_parameter)
            add_type(speller, &parameter, NULL);
        else
            buffer_add_text(speller->out, "...");
    }
    return is_const;
}

static void add_parameters(struct speller *speller, Dwarf_Die *function)
{
    buffer_add_text(speller->out, "(");
    bool is_const = add_parameter_list(speller, function, speller->out->len);
    Dwarf_Die declaration = declaration_of(function);
    buffer_printf(speller->out, ")%s%s", is_const ? " const" : "",
                  dwarf_hasattr(&declaration, DW_AT_reference)          ? " &"
                  : dwarf_hasattr(&declaration, DW_AT_rvalue_reference) ? " &&"
                                                                        : "");
}

static void add_bounds(struct buffer *out, Dwarf_Die *array)
{
    Dwarf_Die die;
    die_each_child(&die, array) {
        Dwarf_Word count =
            die_number(&die, DW_AT_count, die_number(&die, DW_AT_upper_bound, UINT64_MAX) + 1);
        if (out->len < MAX_LENGTH)
            buffer_printf(out, "[%.0" PRIu64 "]", count);
    }
}

/* Writes what a type that is made from another adds to the declarator, or returns false. */
static bool add_derivation(struct speller *speller, Dwarf_Die *type, const char *declarator)
{
    Dwarf_Die owner;
    int tag = dwarf_tag(type);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
        tag == DW_TAG_rvalue_reference_type) {
        buffer_printf(speller->out, "%s%s",
                      tag == DW_TAG_pointer_type     ? "*"
                      : tag == DW_TAG_reference_type ? "&"
                                                     : "&&",
                      declarator);
    } else if (tag == DW_TAG_ptr_to_member_type &&
               die_follow(type, DW_AT_containing_type, &owner)) {
        buffer_add_text(speller->out, " ");
        add_scoped(speller, &owner);
        buffer_printf(speller->out, "::*%s", declarator);
    } else if (tag == DW_TAG_subroutine_type) {
        buffer_printf(speller->out, " (%s)", declarator + (*declarator == ' '));
        add_parameters(speller, type);
    } else if (tag == DW_TAG_array_type) {
        buffer_printf(speller->out, " (%s) ", declarator);
        add_bounds(speller->out, type);
    } else {
        return false;
    }
    return true;
}

/* Writes the type of `user`. A parameter has no declarator, and its own qualifiers do not count. */
static void add_type(struct speller *speller, Dwarf_Die *user, const char *declarator)
{
    if (is_exhausted(speller))
        return;
    Dwarf_Die type = *user;
    bool is_const = false, is_volatile = false;
    bool is_void = !follow_type(&type, &is_const, &is_volatile);
    AUTO_FREE char *rest = declarator
                               ? mem_printf("%s%s%.*s", is_const ? " const" : "",
                                            is_volatile ? " volatile" : "", MAX_LENGTH, declarator)
                               : mem_strdup("");
    size_t start = speller->out->len;
    speller->depth++;
    if (!is_void && add_derivation(speller, &type, rest)) {
        AUTO_FREE char *derived = mem_strdup(speller->out->at + start);
        buffer_truncate(speller->out, start);
        add_type(speller, &type, derived);
    } else {
        if (!is_void && die_is_class(dwarf_tag(&type)))
            add_scoped(speller, &type);
        else
            buffer_add_text(speller->out,
                            is_void ? "void" : base_type_name(die_string(&type, DW_AT_name)));
        buffer_add_text(speller->out, rest);
    }
    speller->depth--;
}

/* The demangler numbers these, in an order that DWARF does not tell. Their place does as well. */
static void add_unnamed_class(struct speller *speller, Dwarf_Die *class)
{
    Dwarf_Die member, placed = *class;
    bool is_lambda = false;
    die_each_child(&member, class) {
        const char *name = die_string(&member, DW_AT_name);
        is_lambda |= name && (text_starts(name, "operator()") || strstr(name, "<lambda"));
        if (!dwarf_hasattr(&placed, DW_AT_decl_line))
            placed = member;
    }
    buffer_printf(speller->out, "{%s at %" PRIu64 ":%" PRIu64 "}",
                  is_lambda ? "lambda" : "unnamed type", die_number(&placed, DW_AT_decl_line, 0),
                  die_number(&placed, DW_AT_decl_column, 0));
}

/* With C linkage, as `main` has, a function's symbol is its plain name. */
static bool has_c_linkage(struct die_parents *parents, Dwarf_Die *function, const char *name)
{
    const char *linkage = die_string(function, DW_AT_linkage_name);
    Dwarf_Die parent;
    return dwarf_hasattr(function, DW_AT_external) && !strchr(name, '<') &&
           !(linkage && text_starts(linkage, "_Z")) &&
           (!die_parent(parents, function, &parent) ||
            (dwarf_tag(&parent) == DW_TAG_namespace && die_string(&parent, DW_AT_name)));
}

static void add_scoped(struct speller *speller, Dwarf_Die *die)
{
    if (is_exhausted(speller))
        return;
    Dwarf_Die declaration = declaration_of(die), parent;
    const char *name = die_string(&declaration, DW_AT_name);
    int tag = dwarf_tag(&declaration);
    if (tag == DW_TAG_subprogram && name && has_c_linkage(speller->parents, &declaration, name)) {
        buffer_add_text(speller->out, name);
        return;
    }
    speller->depth++;
    if (die_parent(speller->parents, &declaration, &parent)) {
        add_scoped(speller, &parent);
        buffer_add_text(speller->out, "::");
    }
    if (name || !die_is_class(tag))
        buffer_add_text(speller->out, name
                                          ?: tag == DW_TAG_namespace ? "(anonymous namespace)"
                                                                     : "?");
    else
        add_unnamed_class(speller, &declaration);
    if (tag == DW_TAG_subprogram && speller->has_parameters) {
        Dwarf_Die owner = owner_of_parameters(die);
        add_parameters(speller, &owner);
    }
    speller->depth--;
}

static int language_of(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? (int)die_number(&unit, DW_AT_language, 0) : 0;
}

static bool is_cplusplus(int language)
{
    enum { CPLUSPLUS_17 = 0x2a, CPLUSPLUS_20 = 0x2b, CPLUSPLUS_23 = 0x3a };
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == CPLUSPLUS_17 || language == CPLUSPLUS_20 || language == CPLUSPLUS_23;
}

const char *qualified_name(struct qualified_names *names, Dwarf_Die *function)
{
    Dwarf_Die declaration = declaration_of(function);
    const char *known = map_get_pointer(&names->known, (uintptr_t)declaration.addr, 0);
    if (known)
        return known;
    /* After LTO the two can differ, and the units that dwz makes have none. */
    int language = language_of(&declaration) ?: language_of(function);
    if ((!is_cplusplus(language) && language != DW_LANG_Rust) ||
        !die_string(&declaration, DW_AT_name) || !die_unit_has_types(&names->parents, &declaration))
        return NULL;
    struct buffer name = {0};
    add_scoped(&(struct speller){&names->parents, &name, is_cplusplus(language)}, function);
    map_put_pointer(&names->known, (uintptr_t)declaration.addr, 0, name.at);
    return name.at;
}

void qualified_names_free(struct qualified_names *names)
{
    map_each(slot, &names->known)
        free(slot->pointer);
    map_free(&names->known);
    die_parents_free(&names->parents);
}
