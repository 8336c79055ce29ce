// The product of a `Plan` with a float32 batch.
#include "cpu/cpu.h"
#include "cpu/product.h"

namespace gmapkit::GMAPKIT_TARGET {
namespace {

constexpr int64_t kParts = 8;

// With one quad a row, a vector holds several neighbouring pixels of a run.
constexpr int kPixelLanes = kWide<float>;
using Pixels = Vector<float, kPixelLanes>;
alignas(64) constexpr float kPlaces[4 * kLongestRun] = {
    0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7};

GMAPKIT_INLINE Pixels repeated(Quad<float> quad) {
#if defined(__AVX512F__)
    return _mm512_maskz_broadcast_f32x4(0xffff, quad);
#elif defined(__AVX2__)
    return _mm256_set_m128(quad, quad);
#else
    return quad;
#endif
}

template <class V>
GMAPKIT_INLINE Quad<float> sum_of_quads(V vector) {
    if constexpr (sizeof(V) == sizeof(Quad<float>)) {
        return vector;
    } else {
        Vector<float, sizeof(V) / sizeof(float) / 2> halves[2];
        std::memcpy(halves, &vector, sizeof vector);
        return sum_of_quads(halves[0] + halves[1]);
    }
}

struct Buckets {
    Plan plan;
    int64_t entries;

    int64_t tile_rows(const Field& out) const {
        return plan.targets ? plan.tile_count * kTileRows : out.rows;
    }
    bool is_in_order() const { return !plan.targets; }

    template <class Group>
    void write(const Group& to, int64_t begin, int64_t end, const float* tile) const {
        if (!plan.targets) return to.write_tile(begin, end, tile);
        const Tile* own = plan.tiles + begin / kTileRows;
        to.clear(own[0].clear_from, own[1].clear_from);
        to.write_rows(plan.targets + begin, own->listed, tile);
    }

    template <bool Prefetch, class Reader>
    __attribute__((noinline)) void multiply_tile(int64_t begin, int64_t end, const Reader& source,
                                                 float* __restrict tile) const {
        const Reader reader = source;
        using Row = decltype(reader.exact(0));
        constexpr size_t lanes = sizeof(Row) / sizeof(float);
        const Tile* own = plan.tiles + begin / kTileRows;
        const Entry* entry = plan.entries + own->first_entry;
        const std::uint8_t* place = plan.places + begin;
        if (own->has_empty_rows) std::memset(tile, 0, (end - begin) * sizeof(Row));

        const auto add = [&](Row& sum) __attribute__((always_inline)) {
            if constexpr (Prefetch) reader.prefetch(entry[kEntriesAhead].column);
            sum.add(entry->weight, reader.quick(entry->column));
            ++entry;
        };
        for (int64_t part = own[0].first_part; part < own[1].first_part; ++part) {
            const Bucket bucket = plan.buckets[part];
            const auto each_row = [&](const auto& fill) __attribute__((always_inline)) {
                for (const auto* stop = place + bucket.rows; place < stop; ++place) {
                    Row sum{};
                    fill(sum);
                    sum.write(tile + *place * lanes);
                }
            };
            const auto of_length = [&](auto length) __attribute__((always_inline)) {
                each_row([&](Row& sum) __attribute__((always_inline)) {
                    for (int64_t k = 0; k < length; ++k) add(sum);
                });
            };
            if (bucket.reads_last_column) {
                each_row([&](Row& sum) {
                    for (uint32_t k = 0; k < bucket.length; ++k, ++entry)
                        sum.add(entry->weight, reader.exact(entry->column));
                });
            } else if (bucket.length == 3) {
                of_length(Int<3>());
            } else if (bucket.length == 4) {
                of_length(Int<4>());
            } else if (bucket.length < 16 || sizeof(Row::part) > sizeof(Row::part[0])) {
                of_length(bucket.length);
            } else {
                // One sum would wait for each addition to finish.
                each_row([&](Row& sum) __attribute__((always_inline)) {
                    Row more[3] = {};
                    for (uint32_t k = 0; k < bucket.length / 4; ++k)
                        add(sum), add(more[0]), add(more[1]), add(more[2]);
                    for (uint32_t k = 0; k < bucket.length % 4; ++k) add(sum);
                    for (const Row& each : more) sum.add(1, each);
                });
            }
        }
    }
};

struct Runs : RowsInOrder {
    Plan plan;
    int64_t entries;

