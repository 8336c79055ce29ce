#include "cpu/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace gmapkit {
namespace {

constexpr int64_t kRowsPerRun = 3;     // shorter runs would be slower than buckets
constexpr int64_t kRowsPerFarRun = 2;  // for a transpose, whose buckets would first pack the source
constexpr float kStepError = 0x1p-22f;  // a few roundings of a weight
constexpr int64_t kThinly = 4;          // rows or columns for each entry of a thin matrix
constexpr int64_t kFarColumns =
    1 << 16;  // fewer stay in the cache, in whatever order they are read
constexpr int64_t kLongestSpan =
    16 * kTileRows;  // that a tile clears, so that threads share evenly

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
    if (find_runs(matrix, rows, columns, kRowsPerRun)) return;
    transposed_ =
        find_runs(transpose, columns, rows, columns > kFarColumns ? kRowsPerFarRun : kRowsPerRun);
    if (transposed_) return;
    entries_.reserve(matrix.entries + kEntriesAhead);
    Tile end{};
    if (rows > kThinly * matrix.entries) {
        list_filled_rows(matrix), end.clear_from = int32_t(rows);
    } else if (columns > kThinly * matrix.entries && columns > kFarColumns) {
        list_by_column(matrix);
    } else {
        for (int64_t row = 0; row < rows; row += kTileRows)
            add_tile(matrix, std::min(kTileRows, rows - row));
    }
    end.first_part = buckets_.size(), end.first_entry = entries_.size();
    tiles_.push_back(end);
    entries_.resize(entries_.size() + kEntriesAhead);
}

Plan OwnedPlan::view() const {
    const int64_t reads = runs_.empty() ? entries_.size() - kEntriesAhead : 3 * runs_.size();
    const Run* runs = runs_.empty() ? nullptr : runs_.data();
    const int32_t* targets = targets_.empty() ? nullptr : targets_.data();
    return {rows_,          columns_,        int64_t(tiles_.size()) - 1,
            transposed_,    reads,           tiles_.data(),
            runs,           buckets_.data(), entries_.data(),
            places_.data(), targets};
}

bool OwnedPlan::find_runs(const Sparse& matrix, int64_t rows, int64_t columns,
                          int64_t rows_per_run) {
    std::vector<Tile> tiles;
    std::vector<Run> runs;
    int64_t allowed = matrix.entries / (3 * rows_per_run);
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

// A few reads of a large source are quicker in its own order, which stays on the same pages.
void OwnedPlan::list_by_column(const Sparse& matrix) {
    const auto column = [&](int32_t row) {
        const Row own(matrix, row);
        return own.length ? own.columns[0] : 0;
    };
    targets_.resize(rows_);
    std::iota(targets_.begin(), targets_.end(), 0);
    std::stable_sort(targets_.begin(), targets_.end(),
                     [&](int32_t a, int32_t b) { return column(a) < column(b); });
    for (int64_t done = 0; done < rows_; done += kTileRows)
        add_tile(matrix, std::min(kTileRows, rows_ - done));
}

// Nearly all of the output is zero, and is cleared without passing through a tile.
void OwnedPlan::list_filled_rows(const Sparse& matrix) {
    for (int64_t row = 0; row < rows_;) {
        const int64_t first = row, stop = std::min(rows_, row + kLongestSpan);
        targets_.resize(targets_.size() + kTileRows);
        int32_t* own = &targets_[targets_.size() - kTileRows];
        int64_t count = 0;
        for (; row < stop && count < kTileRows; ++row)
            if (Row(matrix, row).length) own[count++] = int32_t(row);
        add_tile(matrix, count);
        tiles_.back().clear_from = int32_t(first);
    }
}

// The next `count` rows or targets, in buckets.
void OwnedPlan::add_tile(const Sparse& matrix, int64_t count) {
    const int64_t begin = places_.size();
    const auto row_at = [&](int64_t place) {
        return Row(matrix, targets_.empty() ? begin + place : targets_[begin + place]);
    };
    std::vector<std::uint64_t> keys;  // the length, whether it reads the last column, the place
    keys.reserve(count);
    for (int64_t place = 0; place < count; ++place) {
        if (const Row row = row_at(place); row.length)
            keys.push_back(int64_t(row.length) << 9 | row.reads(columns_ - 1) << 8 | place);
    }
    std::sort(keys.begin(), keys.end());
    tiles_.push_back({int64_t(buckets_.size()), int64_t(entries_.size()),
                      int64_t(keys.size()) < count, int32_t(count)});
    places_.resize(begin + kTileRows);
    for (size_t k = 0; k < keys.size(); ++k) {
        if (k == 0 || keys[k] >> 8 != keys[k - 1] >> 8)
            buckets_.push_back({uint32_t(keys[k] >> 9), 0, bool(keys[k] >> 8 & 1)});
        ++buckets_.back().rows;
        places_[begin + k] = keys[k] & 255;
        const Row row = row_at(places_[begin + k]);
        for (int32_t e = 0; e < row.length; ++e)
            entries_.push_back({uint32_t(row.columns[e]), row.weights[e]});
    }
}

}  // namespace gmapkit
