#include "unit/support.h"

#include "base/text.h"
#include "format/service.h"
#include "system/script.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void assert_script(const char *command, const char *wanted)
{
    size_t size = strlen(command) + 1;
    AUTO_FREE char *words = mem_copy(command, size);
    for (char *space = words; (space = strchr(space, ' '));)
        *space++ = '\0';
    AUTO_FREE char *found = script_find(words, cursor_over(words, size));
    assert_string_equal(found ?: "(none)", wanted ?: "(none)");
}

TEST(the_script_is_found_among_its_interpreters_options)
{
    assert_script("/usr/bin/python3.13t -uB -W ignore /srv/billing.py secret", "billing.py");
    assert_script("python3 -m http.server 80", "http.server");
    assert_script("python3 -Bmvenv x", "venv");
    assert_script("python3 /usr/bin/gunicorn app:app", "gunicorn");
    assert_script("ruby -I lib -rjson -W0 bin/rails server", "rails");
    assert_script("perl -wl012 -Mstrict report.pl secret", "report.pl");
    assert_script("php8.2 -d a=b -f cron.php -- secret", "cron.php");
    assert_script("node --require ./trace.js --max-old-space-size=9 dist/api.js", "api.js");
    assert_script("java -Xmx1g -Dkey=secret -cp a.jar:b.jar com.shop.Main secret", "com.shop.Main");
    assert_script("java -jar /opt/shop.jar secret", "shop.jar");
    assert_script("bash -euo pipefail deploy.sh secret", "deploy.sh");
}

TEST(no_other_argument_is_taken_for_a_script)
{
    static const char *const commands[] = {"python3 -c secret other.py",
                                           "python3 - secret",
                                           "python3",
                                           "ruby -e secret other.rb",
                                           "perl -ne secret",
                                           "perl -wle secret",
                                           "perl -0777ne secret",
                                           "perl -de secret",
                                           "ruby -W0e secret",
                                           "ruby -Kue secret",
                                           "php -r secret",
                                           "php -- secret",
                                           "node -e secret",
                                           "node --eval=x secret.js",
                                           "node --unknown secret",
                                           "sh -ec secret",
                                           "java @arguments secret",
                                           "java --unknown secret",
                                           "mysql secret.py",
                                           "python-config secret",
                                           "python3 -W secret"};
    for (size_t i = 0; i < LENGTH(commands); i++)
        assert_script(commands[i], NULL);
    static const char titled[] = "puma 5 (secret)\0secret.rb";
    assert_null(script_find("/usr/bin/ruby3.1", cursor_over(titled, sizeof(titled))));
}

TEST(a_cgroup_tells_its_unit_and_container)
{
    static const struct {
        const char *cgroup, *unit;
        bool has_id;
    } cases[] = {
        {"/system.slice/nginx.service/workers/a.scope", "nginx.service"},
        {"/user.slice/user-1.slice/user@1.service/app.slice/sync.service", "sync.service"},
        {"/user.slice/user-1.slice/session-3.scope", "session-3.scope"},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", true},
        {"/docker/" ID, "", true},
        {"/kubepods/burstable/pod1-2/" ID, "", true},
        {"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
         "containerd.service", true},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope"},
        {"/docker/f" ID, ""},
        {"/", ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *unit = service_unit(cases[i].cgroup),
                       *id = service_short_container_id(cases[i].cgroup);
        assert_string_equal(unit ?: "", cases[i].unit);
        assert_string_equal(id ?: "", cases[i].has_id ? "0123456789ab" : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_script_is_found_among_its_interpreters_options),
        cmocka_unit_test(no_other_argument_is_taken_for_a_script),
        cmocka_unit_test(a_cgroup_tells_its_unit_and_container),
    };
    return cmocka_run_group_tests_name("identity", tests, NULL, NULL);
}
