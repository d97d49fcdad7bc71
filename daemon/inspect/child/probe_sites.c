#include "inspect/child/probe_sites.h"

#include "base/scope.h"
#include "base/text.h"
#include "demangle/demangle.h"
#include "inspect/child/debug_file.h"
#include "inspect/child/sections.h"

struct search {
    const struct elf_file *file; /* that has the code */
    const char *wanted;
    VEC(struct probe_site) sites;
    char *nearest;
    bool is_indirect;
};

static void add_site(struct search *search, uint64_t address, uint64_t semaphore)
{
    struct probe_site site = {.semaphore = semaphore};
    if (!elf_file_offset_of(search->file, address, &site.code))
        return;
    vec_each(known, &search->sites)
        if (known->code == site.code)
            return;
    if (search->sites.len <= INSPECT_MAX_SITES) /* one more says that there are too many */
        vec_add(&search->sites, site);
}

static bool consider(struct search *search, const char *name)
{
    if (text_equal(name, search->wanted))
        return true;
    if (strlen(name) < 2 * strlen(search->wanted) + 8 && text_is_near(search->wanted, name) &&
        (!search->nearest ||
         text_distance(search->wanted, name) < text_distance(search->wanted, search->nearest))) {
        free(search->nearest);
        search->nearest = mem_strdup(name);
    }
    return false;
}

/* Only the last list: a lambda's name begins with that of the function around it. */
static void drop_parameters(char *name)
{
    char *at = strrchr(name, ')');
    if (!at || strstr(at, "::"))
        return;
    for (int depth = 1; depth && at > name;) {
        at--;
        depth += (*at == ')') - (*at == '(');
    }
    *at = '\0';
}

/* By its symbol, or by its name in the source, which stands for all its overloads. */
static bool is_wanted(struct search *search, const char *symbol)
{
    AUTO_FREE char *plain = mem_strndup(symbol, strcspn(symbol, "@"));
    if (consider(search, plain))
        return true;
    const char *colon = strrchr(search->wanted, ':');
    /* The part that was split off as cold is jumped to, and not called. */
    if (!demangle_is_mangled(plain) || !strstr(plain, colon ? colon + 1 : search->wanted) ||
        strstr(plain, ".cold"))
        return false;
    AUTO_FREE char *name = demangle_symbol(plain, NULL);
    static const char unnamed[] = "(anonymous namespace)::";
    drop_parameters(name);
    return consider(search, name) ||
           (text_starts(name, unnamed) && consider(search, name + strlen(unnamed)));
}

static void find_functions(struct search *search, const struct elf_file *symbols)
{
    for (Elf_Scn *section = NULL; symbols && (section = elf_nextscn(symbols->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);
            const char *name = elf_strptr(symbols->elf, header.sh_link, symbol.st_name);
            if (!name || symbol.st_shndx == SHN_UNDEF ||
                (type != STT_FUNC && type != STT_GNU_IFUNC) || !is_wanted(search, name))
                continue;
            search->is_indirect |= type == STT_GNU_IFUNC;
            add_site(search, symbol.st_value, 0);
        }
    }
}

static uint64_t offset_of_data(const struct elf_file *file, uint64_t address)
{
    GElf_Phdr segment;
    for (int i = 0; address && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) &&
            address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

static void find_markers(struct search *search)
{
    enum { NOTE_OF_PROBE = 3 };
    Elf_Scn *section = elf_file_section(search->file, ".note.stapsdt", NULL);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    /* Each note has this section's address, which shows whether the file was moved since. */
    GElf_Shdr base;
    bool has_base = elf_file_any_section(search->file, ".stapsdt.base", &base);
    GElf_Nhdr note;
    for (size_t at = 0, name, content;
         data && (at = gelf_getnote(data, at, &note, &name, &content));) {
        struct cursor in = cursor_over((const char *)data->d_buf + content, note.n_descsz);
        uint64_t address = cursor_u64(&in), noted_base = cursor_u64(&in),
                 semaphore = cursor_u64(&in), shift = has_base ? base.sh_addr - noted_base : 0;
        const char *provider = cursor_string(&in), *probe = cursor_string(&in);
        AUTO_FREE char *whole = mem_printf("%s:%s", provider, probe);
        if (note.n_type == NOTE_OF_PROBE && !in.failed && consider(search, whole))
            add_site(search, address + shift,
                     semaphore ? offset_of_data(search->file, semaphore + shift) : 0);
    }
}

int probe_sites_answer(struct binary *binary, const struct inspect_request *request,
                       const uint64_t *question, struct buffer *reply)
{
    struct cursor in = cursor_over(question, request->count * sizeof(*question));
    const char *provider = cursor_string(&in), *name = cursor_string(&in);
    if (binary->file->header.e_machine != ARCH_MACHINE ||
        binary->file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return -ENOEXEC;
    AUTO_FREE char *wanted = mem_printf("%s%s%s", provider, *provider ? ":" : "", name);
    struct search search = {binary->file, wanted};
    if (*provider)
        find_markers(&search);
    else
        find_functions(&search, binary->file);
    bool looks_further = !*provider && !search.sites.len;
    if (looks_further && !binary->debug && !binary->mini_debug)
        binary->mini_debug = sections_open_mini_debug(binary->file);
    if (looks_further)
        find_functions(&search, binary->debug ?: binary->mini_debug);

    bool asks = !*provider && !search.sites.len && debug_file_is_missing(binary) &&
                debug_file_ask(binary, request, question, reply);
    if (!asks) {
        buffer_add_string(reply, search.is_indirect ? INSPECT_INDIRECT : search.nearest);
        if (!search.is_indirect)
            buffer_add(reply, search.sites.at, search.sites.len * sizeof(*search.sites.at));
    }
    free(search.nearest);
    vec_free(&search.sites);
    return asks ? INSPECT_NEED_DEBUG_FILE : 0;
}
