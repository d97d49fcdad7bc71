// C++ overloads and templates, and functions under both of Rust's kinds of symbol.
#include "spin.h"

namespace shapes
{
template <typename T> struct Box {
    SEPARATE void fill(T)
    {
        SPIN(60)
    }
};

SEPARATE void draw(int){SPIN(60)}

SEPARATE void draw(const char *)
{
    SPIN(60)
}
} // namespace shapes

void rust_legacy(long ms) __asm__("_ZN5crate6module6legacy17h0123456789abcdefE");
void rust_v0(long ms) __asm__("_RINvCs1234_5crate4hashAhj20_EB2_");
SPINNER(rust_legacy)
SPINNER(rust_v0)

int main()
{
    shapes::Box<double>().fill(1);
    shapes::draw(1);
    shapes::draw("");
    rust_legacy(60);
    rust_v0(60);
}