    template <bool, class Reader>
    __attribute__((noinline)) void multiply_tile(int64_t begin, int64_t, const Reader& source,
                                                 float* __restrict tile) const {
        const Reader reader = source;
        using Row = decltype(reader.exact(0));
        constexpr size_t lanes = sizeof(Row) / sizeof(float);
        const Tile* own = plan.tiles + begin / kTileRows;
        const Run *run = plan.runs + own[0].first_part, *stop = plan.runs + own[1].first_part;
        for (; run < stop; tile += lanes * run++->rows) {
            if (run->is_empty) {
                std::memset(tile, 0, run->rows * sizeof(Row));
                continue;
            }
            Row first{}, step{};
            const auto read = [&](const auto& value_at) __attribute__((always_inline)) {
                for (int k = 0; k < 3; ++k) {
                    const Row value = value_at(run->column[k]);
                    first.add(run->weight[k], value), step.add(run->step[k], value);
                }
            };
            if (__builtin_expect(run->reads_last_column, 0))
                read([&](int64_t column) { return reader.exact(column); });
            else
                read([&](int64_t column) { return reader.quick(column); });
            // Always the longest run, which needs no branch. The next one overwrites the excess.
            if constexpr (lanes == 4) {
                const Pixels from = repeated(first.part[0]), by = repeated(step.part[0]);
                for (int lane = 0; lane < 4 * kLongestRun; lane += kPixelLanes)
                    store<kPixelLanes>(tile + lane, from + load<kPixelLanes>(kPlaces + lane) * by);
            } else {
                first.write(tile);
#pragma GCC unroll 8
                for (int r = 1; r < kLongestRun; ++r) {
                    Row value = first;
                    value.add(r, step);
                    value.write(tile + r * lanes);
                }
            }
        }
    }
};

// Adds what one tile's runs give their corners to `sums`.
template <class Row>
__attribute__((noinline)) void spread_runs(const Run* run, const Run* stop, const float* tile,
                                           float* __restrict sums) {
    constexpr size_t lanes = sizeof(Row) / sizeof(float);
    static constexpr int32_t masks[2 * kLongestRun] = {-1, -1, -1, -1, -1, -1, -1, -1};
    for (; run < stop; tile += lanes * run++->rows) {
        if (run->is_empty) continue;
        Row total{}, moment{};  // the sums of each row, and of it times its place
        if constexpr (lanes == 4) {
            Pixels totals{}, moments{};
            for (int lane = 0; lane < 4 * kLongestRun; lane += kPixelLanes) {
                const Pixels places = load<kPixelLanes>(kPlaces + lane);
                const Pixels own = places < float(run->rows) ? load<kPixelLanes>(tile + lane) : 0;
                totals += own, moments += places * own;
            }
            total = {sum_of_quads(totals)}, moment = {sum_of_quads(moments)};
        } else {
            const int32_t* own = masks + kLongestRun - run->rows;
#pragma GCC unroll 8
            for (int r = kLongestRun - 1; r >= 0; --r) {
                const Row row = Row::read(tile + r * lanes);
                for (size_t p = 0; p < sizeof(Row) / sizeof(row.part[0]); ++p) {
                    using Part = std::decay_t<decltype(row.part[0])>;
                    moment.part[p] += total.part[p];
                    total.part[p] += (Part)((decltype(Part{} < Part{}))row.part[p] & own[r]);
                }
            }
        }
        for (int k = 0; k < 3; ++k) {
            float* target = sums + run->column[k] * lanes;
            Row share{}, sum = Row::read(target);
            share.add(run->weight[k], total), share.add(run->step[k], moment);
            sum.add(1, share);
            sum.write(target);
        }
    }
}

// The product with the transpose of the runs. It reads the source once, in order. The source is
// cut into parts whatever the number of threads, so that the sums never depend on that.
void spread(const Plan& plan, const Field& source, const Field& out, int threads) {
    if (source.channels == 1 && source.items > 1)
        return spread(plan, items_as_channels(source), items_as_channels(out), threads);
    threads = threads_for(source.items * source.channels * source.rows, threads);
    const int64_t tiles = ceil_div(source.rows, kTileRows);
    for_each_groups<4>(source.items, source.channels, 2, [&](auto groups) {
        constexpr int lanes = groups.lanes;
        const int64_t parts = groups.count < kParts ? kParts : 1, numbers = out.rows * lanes;
        parallel_items(groups.count, threads, [&](int64_t index, int own_threads) {
            const Scratch<float> sums(parts * numbers);
            const auto from = group_of<float>(source, groups, index);
            parallel_shares(parts, own_threads, [&](int64_t first, int64_t last) {
                alignas(64) float tile[(kTileRows + kLongestRun) * lanes] = {};
                for (int64_t part = first; part < last; ++part) {
                    std::memset(sums + part * numbers, 0, numbers * sizeof(float));
                    for (int64_t t = tiles * part / parts; t < tiles * (part + 1) / parts; ++t) {
                        const int64_t end = lesser((t + 1) * kTileRows, source.rows);
                        from.read_tile(t * kTileRows, end, tile);
                        from.prefetch_tile(end, lesser(end + kTileRows, source.rows));
                        spread_runs<WideLanes<float, groups.size>>(
                            plan.runs + plan.tiles[t].first_part,
                            plan.runs + plan.tiles[t + 1].first_part, tile, sums + part * numbers);
                    }
                }
            });
            for (int64_t part = 1; part < parts; ++part)
                for (int64_t k = 0; k < numbers; ++k) sums[k] += sums[part * numbers + k];
            group_of<float>(out, groups, index).write_tile(0, out.rows, sums);
        });
    });
}

}  // namespace

void multiply_planned(const Plan& plan, const Field& source, const Field& out,
                      const Launch& launch) {
    if (plan.transposed) return spread(plan, source, out, launch.threads);
    if (plan.runs) return product<float>(Runs{{}, plan, plan.reads}, source, out, launch.threads);
    product<float>(Buckets{plan, plan.reads}, source, out, launch.threads);
}

}  // namespace gmapkit::GMAPKIT_TARGET
