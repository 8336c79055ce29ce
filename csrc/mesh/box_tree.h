// A k-d tree whose nodes have tight boxes. Those prune well on a surface in six dimensions.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

namespace gmapkit::mesh {

template <int D>
struct BoxTree {
    using Point = std::array<double, D>;
    struct Item {
        Point at;
        int64_t id;
    };
    struct Node {
        Point low, high;
        int32_t begin, end, children;  // the first of two, or 0 in a leaf

        void clear() { low.fill(INFINITY), high.fill(-INFINITY); }
        void cover(const Point& from, const Point& to) {
            for (int d = 0; d < D; ++d)
                low[d] = std::min(low[d], from[d]), high[d] = std::max(high[d], to[d]);
        }
        double squared_gap(const Point& point) const {
            double sum = 0;
            for (int d = 0; d < D; ++d) {
                const double gap = point[d] - std::min(std::max(point[d], low[d]), high[d]);
                sum += gap * gap;
            }
            return sum;
        }
    };

    std::vector<Item> items;
    std::vector<Node> nodes;

    // The points must be finite.
    BoxTree(const double* points, int32_t count, int leaf_size) : items(count), nodes(1) {
        for (int64_t i = 0; i < count; ++i) {
            std::copy_n(points + i * D, D, items[i].at.begin());
            items[i].id = i;
        }
        nodes.reserve(4 * int64_t(count) / leaf_size + 1);
        split(0, 0, count, leaf_size, 0);
    }

    // Visits the items of each leaf nearer than the squared `bound`, which `visit` may lower.
    template <class Visit>
    void search(const Point& point, const double& bound, Visit visit) const {
        search_by([&](const Node& node) { return node.squared_gap(point); }, bound, visit);
    }

    // The same, for any measure of how far away a node is.
    template <class Measure, class Visit>
    void search_by(Measure measure, const double& bound, Visit visit) const {
        struct Pending {
            int32_t node;
            double gap;
        } stack[kMidpointDepth + 34];
        int size = 0;
        stack[size++] = {0, measure(nodes[0])};
        while (size) {
            auto [index, gap] = stack[--size];
            while (gap < bound) {
                const Node& node = nodes[index];
                if (!node.children) {
                    for (int32_t i = node.begin; i < node.end; ++i) visit(items[i]);
                    break;
                }
                const double first = measure(nodes[node.children]);
                const double second = measure(nodes[node.children + 1]);
                const bool swap = second < first;
                stack[size++] = {node.children + !swap, std::max(first, second)};
                index = node.children + swap, gap = std::min(first, second);
            }
        }
    }

private:
    static constexpr int kMidpointDepth = 40;  // medians beyond it, which bounds the depth

    void split(int32_t index, int32_t begin, int32_t end, int leaf_size, int depth) {
        Node node{{}, {}, begin, end, 0};
        node.clear();
        for (int32_t i = begin; i < end; ++i) node.cover(items[i].at, items[i].at);
        nodes[index] = node;
        int axis = 0;
        for (int d = 1; d < D; ++d)
            if (node.high[d] - node.low[d] > node.high[axis] - node.low[axis]) axis = d;
        if (end - begin <= leaf_size || node.high[axis] == node.low[axis]) return;

        const double cut = node.low[axis] / 2 + node.high[axis] / 2;
        int32_t middle = begin;
        for (int32_t i = begin; i < end; ++i) {  // with no branch to mispredict
            const Item item = items[i];
            items[i] = items[middle], items[middle] = item;
            middle += item.at[axis] < cut;
        }
        if (middle == begin || middle == end || depth >= kMidpointDepth) {
            middle = begin + (end - begin) / 2;
            std::nth_element(items.begin() + begin, items.begin() + middle, items.begin() + end,
                             [&](const Item& a, const Item& b) { return a.at[axis] < b.at[axis]; });
        }
        const int32_t children = nodes[index].children = int32_t(nodes.size());
        nodes.resize(children + 2);
        split(children, begin, middle, leaf_size, depth + 1);
        split(children + 1, middle, end, leaf_size, depth + 1);
    }
};

}  // namespace gmapkit::mesh
