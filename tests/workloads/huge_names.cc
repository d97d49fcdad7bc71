// huge_names wide|long|deep: functions with long symbols, long names, and names of gigabytes.
#include <cstring>

#include "spin.h"

template <int> struct a_column_of_the_table;
template <int> struct a_column_with_a_name_that_goes_on_and_on_and_on_and_on;

template <typename... Columns> struct Row {
    static SEPARATE void insert(long ms)
    {
        SPIN(ms)
    }
    static SEPARATE void update(long ms)
    {
        SPIN(ms)
    }
    static SEPARATE void select(long ms)
    {
        SPIN(ms)
    }
    static SEPARATE void remove(long ms)
    {
        SPIN(ms)
    }
};

template <template <int> class Column, int Count, typename... Columns>
struct Widen : Widen<Column, Count - 1, Column<Count>, Columns...> {
};

template <template <int> class Column, typename... Columns> struct Widen<Column, 0, Columns...> {
    using Type = Row<Columns...>;
};

template <typename, typename> struct P;

template <int Depth, typename Leaf> struct Deepen {
    using Half = typename Deepen<Depth - 1, Leaf>::Type;
    using Type = P<Half, Half>;
};

template <typename Leaf> struct Deepen<0, Leaf> {
    using Type = Leaf;
};

template <typename Last>
using Long = typename Widen<a_column_with_a_name_that_goes_on_and_on_and_on_and_on, 80, Last>::Type;

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "wide") == 0) {
        Widen<a_column_of_the_table, 130>::Type::insert(40);
    } else if (strcmp(mode, "long") == 0) {
        Long<int>::insert(40);
        Long<int>::update(40);
        Long<int>::select(40);
        Long<int>::remove(40);
        Long<char>::remove(40);
    } else {
        Row<Deepen<26, int>::Type>::insert(40);
        Row<Deepen<26, char>::Type>::insert(40);
    }
}
