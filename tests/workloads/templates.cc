// Something for g++ to chew on: much of the standard library, instantiated and optimised.
// -DCOPIES=8 makes its garbage collector run, which recurses far deeper than any stack copy.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <vector>

#ifndef COPIES
#define COPIES 1
#endif

template <int N> struct Item {
    std::string name;
    int rank;
};

template <int N> std::string summarize(const std::string &text)
{
    std::regex word("[a-z]+");
    std::unordered_map<std::string, Item<N>> seen;
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
        seen[at->str()].rank += N;
    std::vector<Item<N>> items;
    for (auto &pair : seen)
        items.push_back({pair.first, pair.second.rank});
    std::stable_sort(items.begin(), items.end(), [](auto &a, auto &b) { return a.rank > b.rank; });
    std::map<int, std::function<std::string()>> lazy;
    for (auto &item : items)
        lazy[item.rank] = [item] { return item.name; };
    std::ostringstream out;
    for (auto &pair : lazy)
        out << pair.second() << ' ';
    if constexpr (N > 1)
        out << summarize<N - 1>(text);
    return out.str();
}

int main(int argc, char **argv)
{
    std::cout << summarize<COPIES>(argv[argc - 1]) << '\n';
}
