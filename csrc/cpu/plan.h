// A fixed matrix, rearranged once so that its product has few branches and reads few bytes.
#pragma once

#include <vector>

#include "kernels.h"

namespace gmapkit {

constexpr int64_t kTileRows = 128;
constexpr int64_t kEntriesAhead = 48;  // how early a source's rows may be prefetched
constexpr int kLongestRun = 8;

struct Entry {
    uint32_t column;
    float weight;
};

// A tile's rows that have one number of entries.
struct Bucket {
    uint32_t length;
    uint16_t rows;
    bool reads_last_column;
};

// Neighbouring pixels of one triangle, whose weights change in equal steps.
struct Run {
    uint32_t column[3];
    float weight[3], step[3];
    uint16_t rows;
    bool is_empty, reads_last_column;
};

struct Tile {
    int64_t first_part, first_entry;  // a part is a bucket or a run
    bool has_empty_rows;
    int32_t listed = 0;      // its number of targets
    int32_t clear_from = 0;  // it clears the output from this row to the next tile's
};

// It has either runs or buckets. Its indices were checked when it was made.
struct Plan {
    int64_t rows, columns, tile_count;
    bool transposed;    // the runs are those of the transpose, so their rows are read
    int64_t reads;      // of the source's rows
    const Tile* tiles;  // with one more, to end the last
    const Run* runs;
    const Bucket* buckets;
    const Entry* entries;
    const std::uint8_t* places;  // (tiles, kTileRows): the rows, in the buckets' order
    const int32_t* targets;      // (tiles, kTileRows): their rows, unless they are the next ones
};

class OwnedPlan {
public:
    // Both have float weights.
    OwnedPlan(const Sparse& matrix, const Sparse& transpose, int64_t rows, int64_t columns);
    Plan view() const;

private:
    bool find_runs(const Sparse& matrix, int64_t rows, int64_t columns, int64_t rows_per_run);
    void list_by_column(const Sparse& matrix);
    void list_filled_rows(const Sparse& matrix);
    void add_tile(const Sparse& matrix, int64_t count);

    int64_t rows_, columns_;
    bool transposed_ = false;
    std::vector<Tile> tiles_;
    std::vector<Run> runs_;
    std::vector<Bucket> buckets_;
    std::vector<Entry> entries_;
    std::vector<std::uint8_t> places_;
    std::vector<int32_t> targets_;
};

}  // namespace gmapkit
