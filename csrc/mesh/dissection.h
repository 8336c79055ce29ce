// Orders a sparse matrix's rows for elimination: the parts of a graph first, and then what cuts it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "mesh/graph.h"

namespace gmapkit::mesh {

class Dissection {
public:
    std::vector<int32_t> order;
    std::vector<int32_t> blocks;  // where each cut and each undivided part starts, and the size

    explicit Dissection(const Pattern& graph)
        : order(graph.size), graph_(graph), level_(graph.size, kOutside) {
        std::iota(order.begin(), order.end(), 0);
        add(0, graph.size);
        while (!pending_.empty()) {
            const auto [begin, end] = pending_.back();
            pending_.pop_back();
            divide(begin, end);
        }
        blocks.push_back(graph.size);
        std::sort(blocks.begin(), blocks.end());
    }

private:
    static constexpr int32_t kLeaf = 12, kOutside = -2, kUnseen = -1;
    Pattern graph_;
    std::vector<int32_t> level_, queue_;
    std::vector<std::pair<int32_t, int32_t>> pending_;

    void add(int32_t begin, int32_t end) {
        if (end - begin > kLeaf)
            pending_.emplace_back(begin, end);
        else if (end > begin)
            blocks.push_back(begin);
    }

    void mark(int32_t begin, int32_t end, int32_t level) {
        for (int32_t i = begin; i < end; ++i) level_[order[i]] = level;
    }

    // Appends the unseen nodes that `root` reaches to the queue, breadth first.
    void spread(int32_t root) {
        level_[root] = 0;
        queue_.push_back(root);
        for (size_t head = queue_.size() - 1; head < queue_.size(); ++head) {
            const int32_t node = queue_[head];
            for (int64_t k = graph_.starts[node]; k < graph_.starts[node + 1]; ++k)
                if (const int32_t other = int32_t(graph_.columns[k]); level_[other] == kUnseen)
                    level_[other] = level_[node] + 1, queue_.push_back(other);
        }
    }

    // Sorts the part by piece and distance. If it has several pieces, they become parts.
    bool sweep(int32_t begin, int32_t end) {
        mark(begin, end, kUnseen);
        queue_.clear();
        bool connected = true;
        for (int32_t i = end - 1; i >= begin; --i) {
            if (level_[order[i]] != kUnseen) continue;
            const int32_t first = begin + int32_t(queue_.size());
            spread(order[i]);
            const int32_t last = begin + int32_t(queue_.size());
            if (last - first < end - begin) connected = false, add(first, last);
        }
        std::copy(queue_.begin(), queue_.end(), order.begin() + begin);
        return connected;
    }

    void divide(int32_t begin, int32_t end) {
        // The second sweep starts where the first ended, so its levels run across the part.
        if (sweep(begin, end) && sweep(begin, end)) cut(begin, end);
        mark(begin, end, kOutside);
    }

    void cut(int32_t begin, int32_t end) {
        int32_t from = begin, to = end;
        double least = 1e300;
        for (int32_t first = begin + 1, last = first; last < end; ++last) {
            if (level_[order[last]] == level_[order[first]]) continue;
            const double cost = (last - first) / (double(first - begin) * (end - last));
            if (cost < least) least = cost, from = first, to = last;
            first = last;
        }
        if (to == end) {  // its first node touches all the others
            std::swap(order[begin], order[end - 1]);
            blocks.push_back(end - 1);
            return add(begin, end - 1);
        }
        std::rotate(order.begin() + from, order.begin() + to, order.begin() + end);
        blocks.push_back(end - (to - from));
        add(begin, from);
        add(from, end - (to - from));
    }
};

}  // namespace gmapkit::mesh
