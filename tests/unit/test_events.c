/* Event names, with a directory standing in for sysfs. */
#include "unit/support.h"

#include "pmu/event.h"

static char *sysfs;
static pmu_event_list events;
static struct error error;

static int set_up(void **state)
{
    (void)state;
    /* Before libpfm4 starts: it then encodes for CPUs that this machine is not. */
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
    sysfs = scratch_new();
    scratch_write(sysfs, "cpu/type", "4\n");
    scratch_write(sysfs, "cpu/format/event", "config:0-7,32-35\n");
    scratch_write(sysfs, "cpu/format/umask", "config:8-15\n");
    scratch_write(sysfs, "cpu/format/inv", "config:23\n");
    scratch_write(sysfs, "cpu/format/ldlat", "config1:0-15\n");
    scratch_write(sysfs, "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    pmu_event_list_free(&events);
    scratch_remove(sysfs);
    return 0;
}

static int parse(const char *text)
{
    pmu_event_list_free(&events);
    return pmu_event_parse(text, sysfs, &events, &error);
}

static const struct perf_event_attr *encode(const char *text, uint32_t type, uint64_t config)
{
    if (parse(text) < 0)
        fail_msg("%s: %s", text, ERROR_TEXT(&error));
    require(events.len);
    const struct perf_event_attr *attr = &events.at->variants.at->attr;
    assert_int_equal(attr->type, type);
    assert_int_equal(attr->config, config);
    return attr;
}

TEST(generic_names_in_any_case)
{
    encode("CPU-Cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    assert_string_equal(events.at->name, "cycles");
    assert_string_equal(pmu_event_unit(events.at), "count");
    assert_false(events.at->chose_modes);
    encode("cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    encode("alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS);
    encode("l1-dcache-load-misses", PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_RESULT_MISS << 16);
    encode("cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    assert_string_equal(pmu_event_unit(events.at), "nanoseconds");
}

TEST(modifiers_as_perf_spells_them)
{
    const struct perf_event_attr *attr = encode("cycles:uk", PERF_TYPE_HARDWARE, 0);
    assert_true(!attr->exclude_user && !attr->exclude_kernel && attr->exclude_hv);
    assert_true(events.at->chose_modes);
    attr = encode("cycles:k", PERF_TYPE_HARDWARE, 0);
    assert_true(attr->exclude_user && !attr->exclude_kernel);
    attr = encode("cycles:pp", PERF_TYPE_HARDWARE, 0);
    assert_true(attr->precise_ip == 2 && !attr->exclude_user && !attr->exclude_kernel);
    attr = encode("r01c2:upppp", PERF_TYPE_RAW, 0x1c2);
    assert_true(attr->precise_ip == 3 && attr->exclude_kernel);
}

TEST(terms_go_to_their_bits)
{
    assert_true(encode("cpu/event=0x1c2,umask=3,inv/u", 4, 0x1008003c2)->exclude_kernel);
    assert_int_equal(encode("CPU/Mem-Loads,ldlat=30/", 4, 0x1cd)->config1, 30);
    assert_int_equal(encode("cpu/config=0x55,period=1000/", 4, 0x55)->sample_period, 1000);
}

TEST(lists_and_groups)
{
    assert_int_equal(parse("cs, {cycles,cpu/event=1,umask=2/}:u,faults"), 0);
    require(events.len == 4);
    for (size_t i = 0; i < events.len; i++) {
        assert_int_equal(events.at[i].follows_leader, i == 2);
        assert_int_equal(events.at[i].variants.at->attr.exclude_kernel, i == 1 || i == 2);
    }
    assert_string_equal(events.at[1].name, "cycles:u");
    assert_int_equal(events.at[2].variants.at->attr.config, 0x201);
}

TEST(mistakes_are_explained)
{
    static const char *const cases[][2] = {
        {"cylces", "nearest is 'cycles'"},
        {"Instrutions:u", "nearest is 'instructions'"},
        {"", "cannot read"},
        {"cs,", "cannot read"},
        {"{}", "cannot read"},
        {"{cs", "cannot read the group"},
        {"{cs}:z", "cannot read the group"},
        {"{cs,{faults}}", "cannot read"},
        {"cs\x1b", "cannot read"},
        {"cycles,cpu-cycles", "twice"},
        {"cpu/event=1", "pmu/term=value"},
        {"cpu/umask=256/", "does not fit"},
        {"cpu/event=x/", "wants a number"},
        {"cpu/nothing/", "no event or term 'nothing'"},
        {"gpu/event=1/", "no PMU 'gpu'"},
        {"../type/", "no PMU"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        if (parse(cases[i][0]) >= 0)
            fail_msg("'%s' was accepted", cases[i][0]);
        assert_contains(ERROR_TEXT(&error), cases[i][1]);
    }
    AUTO_BUFFER many = {0};
    for (int i = 0; i <= MAX_CHANNELS; i++)
        buffer_printf(&many, "%sr%x", i ? "," : "", i);
    assert_int_equal(parse(many.at), -EINVAL);
    assert_contains(ERROR_TEXT(&error), "at most");
}

TEST(native_names_go_through_libpfm)
{
#ifndef __x86_64__
    skip(); /* libpfm4 is built with the tables of its own architecture only */
#endif
    assert_int_equal(parse("skl::INST_RETIRED:ANY_P,skl::br_misp_retired:all_branches:upp"), 0);
    require(events.len == 2);
    const struct perf_event_attr *plain = &events.at[0].variants.at->attr;
    const struct perf_event_attr *precise = &events.at[1].variants.at->attr;
    assert_int_equal(plain->config & 0xffff, 0xc0);
    assert_false(plain->exclude_kernel);
    assert_int_equal(precise->config & 0xff, 0xc5);
    assert_true(precise->precise_ip == 2 && precise->exclude_kernel);
    assert_int_equal(parse("skl::INST_RETIRED:NO_SUCH_MASK"), -EINVAL);
    assert_contains(ERROR_TEXT(&error), "masks");
}

static const struct event_variant *variant_on(const struct pmu_event *event, int cpu)
{
    CLEANUP(id_list_free) id_list pmus = {0};
    pmu_event_group_pmus(event, 1, cpu, &pmus);
    return pmu_event_on_pmu(event, pmus.at[0]);
}

TEST(a_hybrid_cpu_has_a_variant_for_each_kind_of_core)
{
    scratch_write(sysfs, "cpu_core/type", "8\n");
    scratch_write(sysfs, "cpu_core/cpus", "0-3\n");
    scratch_write(sysfs, "cpu_atom/type", "10\n");
    scratch_write(sysfs, "cpu_atom/cpus", "4-5\n");
    assert_int_equal(parse("instructions,cpu_atom/config=1/,cpu-clock"), 0);
    require(events.len == 3);
    for (int cpu = 0; cpu < 6; cpu++) {
        const struct event_variant *variant = variant_on(&events.at[0], cpu);
        require(variant);
        assert_int_equal(variant->attr.config,
                         (uint64_t)(cpu < 4 ? 8 : 10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
        assert_int_equal(variant_on(&events.at[1], cpu) != NULL, cpu >= 4);
        assert_non_null(variant_on(&events.at[2], cpu));
    }
    assert_false(events.at[1].is_uncore);
}

TEST(an_uncore_event_opens_once_for_each_package)
{
    scratch_write(sysfs, "uncore_imc/type", "14\n");
    scratch_write(sysfs, "uncore_imc/cpumask", "0,4\n");
    scratch_write(sysfs, "uncore_imc/format/event", "config:0-7\n");
    scratch_write(sysfs, "uncore_imc/events/reads", "event=0x04\n");
    encode("uncore_imc/reads/", 14, 4);
    assert_true(events.at->is_uncore);
    for (int cpu = 0; cpu < 8; cpu++)
        assert_int_equal(variant_on(events.at, cpu) != NULL, cpu % 4 == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(generic_names_in_any_case, set_up, tear_down),
        cmocka_unit_test_setup_teardown(modifiers_as_perf_spells_them, set_up, tear_down),
        cmocka_unit_test_setup_teardown(terms_go_to_their_bits, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lists_and_groups, set_up, tear_down),
        cmocka_unit_test_setup_teardown(mistakes_are_explained, set_up, tear_down),
        cmocka_unit_test_setup_teardown(native_names_go_through_libpfm, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_hybrid_cpu_has_a_variant_for_each_kind_of_core, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_uncore_event_opens_once_for_each_package, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("events", tests, NULL, NULL);
}
