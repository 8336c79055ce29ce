// The nearest of a set of points, and the nearest point or first hit on a set of triangles.
#pragma once

#include "mesh/box_tree.h"
#include "mesh/vector.h"

namespace gmapkit::mesh {

// The `k` nearest within `reach`, nearest first. The rest are infinitely far, with the id `size`.
template <int D>
void nearest_points(const BoxTree<D>& tree, const double* query, int64_t k, double reach,
                    double* distances, int64_t* ids) {
    typename BoxTree<D>::Point point;
    std::copy_n(query, D, point.begin());
    double bound = reach * reach;
    int64_t found = 0;
    tree.search(point, bound, [&](const auto& item) {
        double squared = 0;
        for (int d = 0; d < D; ++d) squared += (item.at[d] - point[d]) * (item.at[d] - point[d]);
        if (!(squared < bound)) return;
        int64_t slot = found < k ? found++ : k - 1;
        for (; slot > 0 && distances[slot - 1] > squared; --slot)
            distances[slot] = distances[slot - 1], ids[slot] = ids[slot - 1];
        distances[slot] = squared, ids[slot] = item.id;
        if (found == k) bound = distances[k - 1];
    });
    for (int64_t i = 0; i < found; ++i) distances[i] = std::sqrt(distances[i]);
    std::fill(distances + found, distances + k, INFINITY);
    std::fill(ids + found, ids + k, int64_t(tree.items.size()));
}

class TriangleTree {
public:
    using Triangle = std::array<Vector, 3>;

    explicit TriangleTree(std::vector<Triangle> triangles)
        : triangles_(std::move(triangles)), tree_(centres().data(), int32_t(triangles_.size()), 4) {
        for (auto node = tree_.nodes.rbegin(); node != tree_.nodes.rend(); ++node) {
            if (node->children) {
                for (int side : {0, 1}) {
                    const auto& child = tree_.nodes[node->children + side];
                    node->cover(child.low, child.high);
                }
                continue;
            }
            for (int32_t i = node->begin; i < node->end; ++i)
                for (const Vector& corner : triangles_[tree_.items[i].id])
                    node->cover(corner, corner);
        }
    }

    // Returns the triangle. `guess` is any one; the nearer it is, the shorter the search.
    int64_t nearest(const Vector& point, int64_t guess, Vector& found) const {
        found = on_triangle(point, triangles_[guess]);
        double bound = squared_length(found - point);
        tree_.search(point, bound, [&](const auto& item) {
            BoxTree<3>::Node box;
            box.clear();
            for (const Vector& corner : triangles_[item.id]) box.cover(corner, corner);
            if (box.squared_gap(point) >= bound) return;
            const Vector candidate = on_triangle(point, triangles_[item.id]);
            const double squared = squared_length(candidate - point);
            if (squared < bound) bound = squared, found = candidate, guess = item.id;
        });
        return guess;
    }

    // How many times `direction` the first triangle is from `origin`; infinite if there is none.
    double hit(const Vector& origin, const Vector& direction) const {
        constexpr double kSlack = 1e-9;  // so that no ray slips between two triangles
        const Vector inverse{1 / direction[0], 1 / direction[1], 1 / direction[2]};
        const auto entry = [&](const BoxTree<3>::Node& node) -> double {
            double enters = 0, leaves = INFINITY;
            for (int d = 0; d < 3; ++d) {
                const double low = node.low[d] - origin[d], high = node.high[d] - origin[d];
                if (direction[d] == 0) {
                    if (low > 0 || high < 0) return INFINITY;
                    continue;
                }
                enters = std::max(enters, std::min(low * inverse[d], high * inverse[d]));
                leaves = std::min(leaves, std::max(low * inverse[d], high * inverse[d]));
            }
            return enters <= leaves * (1 + kSlack) ? enters : INFINITY;
        };
        double first = INFINITY;
        tree_.search_by(entry, first, [&](const auto& item) {
            const auto& [a, b, c] = triangles_[item.id];
            const Vector p = cross(direction, c - a), q = cross(origin - a, b - a);
            const double scale = 1 / dot(b - a, p), u = dot(origin - a, p) * scale;
            const double v = dot(direction, q) * scale, along = dot(c - a, q) * scale;
            if (u >= -kSlack && v >= -kSlack && u + v <= 1 + kSlack && along > 0)
                first = std::min(first, along);
        });
        return first;
    }

private:
    std::vector<Triangle> triangles_;
    BoxTree<3> tree_;

    std::vector<double> centres() const {
        std::vector<double> all;
        all.reserve(3 * triangles_.size());
        for (const auto& [a, b, c] : triangles_)
            for (int d = 0; d < 3; ++d) all.push_back(a[d] / 3 + b[d] / 3 + c[d] / 3);
        return all;
    }

    static Vector on_segment(const Vector& point, const Vector& from, const Vector& to) {
        const Vector along = to - from;
        const double length = squared_length(along), ahead = dot(point - from, along);
        return ahead <= 0 ? from : ahead >= length ? to : from + along * (ahead / length);
    }

    // A triangle with no area is its three edges.
    static Vector on_triangle(const Vector& point, const Triangle& corners) {
        const Vector normal = cross(corners[1] - corners[0], corners[2] - corners[0]);
        Vector best = corners[0];
        bool inside = true;
        for (int k = 0; k < 3; ++k) {
            const Vector &from = corners[k], &to = corners[(k + 1) % 3];
            if (dot(cross(to - from, point - from), normal) > 0) continue;
            inside = false;
            const Vector candidate = on_segment(point, from, to);
            if (squared_length(candidate - point) < squared_length(best - point)) best = candidate;
        }
        if (!inside) return best;
        return point - normal * (dot(point - corners[0], normal) / squared_length(normal));
    }
};

}  // namespace gmapkit::mesh
