#include "runtime/follower.h"

struct followed {
    uint32_t start, end;
    struct frame_rule rule;
};

typedef VEC(struct compiled_rule) path_list;

/* Without what makes no difference to unwinding, so that neighbours share a row. */
static struct frame_rule essence(struct frame_rule rule)
{
    if (rule.distance != FRAME_DISTANCE_UNKNOWN)
        rule.base_register = rule.base_distance = 0;
    return rule.has_fp ? (struct frame_rule){.has_fp = true, .sp_register = rule.sp_register}
                       : rule;
}

static bool is_usual(struct frame_rule rule, const struct frame_rule *usual)
{
    return usual &&
           (usual->has_fp ? rule.has_fp : rule.saves_fp && rule.distance == usual->distance);
}

static struct cursor code_from(const struct follower *follower, size_t offset)
{
    struct cursor code = follower->code;
    cursor_take(&code, offset);
    return code;
}

static bool is_new(struct follower *follower, size_t offset)
{
    follower->seen = follower->seen ?: mem_zeroed(follower->code.left + 1, 1);
    return offset < follower->code.left && !follower->seen[offset];
}

static void follow_path(struct follower *follower, struct compiled_rule path, path_list *paths,
                        const struct frame_rule *usual)
{
    struct instruction_flow flow = {.goes_on = true};
    struct cursor code = code_from(follower, path.offset);
    while (flow.goes_on && is_new(follower, path.offset)) {
        struct frame_rule before = path.rule;
        if (!follower_decode(&code, &path.rule, &flow))
            return;
        uint32_t end = follower->code.left - code.left;
        memset(follower->seen + path.offset, true, end - path.offset);
        vec_add(&follower->instructions, {path.offset, end, essence(before)});
        if (is_usual(path.rule, usual))
            return;
        if (flow.has_target)
            vec_add(paths, {end + flow.distance, path.rule});
        path.offset = end;
    }
}

void follower_run(struct follower *follower, size_t offset, struct frame_rule rule,
                  const struct frame_rule *usual)
{
    path_list paths = {0};
    vec_add(&paths, {MIN(offset, UINT32_MAX), rule});
    while (paths.len) {
        struct compiled_rule path = paths.at[--paths.len];
        follow_path(follower, path, &paths, usual);
    }
    vec_free(&paths);
}

void follower_run_from_each(struct follower *follower, const void *bytes, size_t size,
                            struct frame_rule rule, const struct frame_rule *usual)
{
    struct cursor rest = follower->code;
    for (const uint8_t *found; rest.left && (found = memmem(rest.at, rest.left, bytes, size));) {
        follower_run(follower, found - follower->code.at, rule, usual);
        cursor_take(&rest, found - rest.at + size);
    }
}

void follower_run_rest(struct follower *follower, size_t start, size_t end, struct frame_rule rule)
{
    for (size_t offset = start; offset < MIN(end, follower->code.left); offset++) {
        /* Zeros are room that is not in use. */
        if (!is_new(follower, offset) || !follower->code.at[offset])
            continue;
        struct cursor code = code_from(follower, offset);
        struct instruction_flow flow;
        if (!follower_decode(&code, &(struct frame_rule){0}, &flow))
            continue;
        if (flow.is_padding)
            offset = follower->code.left - code.left - 1;
        else
            follower_run(follower, offset, rule, NULL);
    }
}

static int compare_followed(const void *a, const void *b)
{
    return COMPARE(((const struct followed *)a)->start, ((const struct followed *)b)->start);
}

void follower_finish(struct follower *follower, struct frame_rule usual, struct compiled_code *code)
{
    vec_sort(&follower->instructions, compare_followed);
    compiled_add_rule(code, 0, essence(usual));
    vec_each(instruction, &follower->instructions) {
        compiled_add_rule(code, instruction->start, instruction->rule);
        compiled_add_rule(code, instruction->end, essence(usual));
    }
    free(follower->seen);
    vec_free(&follower->instructions);
}
