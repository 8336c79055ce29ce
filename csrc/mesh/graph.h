// Connectivity: the distinct edges of a mesh, the groups that links join, and distances along them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <queue>
#include <vector>

namespace gmapkit::mesh {

// Compressed rows of a graph or a symmetric matrix, which list each link at both of its ends.
struct Pattern {
    int32_t size;
    const int64_t *starts, *columns;
};

// Dijkstra's search from all the sources at once. What lies beyond `limit` is infinitely far.
inline void find_distances(const Pattern& graph, const double* lengths, const int64_t* sources,
                           int64_t source_count, double limit, double* distances) {
    std::fill_n(distances, graph.size, INFINITY);
    std::priority_queue<std::pair<double, int64_t>> nearest;  // by negated distance
    const auto reach = [&](int64_t node, double distance) {
        if (distance <= limit && distance < distances[node])
            distances[node] = distance, nearest.emplace(-distance, node);
    };
    for (int64_t i = 0; i < source_count; ++i) reach(sources[i], 0);
    while (!nearest.empty()) {
        const auto [negated, node] = nearest.top();
        nearest.pop();
        if (-negated > distances[node]) continue;
        for (int64_t k = graph.starts[node]; k < graph.starts[node + 1]; ++k)
            reach(graph.columns[k], std::abs(lengths[k]) - negated);
    }
}

// Groups are numbered in the order of their first nodes.
inline void label_groups(const int64_t* links, int64_t link_count, int32_t count, int32_t* labels) {
    std::iota(labels, labels + count, 0);
    const auto root = [&](int32_t node) {
        while (labels[node] != node) node = labels[node] = labels[labels[node]];
        return node;
    };
    for (int64_t i = 0; i < link_count; ++i) {
        const int32_t a = root(int32_t(links[2 * i])), b = root(int32_t(links[2 * i + 1]));
        labels[std::max(a, b)] = std::min(a, b);
    }
    // A parent precedes its children, so it has its label by then.
    for (int32_t node = 0, groups = 0; node < count; ++node)
        labels[node] = labels[node] == node ? groups++ : labels[labels[node]];
}

// Returns the ends of the distinct edges, sorted, and gives each half-edge its edge.
inline std::vector<int64_t> number_edges(const int64_t* faces, int64_t halves, int64_t vertices,
                                         int64_t* edge_of) {
    const auto ends = [&](int64_t half) {
        return std::minmax(faces[half], faces[half % 3 == 2 ? half - 2 : half + 1]);
    };
    std::vector<int64_t> next(vertices + 1), edges;
    for (int64_t half = 0; half < halves; ++half) ++next[ends(half).first + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::vector<std::pair<int32_t, int32_t>> fans(halves);  // the higher end, and the half-edge
    for (int64_t half = 0; half < halves; ++half) {
        const auto [low, high] = ends(half);
        fans[next[low]++] = {int32_t(high), int32_t(half)};
    }
    edges.reserve(halves + halves / 8);
    for (int64_t low = 0, begin = 0; low < vertices; begin = next[low++]) {
        std::sort(fans.begin() + begin, fans.begin() + next[low]);
        for (int64_t i = begin; i < next[low]; ++i) {
            if (i == begin || fans[i].first != fans[i - 1].first)
                edges.push_back(low), edges.push_back(fans[i].first);
            edge_of[fans[i].second] = int64_t(edges.size()) / 2 - 1;
        }
    }
    return edges;
}

}  // namespace gmapkit::mesh
