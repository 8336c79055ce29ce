// Gather and scatter for a free layout: write out its matrix, then apply it.
#include "cpu/cpu.h"
#include "cpu/groups.h"
#include "cpu/parallel.h"
#include "cpu/plan.h"

namespace gmapkit::GMAPKIT_TARGET {
namespace {

// Rows are written out in blocks, which bounds the scratch memory and keeps entries below 2^31.
constexpr int64_t kBlockRows = 1 << 15;

// Calls body(layout item, the source's items for it, the output's, threads).
template <class Body>
void for_each_layout(const Layout& layout, const Field& source, const Field& out, int threads,
                     const Body& body) {
    if (layout.items == 1) return body(0, source, out, threads);
    threads = threads_for(source.items * (source.rows + out.rows) * taps_of(layout), threads);
    parallel_items(layout.items, threads, [&](int64_t item, int inner_threads) {
        body(item, one_item(source, item), one_item(out, item), inner_threads);
    });
}

template <class T>
void gather_items(const Layout& layout, int64_t item, const Field& source, const Field& out,
                  int threads) {
    const int taps = taps_of(layout);
    const int64_t most = lesser(out.rows, kBlockRows);
    const Scratch<int32_t> starts(most + 1), columns(most * taps);
    const Scratch<Acc<T>> weights(most * taps);
    for (int32_t row = 0; row <= most; ++row) starts[row] = row * taps;
    for (int64_t first = 0; first < out.rows; first += kBlockRows) {
        Field block = out;
        block.data = element<T>(out, 0, first, 0);
        block.rows = lesser(out.rows - first, kBlockRows);
        parallel_shares(block.rows, threads_for(block.rows * 8, threads),
                        [&](int64_t begin, int64_t end) {
                            fill_weights(layout, item, first + begin, first + end,
                                         columns + begin * taps, weights + begin * taps);
                        });
        multiply({starts, columns, weights, int32_t(block.rows * taps)}, source, block,
                 {threads, 0, nullptr});
    }
}

template <int Size, class A>
void scatter_rows(const int32_t* columns, const A* weights, int taps, int64_t rows, const A* tile,
                  int64_t out_rows, A* sums) {
    using Row = WideLanes<A, Size>;
    for (int64_t row = 0; row < rows; ++row, columns += taps, weights += taps) {
        const Row value = Row::read(tile + row * 4 * Size);
        for (int k = 0; k < 4; ++k) {
            if ((k == 3 && taps == 3) || !in_range(columns[k], out_rows)) continue;
            A* target = sums + int64_t(columns[k]) * 4 * Size;
            Row sum = Row::read(target);
            sum.add(weights[k], value);
            sum.write(target);
        }
    }
}

// With far fewer taps than output rows, clearing the output is nearly all the work.
template <class T>
void scatter_few(const Layout& layout, int64_t item, const Field& source, const Field& out,
                 int threads) {
    using A = Acc<T>;
    const int taps = taps_of(layout);
    const int64_t numbers = out.items * out.rows * out.channels;
    parallel_shares(numbers, threads_for(numbers / 4, threads), [&](int64_t begin, int64_t end) {
        std::memset(static_cast<A*>(out.data) + begin, 0, (end - begin) * sizeof(A));
    });
    const Scratch<int32_t> columns(source.rows * taps);
    const Scratch<A> weights(source.rows * taps);
    fill_weights<A>(layout, item, 0, source.rows, columns, weights);
    parallel_shares(out.items, threads, [&](int64_t first, int64_t last) {
        for (int64_t own = first; own < last; ++own) {
            for (int64_t tap = 0; tap < source.rows * taps; ++tap) {
                if (!in_range(columns[tap], out.rows)) continue;
                const T* from = element<T>(source, own, tap / taps, 0);
                A* to = element<A>(out, own, columns[tap], 0);
                for (int64_t c = 0; c < out.channels; ++c)
                    to[c * out.channel_stride] += weights[tap] * A(from[c * source.channel_stride]);
            }
        }
    });
}

// Each group is summed by one thread in row order, so the result never depends on timing.
template <class T>
void scatter_items(const Layout& layout, int64_t item, const Field& source, const Field& out,
                   int threads) {
    using A = Acc<T>;
    if (4 * source.rows * taps_of(layout) < out.rows)
        return scatter_few<T>(layout, item, source, out, threads);
    if (source.channels == 1 && source.items > 1)
        return scatter_items<T>(layout, item, items_as_channels(source), items_as_channels(out),
                                threads);
    const int taps = taps_of(layout);
    const int64_t quads = source.items * ceil_div(source.channels, 4);
    threads = threads_for(quads * (source.rows * taps + out.rows), threads);

    // A matrix that serves several groups is written out once; otherwise tile by tile.
    const bool reused = quads > 1;
    const int64_t held_rows = reused ? source.rows : kTileRows;
    const Scratch<int32_t> columns(held_rows * taps);
    const Scratch<A> weights(held_rows * taps);
    if (reused) {
        parallel_shares(source.rows, threads, [&](int64_t begin, int64_t end) {
            fill_weights(layout, item, begin, end, columns + begin * taps, weights + begin * taps);
        });
    }
    for_each_groups<4>(source.items, source.channels, 4 * threads, [&](auto groups) {
        using Groups = decltype(groups);
        parallel_shares(groups.count, threads, [&](int64_t first, int64_t last) {
            const Scratch<A> sums(out.rows * Groups::lanes);
            alignas(64) A tile[kTileRows * Groups::lanes];
            for (int64_t index = first; index < last; ++index) {
                const auto from = group_of<T>(source, groups, index);
                std::memset(sums, 0, out.rows * Groups::lanes * sizeof(A));
                for (int64_t begin = 0; begin < source.rows; begin += kTileRows) {
                    const int64_t end = lesser(begin + kTileRows, source.rows);
                    const int64_t at = reused ? begin * taps : 0;
                    if (!reused) fill_weights<A>(layout, item, begin, end, columns, weights);
                    from.read_tile(begin, end, tile);
                    scatter_rows<Groups::size, A>(columns + at, weights + at, taps, end - begin,
                                                  tile, out.rows, sums);
                }
                const auto to = group_of<A>(out, groups, index);
                for (int64_t begin = 0; begin < out.rows; begin += kTileRows)
                    to.write_tile(begin, lesser(begin + kTileRows, out.rows),
                                  sums + begin * Groups::lanes);
            }
        });
    });
}

}  // namespace

void gather(const Layout& layout, const Field& source, const Field& out, const Launch& launch) {
    with_type(source.dtype, [&](auto type) {
        prefer_huge_pages(out.data, out.items * out.rows * out.channels * sizeof type);
        for_each_layout(layout, source, out, launch.threads, [&](auto... arguments) {
            gather_items<decltype(type)>(layout, arguments...);
        });
    });
}

void scatter(const Layout& layout, const Field& source, const Field& out, const Launch& launch) {
    with_type(source.dtype, [&](auto type) {
        prefer_huge_pages(out.data,
                          out.items * out.rows * out.channels * sizeof(Acc<decltype(type)>));
        for_each_layout(layout, source, out, launch.threads, [&](auto... arguments) {
            scatter_items<decltype(type)>(layout, arguments...);
        });
    });
}

}  // namespace gmapkit::GMAPKIT_TARGET
