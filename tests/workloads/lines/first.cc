/* Functions that are private to the file, in every kind of scope, and code that linkers discard. */
#include "shared.h"

volatile long sink;

struct Point {
    long x;
    long get(int) const;
};
typedef unsigned long Size;
enum Colour { RED };

namespace
{
struct Parser {
    INLINED void step(long value)
    {
        sink = mix(value) + 1;
    }
    INLINED void step(const char *text, Size size) const
    {
        sink = text[size];
    }
    static INLINED void reset(Point &&point, const Point &other, Colour colour)
    {
        sink = point.x + other.x + colour;
    }
};

struct Printer {
    INLINED Printer(short first)
    {
        sink = first;
    }
    INLINED ~Printer()
    {
        sink = 7;
    }
    INLINED void step(long value);
    INLINED void operator+=(unsigned char more) &
    {
        sink = sink + more;
    }
};

void Printer::step(long value)
{
    sink = value ^ sink;
}

template <typename T> struct Box {
    INLINED void put(T *const *item, long (*call)(long), int (&array)[3], long Point::*member)
    {
        sink = (long)item + call(array[1]) + (member != nullptr);
    }
};

template <typename... T> INLINED void all(T... values)
{
    ((sink = values), ...);
}
} // namespace

namespace outer::inner
{
static INLINED void step(volatile void *place, bool flag)
{
    sink = (long)place + flag;
}
} // namespace outer::inner

__attribute__((cold, noinline)) static void complain(long value)
{
    sink = -value;
}

APART long first(long value)
{
    struct Local {
        INLINED void step(long value)
        {
            sink = value << 2;
        }
    };
    auto twice = [&](int by) __attribute__((always_inline))
    {
        sink = value * by;
    };
    auto thrice = [&](int by) __attribute__((always_inline))
    {
        sink = value * by + 3;
    };
    Parser parser;
    Printer printer(2);
    int array[3] = {1, 2, 3};
    for (long i = 0; i < value; i++) {
        parser.step(i);
        parser.step("text", sink & 3);
        Parser::reset({i}, {value}, RED);
        printer.step(i);
        printer += 3;
        Box<char>().put(nullptr, second, array, &Point::x);
        all(1, 'c');
        outer::inner::step(&sink, i);
        Local().step(i);
        twice(2);
        thrice(3);
        if (sink == 12345) {
            complain(mix(i));
            printer.step(sink);
            complain(i);
        }
    }
    return in_both(value);
}

void unused()
{
    BULK
}

#define SMALL(name)                                                     \
    long name(long value)                                               \
    {                                                                   \
        TEN(mix(value); TEN(__asm__ volatile(".rept 12; nop; .endr");)) \
        return mix(value) + 1;                                          \
    }
/* Without -ffunction-sections these would lie at all sorts of offsets from a discarded section. */
#define IN_DISCARDED_SECTION __attribute__((section(".text.discarded")))
IN_DISCARDED_SECTION SMALL(unused_1)
IN_DISCARDED_SECTION SMALL(unused_2)
IN_DISCARDED_SECTION SMALL(unused_3)

int main(int argc, char **)
{
    large_in_both();
    return first(argc) + in_both(argc);
}
