#include "pmcctl/print/branches.h"

#include "base/name.h"
#include "base/text.h"

enum { STEP = 3, USUAL_NAME = 34, NARROWEST_NAME = 12, NARROWEST_FILE = 12 };

struct branch {
    uint32_t level, siblings; /* with itself */
    bool is_last;
};

/* Rows come depth first, so from the end each one has already met its later siblings. */
static struct branch *find_branches(const struct answer *answer)
{
    size_t count = answer->rows.len;
    struct branch *branches = mem_zeroed(count, sizeof(*branches));
    AUTO_FREE uint32_t *later = mem_zeroed(count + 2, sizeof(*later));
    for (size_t i = count; i--;) {
        uint32_t level = MIN((uint64_t)answer_integer(answer, answer->rows.at[i], "level"), i);
        branches[i] = (struct branch){level, ++later[level], later[level] == 1};
        later[level + 1] = 0;
    }
    for (size_t i = 0; i < count; i++) {
        bool is_first = !i || branches[i].level > branches[i - 1].level;
        branches[i].siblings = later[branches[i].level] =
            is_first ? branches[i].siblings : later[branches[i].level];
    }
    return branches;
}

void branches_draw(const struct answer *answer, branch_list *drawn)
{
    AUTO_FREE struct branch *branches = find_branches(answer);
    AUTO_FREE size_t *lengths = mem_zeroed(answer->rows.len + 1, sizeof(*lengths)); /* by level */
    AUTO_BUFFER lines = {0};
    for (size_t i = 0; i < answer->rows.len; i++) {
        struct branch branch = branches[i];
        size_t start = MIN(lengths[branch.level], lines.len);
        bool forks = branch.siblings > 1;
        buffer_truncate(&lines, start);
        vec_add(drawn, mem_printf("%s%s", buffer_text(&lines),
                                  !forks           ? ""
                                  : branch.is_last ? "`- "
                                                   : "|- "));
        buffer_add_text(&lines, !forks ? "" : branch.is_last ? "   " : "|  ");
        lengths[branch.level + 1] = lines.len;
    }
}

char *branches_label(const struct answer *answer, const branch_list *drawn, size_t row,
                     size_t width)
{
    const char *lines = drawn->at[row];
    size_t hidden = 0;
    for (size_t length = strlen(lines); length > 2 * (size_t)STEP && length + USUAL_NAME > width;
         length -= STEP)
        hidden++;
    /* The number of columns that are left out takes the place of one more. */
    AUTO_FREE char *indent =
        hidden ? mem_printf("%-*zu%s", STEP, hidden + 1, lines + (hidden + 1) * STEP)
               : mem_strdup(lines);
    AUTO_FREE char *name = answer_text(answer, answer->rows.at[row], "name"),
                   *kind = answer_text(answer, answer->rows.at[row], "kind");
    AUTO_FREE char *mark =
        mem_printf("%s%s",
                   strcmp(kind, "kernel") == 0   ? " [k]"
                   : strcmp(kind, "thread") == 0 ? " [thread]"
                                                 : "",
                   answer_integer(answer, answer->rows.at[row], "recursive") ? " [recursive]" : "");
    size_t room = MAX(width - MIN(width, strlen(indent) + strlen(mark)), NARROWEST_NAME);
    /* The file gives way first. */
    size_t for_file = room - MIN(room, text_width(name) + strlen(" ()"));
    AUTO_FREE char *shown =
        for_file >= NARROWEST_FILE && answer_value(answer, answer->rows.at[row], "language")
            ? answer_name_with_file(answer, answer->rows.at[row], for_file)
            : name_shorten(name, room);
    return mem_printf("%s%s%s", indent, shown, mark);
}

void branches_release(branch_list *drawn)
{
    vec_each(lines, drawn)
        free(*lines);
    vec_free(drawn);
}
