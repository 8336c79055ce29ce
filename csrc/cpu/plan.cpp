#include "cpu/plan.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace gmapkit {
namespace {

constexpr int64_t kRowsPerRun = 3;      // shorter runs would be slower than buckets
constexpr float kStepError = 0x1p-22f;  // a few roundings of a weight

struct Row {
    const int32_t* columns;
    const float* weights;
    int32_t length;

    Row(const Sparse& matrix, int64_t row)
        : columns(matrix.columns + matrix.starts[row]),
          weights(static_cast<const float*>(matrix.weights) + matrix.starts[row]),
          length(matrix.starts[row + 1] - matrix.starts[row]) {}

    bool reads(int64_t column) const { return std::count(columns, columns + length, column); }
};

void check(const Sparse& matrix, int64_t rows, int64_t columns) {
    const auto outside = [=](int32_t column) { return column < 0 || column >= columns; };
    if (matrix.starts[0] != 0 || matrix.starts[rows] != matrix.entries ||
        !std::is_sorted(matrix.starts, matrix.starts + rows + 1) ||
        std::any_of(matrix.columns, matrix.columns + matrix.entries, outside))
        throw std::invalid_argument("index is not that of a matrix of this shape");
}

// The longest run from `begin`, whose row has at most three entries, to no further than `end`.
Run run_from(const Sparse& matrix, int64_t begin, int64_t end) {
    const Row first(matrix, begin);
    if (first.length) end = std::min(end, begin + kLongestRun);
    Run run{};
    run.is_empty = first.length == 0;
    for (run.rows = 1; begin + run.rows < end; ++run.rows) {
        const Row next(matrix, begin + run.rows);
        if (next.length != first.length ||
            !std::equal(first.columns, first.columns + first.length, next.columns))
            break;
    }
    if (run.is_empty) return run;
    for (;; --run.rows) {
        bool even = true;
        const Row last(matrix, begin + run.rows - 1);
        for (int k = 0; k < 3; ++k) {
            run.column[k] = first.columns[k % first.length];
            if (k >= first.length) continue;
            run.weight[k] = first.weights[k];
            run.step[k] = (last.weights[k] - first.weights[k]) / float(std::max(run.rows - 1, 1));
            for (int r = 1; r < run.rows - 1; ++r) {
                const float expected = run.weight[k] + float(r) * run.step[k];
                even &= std::fabs(Row(matrix, begin + r).weights[k] - expected) <= kStepError;
            }
        }
        if (even) return run;
    }
}

}  // namespace

OwnedPlan::OwnedPlan(const Sparse& matrix, const Sparse& transpose, int64_t rows, int64_t columns)
    : rows_(rows), columns_(columns) {
    check(matrix, rows, columns), check(transpose, columns, rows);
    if (find_runs(matrix, rows, columns)) return;
    transposed_ = find_runs(transpose, columns, rows);
    if (!transposed_) sort_rows(matrix);
}

Plan OwnedPlan::view() const {
    const int64_t reads = runs_.empty() ? entries_.size() - kEntriesAhead : 3 * runs_.size();
    const Run* runs = runs_.empty() ? nullptr : runs_.data();
    return {rows_, columns_,        transposed_,     reads,         tiles_.data(),
            runs,  buckets_.data(), entries_.data(), places_.data()};
}

bool OwnedPlan::find_runs(const Sparse& matrix, int64_t rows, int64_t columns) {
    std::vector<Tile> tiles;
    std::vector<Run> runs;
    int64_t allowed = matrix.entries / (3 * kRowsPerRun);
    for (int64_t row = 0; row < rows; row += runs.back().rows) {
        if (Row(matrix, row).length > 3 || allowed == 0) return false;
        if (row % kTileRows == 0) tiles.push_back({int64_t(runs.size()), 0, false});
        runs.push_back(run_from(matrix, row, std::min(rows, (row / kTileRows + 1) * kTileRows)));
        runs.back().reads_last_column = Row(matrix, row).reads(columns - 1);
        allowed -= !runs.back().is_empty;
    }
    if (runs.empty()) return false;
    tiles.push_back({int64_t(runs.size()), 0, false});
    tiles_ = tiles, runs_ = runs;  // copied, which drops their spare capacity
    return true;
}

void OwnedPlan::sort_rows(const Sparse& matrix) {
    entries_.reserve(matrix.entries + kEntriesAhead);
    places_.resize(rows_);
    std::vector<std::uint64_t> keys;  // the length, whether it reads the last column, the place
    for (int64_t begin = 0; begin < rows_; begin += kTileRows) {
        const int64_t count = std::min(kTileRows, rows_ - begin);
        keys.clear();
        for (int64_t place = 0; place < count; ++place) {
            if (const Row row(matrix, begin + place); row.length)
                keys.push_back(int64_t(row.length) << 9 | row.reads(columns_ - 1) << 8 | place);
        }
        std::sort(keys.begin(), keys.end());
        tiles_.push_back(
            {int64_t(buckets_.size()), int64_t(entries_.size()), int64_t(keys.size()) < count});
        for (size_t k = 0; k < keys.size(); ++k) {
            if (k == 0 || keys[k] >> 8 != keys[k - 1] >> 8)
                buckets_.push_back({uint32_t(keys[k] >> 9), 0, bool(keys[k] >> 8 & 1)});
            ++buckets_.back().rows;
            places_[begin + k] = keys[k] & 255;
            const Row row(matrix, begin + places_[begin + k]);
            for (int32_t e = 0; e < row.length; ++e)
                entries_.push_back({uint32_t(row.columns[e]), row.weights[e]});
        }
    }
    tiles_.push_back({int64_t(buckets_.size()), int64_t(entries_.size()), false});
    entries_.resize(entries_.size() + kEntriesAhead);
}

}  // namespace gmapkit
