// Exceptions in flight through destructors, a rethrow and the standard library, in two threads.
#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>

#include "rounds.h"

struct Guard {
    std::string text = std::string(40, 'x');
    KEEP ~Guard()
    {
        sink = std::count(text.begin(), text.end(), 'x');
    }
};

KEEP static void descend(int depth, const std::function<void()> &bottom)
{
    Guard guard;
    if (depth)
        descend(depth - 1, bottom);
    else
        bottom();
}

KEEP static void rethrow(long number)
{
    try {
        descend(3, [=] { throw std::runtime_error(std::to_string(number)); });
    } catch (const std::logic_error &) {
        sink = 0;
    } catch (...) {
        throw;
    }
}

KEEP void one_round(long number)
{
    try {
        rethrow(number);
    } catch (const std::exception &error) {
        sink = error.what()[0];
    }
}

static std::thread second([] {
    for (;;)
        one_round(1);
});
