// Any form of sparse matrix times a batch. A form has a number of `entries`, `multiply_tile`, and
// the members of `RowsInOrder`.
#pragma once

#include "cpu/groups.h"
#include "cpu/parallel.h"
#include "cpu/plan.h"

namespace gmapkit::GMAPKIT_TARGET {

// Rows of a source larger than the core's cache are fetched early.
constexpr int64_t kCacheBytes = 1 << 20;
// So are the tiles of an output that is larger than the shared cache.
constexpr int64_t kSharedCacheNumbers = 4 << 20;

// Where the tiles of a product go.
struct RowsInOrder {
    int64_t tile_rows(const Field& out) const { return out.rows; }
    bool is_in_order() const { return true; }

    template <class Group, class A>
    void write(const Group& to, int64_t begin, int64_t end, const A* tile) const {
        to.write_tile(begin, end, tile);
    }
};

inline bool is_planar(const Field& field) { return field.row_stride == 1 && field.channels > 1; }

// Whether to copy a group's lanes side by side before reading them, which each of `sharers` threads
// then does. Planes are dear to read: they are usually a power of two apart, and evict each other.
inline bool packing_pays(int64_t read, const Field& source, int64_t sharers) {
    const int64_t copied = source.rows * sharers;
    if (is_planar(source)) return 4 * read >= copied * sharers;
    return source.channels % 16 != 0 && read >= 2 * copied;
}

template <class T, class Matrix, class Groups>
void multiply_groups(const Matrix& matrix, const Field& source, const Field& out,
                     const Groups& groups, int threads) {
    using A = Acc<T>;
    constexpr int lanes = Groups::lanes;
    const int64_t rows = matrix.tile_rows(out), tiles = ceil_div(rows, kTileRows);
    const bool far = source.rows * lanes * int64_t(sizeof(A)) > kCacheBytes;
    const bool far_out =
        out.items * out.rows * out.channels > kSharedCacheNumbers && matrix.is_in_order();
    const int64_t reads = matrix.entries * (far && is_planar(source) ? 4 : 1);
    threads = threads_for(groups.count * Groups::size * (reads + out.rows), threads);
    const bool pack =
        Groups::size == 4 && packing_pays(matrix.entries, source, ceil_div(threads, groups.count));

    parallel_shares(groups.count * tiles, threads, [&](int64_t first, int64_t last) {
        const Scratch<A> packed(pack ? source.rows * lanes : 0);
        alignas(64) A tile[(kTileRows + kLongestRun) * lanes];
        for (int64_t index = first / tiles; index * tiles < last; ++index) {
            const auto from = group_of<T>(source, groups, index),
                       to = group_of<T>(out, groups, index);
            const int64_t end = lesser((last - index * tiles) * kTileRows, rows);
            const auto run = [&](const auto reader) {
                int64_t begin = greater<int64_t>(first - index * tiles, 0) * kTileRows;
                for (; begin < end; begin += kTileRows) {
                    const int64_t stop = lesser(begin + kTileRows, end);
                    if (far_out) to.prefetch_tile(begin, stop);
                    if (reader.prefetches && far)
                        matrix.template multiply_tile<reader.prefetches>(begin, stop, reader, tile);
                    else
                        matrix.template multiply_tile<false>(begin, stop, reader, tile);
                    matrix.write(to, begin, stop, tile);
                }
            };
            if constexpr (Groups::size == 4) {
                if (pack) {
                    from.read_tile(0, source.rows, packed);
                    run(SolidReader<A, 4>{packed, lanes, source.rows});
                    continue;
                }
            }
            from.with_reader(run);
        }
    });
}

template <class T, class Matrix>
void product(const Matrix& matrix, const Field& source, const Field& out, int threads) {
    if (source.channels == 1 && source.items > 1)
        return product<T>(matrix, items_as_channels(source), items_as_channels(out), threads);
    prefer_huge_pages(out.data, out.items * out.rows * out.channels * sizeof(T));
    const auto run = [&](const auto& groups) {
        multiply_groups<T>(matrix, source, out, groups, threads);
    };
    // Long interleaved rows are taken two cache lines at a time, as the hardware fetches them.
    const int64_t per_item = out.channels / 4, quads = out.items * per_item;
    if (out.channels % 32 == 0 && source.channel_stride == 1)
        return run(Groups<8, 4>{quads / 8, 0, quads, per_item, 0});
    const bool few_planes_at_once = is_planar(source) && !packing_pays(matrix.entries, source, 1);
    for_each_groups<4>(out.items, out.channels, few_planes_at_once ? INT64_MAX : 2, run);
}

}  // namespace gmapkit::GMAPKIT_TARGET
