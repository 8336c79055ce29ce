// The multifrontal L D Lᵀ factorization of a sparse symmetric matrix, with no pivoting.
#pragma once

#include <cmath>
#include <stdexcept>

#include "mesh/dissection.h"

namespace gmapkit::mesh {

class Cholesky {
public:
    Cholesky(const Pattern& pattern, const double* values) : pivots_(pattern.size) {
        Dissection dissection(pattern);
        order_ = std::move(dissection.order);
        const std::vector<int32_t>& starts = dissection.blocks;
        const int32_t count = int32_t(starts.size()) - 1;
        std::vector<int32_t> place(size()), block_of(size()), slot(size()), seen(size(), -1);
        for (int32_t b = 0; b < count; ++b)
            for (int32_t i = starts[b]; i < starts[b + 1]; ++i)
                place[order_[i]] = i, block_of[i] = b;
        const auto each_entry = [&](int32_t i, auto visit) {
            for (int64_t k = pattern.starts[order_[i]]; k < pattern.starts[order_[i] + 1]; ++k)
                if (const int32_t row = place[pattern.columns[k]]; row >= i) visit(row, values[k]);
        };

        blocks_.resize(count);
        std::vector<std::vector<int32_t>> children(count);
        std::vector<std::vector<double>> updates(count);
        std::vector<double> front;
        for (int32_t b = 0; b < count; ++b) {
            std::vector<int32_t>& rows = blocks_[b].rows;
            const size_t width = blocks_[b].width = starts[b + 1] - starts[b];
            const auto include = [&](int32_t row, double = 0) {
                if (seen[row] != b) seen[row] = b, rows.push_back(row);
            };
            for (int32_t i = starts[b]; i < starts[b + 1]; ++i) include(i), each_entry(i, include);
            for (int32_t child : children[b])
                for (size_t i = blocks_[child].width; i < blocks_[child].rows.size(); ++i)
                    include(blocks_[child].rows[i]);
            std::sort(rows.begin(), rows.end());
            const size_t height = rows.size();
            tallest_ = std::max(tallest_, height);
            for (size_t i = 0; i < height; ++i) slot[rows[i]] = int32_t(i);

            front.assign(height * height, 0);
            for (size_t j = 0; j < width; ++j)
                each_entry(rows[j], [&](int32_t row, double value) {
                    front[j * height + slot[row]] += value;
                });
            for (int32_t child : children[b]) {
                const Block& from = blocks_[child];
                const std::vector<double> update = std::move(updates[child]);
                const double* value = update.data();
                for (size_t j = from.width; j < from.rows.size(); ++j)
                    for (size_t i = j; i < from.rows.size(); ++i)
                        front[slot[from.rows[j]] * height + slot[from.rows[i]]] += *value++;
            }
            eliminate(front.data(), height, width, &pivots_[starts[b]]);
            blocks_[b].columns = packed(front, height, 0, width);
            updates[b] = packed(front, height, width, height);
            if (height > width) children[block_of[rows[width]]].push_back(b);
        }
    }

    int64_t size() const { return int64_t(pivots_.size()); }

    // `given` and `out` are (size, count).
    void solve(const double* given, int64_t count, double* out) const {
        std::vector<Lanes> x(size()), near(tallest_);
        for (int64_t first = 0; first < count; first += 4) {
            const int64_t used = std::min<int64_t>(4, count - first);
            for (int64_t i = 0; i < size(); ++i) {
                const double* row = given + order_[i] * count + first;
                const auto at = [&](int c) { return c < used ? row[c] : 0; };
                x[i].low = Lanes::Pair{at(0), at(1)}, x[i].high = Lanes::Pair{at(2), at(3)};
            }
            for (const Block& block : blocks_) forwards(block, x.data(), near.data());
            for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block)
                backwards(*block, x.data(), near.data());
            for (int64_t i = 0; i < size(); ++i)
                for (int c = 0; c < used; ++c)
                    out[order_[i] * count + first + c] = c < 2 ? x[i].low[c] : x[i].high[c - 2];
        }
    }

private:
    // Four right-hand sides at once, in vectors that every processor has.
    struct Lanes {
        using Pair = double __attribute__((vector_size(16)));
        Pair low{}, high{};
        void subtract(double factor, const Lanes& other) {
            low -= factor * other.low, high -= factor * other.high;
        }
    };
    struct Block {
        size_t width;
        std::vector<int32_t> rows;    // its own come first
        std::vector<double> columns;  // each from the diagonal down
    };
    std::vector<int32_t> order_;
    std::vector<double> pivots_;
    std::vector<Block> blocks_;
    size_t tallest_ = 0;

    static std::vector<double> packed(const std::vector<double>& front, size_t height, size_t begin,
                                      size_t end) {
        std::vector<double> out;
        out.reserve((end - begin) * (2 * height - begin - end + 1) / 2);
        for (size_t j = begin; j < end; ++j)
            out.insert(out.end(), front.data() + j * height + j, front.data() + (j + 1) * height);
        return out;
    }

    static void eliminate(double* front, size_t height, size_t width, double* pivots) {
        for (size_t j = 0; j < height; ++j) {
            double* __restrict column = front + j * height;
            const size_t done = std::min(j, width);
            size_t k = 0;
            for (; k + 4 <= done; k += 4) {
                const double *a = front + k * height, *b = a + height, *c = b + height,
                             *d = c + height;
                const double p = a[j] * pivots[k], q = b[j] * pivots[k + 1],
                             r = c[j] * pivots[k + 2], s = d[j] * pivots[k + 3];
                for (size_t i = j; i < height; ++i)
                    column[i] -= (p * a[i] + q * b[i]) + (r * c[i] + s * d[i]);
            }
            for (; k < done; ++k) {
                const double *a = front + k * height, p = a[j] * pivots[k];
                for (size_t i = j; i < height; ++i) column[i] -= p * a[i];
            }
            if (j >= width) continue;
            const double inverse = 1 / (pivots[j] = column[j]);
            if (!std::isfinite(inverse)) throw std::runtime_error("the matrix is singular");
            for (size_t i = j; i < height; ++i) column[i] *= inverse;
        }
    }

    void forwards(const Block& block, Lanes* x, Lanes* near) const {
        const size_t height = block.rows.size();
        for (size_t i = 0; i < height; ++i) near[i] = x[block.rows[i]];
        const double* column = block.columns.data();
        for (size_t j = 0; j < block.width; column += height - j++) {
            const Lanes own = near[j];
            for (size_t i = j + 1; i < height; ++i) near[i].subtract(column[i - j], own);
            near[j].low /= pivots_[block.rows[j]], near[j].high /= pivots_[block.rows[j]];
        }
        for (size_t i = 0; i < height; ++i) x[block.rows[i]] = near[i];
    }

    static void backwards(const Block& block, Lanes* x, Lanes* near) {
        const size_t height = block.rows.size();
        for (size_t i = 0; i < height; ++i) near[i] = x[block.rows[i]];
        const double* column = block.columns.data() + block.columns.size();
        for (size_t j = block.width; j--;) {
            column -= height - j;
            Lanes own = near[j], other;  // two sums, so that neither waits for itself
            size_t i = j + 1;
            for (; i + 1 < height; i += 2) {
                own.subtract(column[i - j], near[i]);
                other.subtract(column[i + 1 - j], near[i + 1]);
            }
            if (i < height) own.subtract(column[i - j], near[i]);
            own.subtract(-1, other);
            x[block.rows[j]] = near[j] = own;
        }
    }
};

}  // namespace gmapkit::mesh
