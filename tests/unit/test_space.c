#include "unit/support.h"

#include "model/space.h"

enum { ADDRESSES = 48, STEPS = 60, MODULES = 3 };

/* What is at each address at each time. */
static struct code_address model[STEPS + 1][ADDRESSES];

static void assert_like_model(const struct space *space, int64_t time, int64_t model_time)
{
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct mapping *mapping = space_find(space, address, time);
        struct code_address found =
            mapping ? mapping_locate(mapping, address) : (struct code_address){0};
        assert_ptr_equal(found.module, model[model_time][address].module);
        assert_int_equal(found.offset, model[model_time][address].offset);
    }
}

static void change_at_random(struct space *space, struct module **modules, int64_t time)
{
    if (!random_below(25)) {
        space_forget(space, time);
        memset(model[time], 0, sizeof(model[time]));
        return;
    }
    memcpy(model[time], model[time - 1], sizeof(model[time]));
    struct mapping mapping = {.start = random_below(ADDRESSES), .since = time};
    mapping.end = mapping.start + random_below(MIN(20, ADDRESSES - mapping.start + 1));
    /* Few offsets, so that the same code is often mapped again. */
    mapping.offset = mapping.start + 100 * random_below(2);
    mapping.module = modules[random_below(MODULES)];
    for (uint64_t address = mapping.start; address < mapping.end; address++)
        model[time][address] = mapping_locate(&mapping, address);
    if (!space_map(space, mapping))
        assert_memory_equal(model[time], model[time - 1], sizeof(model[time]));
}

TEST(space_agrees_with_a_timed_model)
{
    struct module *modules[MODULES];
    for (size_t i = 0; i < MODULES; i++)
        modules[i] = module_new(MODULE_FILE, "/lib", -1);
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct space space = {0}, child = {0};
        int64_t horizon = 0;
        random_seed(seed);
        for (int64_t now = 1; now <= STEPS; now++) {
            change_at_random(&space, modules, now);
            if (!random_below(10)) {
                horizon += (int64_t)random_below(now - horizon + 1);
                space_prune(&space, horizon);
            }
            for (int64_t time = horizon; time <= now; time++)
                assert_like_model(&space, time, time);
            if (now == STEPS / 2)
                space_inherit(&child, &space, now);
        }
        space_prune(&space, STEPS);
        assert_int_equal(space.replaced.len, 0);
        space_free(&space);
        assert_like_model(&child, STEPS, STEPS / 2);
        space_free(&child);
    }
    for (size_t i = 0; i < MODULES; i++) {
        assert_int_equal(modules[i]->references, 1);
        module_unref(modules[i]);
    }
}

static void replace_in_model(int64_t time, const struct module *old, struct module *new)
{
    for (size_t address = 0; address < ADDRESSES; address++)
        if (model[time][address].module == old)
            model[time][address].module = new;
}

/* Each generation goes on from its parent's mappings, with generated code of its own. */
TEST(forked_spaces_agree_with_the_model)
{
    struct module *modules[MODULES] = {module_new(MODULE_GENERATED, "[anon]", -1)};
    for (size_t i = 1; i < MODULES; i++)
        modules[i] = module_new(MODULE_FILE, "/lib", -1);
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct space space = {0};
        int64_t forked = 0;
        random_seed(seed);
        for (int64_t now = 1; now <= STEPS; now++) {
            if (random_below(3)) {
                change_at_random(&space, modules, now);
            } else {
                struct space parent = space;
                space = (struct space){0};
                space_inherit(&space, &parent, forked = now);
                memcpy(model[now], model[now - 1], sizeof(model[now]));
                assert_like_model(&parent, now, now);
                space_free(&parent);
                struct module *own = module_new(MODULE_GENERATED, "[anon]", -1);
                replace_in_model(now, modules[0], own);
                module_unref(modules[0]);
                modules[0] = own;
                if (space.inherited->has_generated_code)
                    space_own_generated_code(&space, module_ref(own));
            }
            for (int64_t time = forked; time <= now; time++)
                assert_like_model(&space, time, time);
            assert_like_model(&space, forked - 1, 0);
        }
        space_free(&space);
    }
    for (size_t i = 0; i < MODULES; i++) {
        assert_int_equal(modules[i]->references, 1);
        module_unref(modules[i]);
    }
}

TEST(endless_mapping_stays_bounded)
{
    CLEANUP(module_unrefp) struct module *module = module_new(MODULE_GENERATED, "[anon]", -1);
    struct space space = {0};
    enum { COUNT = 100000 };
    for (uint64_t i = 1; i <= COUNT; i++)
        space_map(&space,
                  (struct mapping){2 * i, 2 * i + 1, .since = (int64_t)i, .module = module});
    assert_true(space.live.len + space.replaced.len < COUNT);
    assert_non_null(space_find(&space, 2 * COUNT, COUNT));
    space_free(&space);
    assert_int_equal(module->references, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(space_agrees_with_a_timed_model),
        cmocka_unit_test(forked_spaces_agree_with_the_model),
        cmocka_unit_test(endless_mapping_stays_bounded),
    };
    return cmocka_run_group_tests_name("space", tests, NULL, NULL);
}
