/* What can become of a confined user's target between the first check and the second. */
#include "unit/support.h"

#include <fcntl.h>
#include <unistd.h>

#include "pmu/confine.h"

#define STATUS(uids, capabilities) "Uid:\t" uids "\nGid:\t7\t7\t7\t7\nCapPrm:\t" capabilities "\n"

/* Tasks 10 and 11 were attached to, and 10 was named. A NULL status is that of one that is gone. */
static int check_again(const char *target, const char *sibling)
{
    AUTO_SCRATCH *directory = scratch_new();
    if (target)
        scratch_write(directory, "10/status", target);
    if (sibling)
        scratch_write(directory, "11/status", sibling);
    AUTO_CLOSE int proc = open(directory, O_PATH | O_CLOEXEC);
    CLEANUP(plan_release) struct plan plan = {.is_confined = true, .owner = {7, 7}};
    CLEANUP(contexts_close) struct contexts contexts = {.plan = &plan};
    vec_add(&plan.ids, 10);
    vec_add(&contexts.sites, site_new(10, -1));
    vec_add(&contexts.sites, site_new(11, -1));
    struct error error;
    return confine_check_sites(&contexts, proc, &error);
}

static const char own[] = STATUS("7\t7\t7\t7", "0000");

TEST(a_task_that_changed_hands_while_attaching_is_refused)
{
    assert_int_equal(check_again(own, own), 0);
    assert_int_equal(check_again(STATUS("8\t8\t8\t8", "0000"), own), -EACCES);
    assert_int_equal(check_again(STATUS("7\t7\t0\t7", "0000"), own), -EACCES);
    assert_int_equal(check_again(own, STATUS("7\t7\t7\t7", "2000")), -EACCES);
}

TEST(a_thread_may_vanish_while_attaching_but_not_the_target)
{
    assert_int_equal(check_again(own, NULL), 0);
    assert_int_equal(check_again(NULL, NULL), -ESRCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_that_changed_hands_while_attaching_is_refused),
        cmocka_unit_test(a_thread_may_vanish_while_attaching_but_not_the_target),
    };
    return cmocka_run_group_tests_name("confine", tests, NULL, NULL);
}
