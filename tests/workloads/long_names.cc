// Names that are longer than a screen, under a recursion that forks at every level.
#include <map>
#include <string>
#include <vector>

#include "spin.h"

namespace storage::indexing
{
using Table = std::map<std::string, std::vector<std::string>>;

template <typename Rows> struct Builder {
    SEPARATE void merge(const Rows *, long ms) const
    {
        SPIN(ms)
    }

    template <int Depth> SEPARATE void split(const Rows *rows) const
    {
        merge(rows, 8);
        if constexpr (Depth > 1)
            split<Depth - 1>(rows);
    }
};
} // namespace storage::indexing

int main()
{
    storage::indexing::Builder<storage::indexing::Table>().split<20>(nullptr);
}
