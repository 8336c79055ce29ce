// Kernels work on groups of quads, so that one pass over a matrix serves many lanes. This file
// cuts a field into groups, and moves them between its memory layout and (rows, lanes) tiles.
#pragma once

#include "cpu/vectors.h"

namespace gmapkit::GMAPKIT_TARGET {

// The same field with its items as the channels of one item, which fills the lanes if it has only
// one channel.
inline Field items_as_channels(const Field& field) {
    return {field.data,       field.dtype,      1, field.rows, field.items, 0,
            field.row_stride, field.item_stride};
}

inline Field one_item(const Field& field, int64_t item) {
    Field one = field;
    with_type(field.dtype,
              [&](auto type) { one.data = element<decltype(type)>(field, item, 0, 0); });
    one.items = 1;
    return one;
}

// Groups of Size quads with Count channels each. Quads are numbered through the items.
template <int Size, int Count>
struct Groups {
    static constexpr int size = Size, channels = Count, lanes = 4 * Size;
    int64_t count, first_quad, end_quad, quads_per_item, first_channel;
};

// Calls body(Groups) until every channel of every item has been named. Fewer than `least` quads go
// singly; if that is less than Size, the last group is filled up by repeating its last quad.
template <int Size, class Body>
void for_each_groups(int64_t items, int64_t channels, int64_t least, const Body& body) {
    const auto cut = [&](auto count, int64_t per_item, int64_t first_channel) {
        constexpr int Count = decltype(count)::value;
        const int64_t quads = items * per_item, rest = quads < least ? quads : quads % Size;
        const int64_t grouped = rest < least ? quads - rest : quads;
        if (grouped > 0)
            body(Groups<Size, Count>{ceil_div(grouped, Size), 0, grouped, per_item, first_channel});
        if (grouped < quads)
            body(Groups<1, Count>{quads - grouped, grouped, quads, per_item, first_channel});
    };
    cut(Int<4>(), channels / 4, 0);
    if (channels % 4 == 3) cut(Int<3>(), 1, channels - 3);
    if (channels % 4 == 2) cut(Int<2>(), 1, channels - 2);
    if (channels % 4 == 1) cut(Int<1>(), 1, channels - 1);
}

// One row of a group, as Parts vectors of Width lanes.
template <class A, int Width, int Parts>
struct Lanes {
    Vector<A, Width> part[Parts];

    GMAPKIT_INLINE void add(A weight, const Lanes& other) {
        for (int p = 0; p < Parts; ++p) part[p] += weight * other.part[p];
    }
    GMAPKIT_INLINE void write(A* row) const {
        for (int p = 0; p < Parts; ++p) store<Width>(row + p * Width, part[p]);
    }
    template <class T>
    static GMAPKIT_INLINE Lanes read(const T* row) {
        Lanes lanes;
        for (int p = 0; p < Parts; ++p) lanes.part[p] = load<Width>(row + p * Width);
        return lanes;
    }
};

template <class A, int Size>
constexpr int kWidth = Size == 1 ? 4 : kWide<A>;

template <class A, int Size>
using WideLanes = Lanes<A, kWidth<A, Size>, 4 * Size / kWidth<A, Size>>;

// Readers give the Lanes of a row. `quick` is for rows below `quick_rows`, and may leave anything
// in the lanes that have no channel.
template <class T, int Size>
struct SolidReader {
    static constexpr bool prefetches = true;
    const T* first;
    int64_t row_stride, quick_rows;

    GMAPKIT_INLINE auto exact(int64_t row) const {
        return WideLanes<Acc<T>, Size>::read(first + row * row_stride);
    }
    GMAPKIT_INLINE auto quick(int64_t row) const { return exact(row); }
    GMAPKIT_INLINE void prefetch(int64_t row) const {
        for (size_t lane = 0; lane < 4 * Size; lane += 64 / sizeof(T))
            __builtin_prefetch(first + row * row_stride + lane);
    }
};

template <class T, int Size, int Count, bool Adjacent>
struct QuadReader {
    static constexpr bool prefetches = false;
    const T* quad[Size];
    int64_t row_stride, channel_stride, quick_rows;

    GMAPKIT_INLINE auto exact(int64_t row) const { return read < Adjacent && Count == 4 > (row); }
    GMAPKIT_INLINE auto quick(int64_t row) const { return read<Adjacent>(row); }

    template <bool Whole>
    GMAPKIT_INLINE Lanes<Acc<T>, 4, Size> read(int64_t row) const {
        Lanes<Acc<T>, 4, Size> lanes;
        for (int q = 0; q < Size; ++q) {
            const T* from = quad[q] + row * row_stride;
            lanes.part[q] =
                Whole ? load<4>(from) : load_strided<Count>(from, Adjacent ? 1 : channel_stride);
        }
        return lanes;
    }
};

// One group within one field.
template <class T, int Size, int Count>
class Group {
public:
    using A = Acc<T>;
    static constexpr int lanes = 4 * Size, width = kWidth<A, Size>;

    Group(const Field& field, const Groups<Size, Count>& groups, int64_t index)
        : rows_(field.rows), row_stride_(field.row_stride), channel_stride_(field.channel_stride) {
        solid_ = Count == 4 && channel_stride_ == 1;
        for (int q = 0; q < Size; ++q) {
            const int64_t quad = lesser(groups.first_quad + index * Size + q, groups.end_quad - 1);
            quad_[q] = element<T>(field, quad / groups.quads_per_item, 0,
                                  groups.first_channel + 4 * (quad % groups.quads_per_item));
            solid_ &= quad_[q] - quad_[0] == 4 * q;
        }
    }

    // Calls body(reader), with the fastest reader that the layout allows.
    template <class Body>
    GMAPKIT_INLINE void with_reader(const Body& body) const {
        if constexpr (Count == 4) {
            if (solid_) return body(SolidReader<T, Size>{quad_[0], row_stride_, rows_});
        }
        if constexpr (Count > 1) {
            // A whole quad reaches into the next row, which the last row does not have.
            if (channel_stride_ == 1 && row_stride_ >= 4 - Count)
                return body(quad_reader<true>(greater<int64_t>(rows_ - (Count < 4), 0)));
        }
        body(quad_reader<false>(rows_));
    }

    // Copies rows begin..end into a tile. Lanes that have no channel may get anything.
    void read_tile(int64_t begin, int64_t end, A* __restrict tile) const {
        int64_t row = begin;
        for (const Group self = *this; self.row_stride_ == 1 && row + width <= end; row += width) {
            for (int first = 0; first < lanes; first += width) {
                Vector<A, width> block[width];
#pragma GCC unroll 16
                for (int k = 0; k < width; ++k) {
                    block[k] = k % 4 < Count ? load<width>(self.plane(first + k) + row)
                                             : Vector<A, width>{};
                }
                transpose(block);
#pragma GCC unroll 16
                for (int k = 0; k < width; ++k)
                    store<width>(tile + (row - begin + k) * lanes + first, block[k]);
            }
        }
        if constexpr (kMovesTriples) {
            const Group self = *this;
            for (; self.row_stride_ == 3 && self.channel_stride_ == 1 && row + 6 <= end; row += 4) {
                Vector<A, 16> block[4];
                for (int q = 0; q < 4; ++q) block[q] = load<16>(self.quad_[q] + 3 * row);
                triples_to_rows(block);
                for (int k = 0; k < 4; ++k) store<16>(tile + (row - begin + k) * lanes, block[k]);
            }
        }
        if constexpr (Size == 1 && Count == 3 && kWide<A> == 16) {
            const T* from = quad_[0];
            for (; row_stride_ == 3 && channel_stride_ == 1 && row + 6 <= end; row += 4) {
                const auto four = load<16>(from + 3 * row);
                store<16>(
                    tile + (row - begin) * lanes,
                    GMAPKIT_SHUFFLE(four, four, 0, 1, 2, 3, 3, 4, 5, 6, 6, 7, 8, 9, 9, 10, 11, 12));
            }
        }
        with_reader([&](const auto reader) {
            for (const int64_t stop = lesser(end, reader.quick_rows); row < stop; ++row)
                reader.quick(row).write(tile + (row - begin) * lanes);
            for (; row < end; ++row) reader.exact(row).write(tile + (row - begin) * lanes);
        });
    }

    // Asks for rows begin..end ahead of their use, where they lie in a few stretches.
    void prefetch_tile(int64_t begin, int64_t end) const {
        for_each_stretch(begin, end, [](T* first, int64_t count) {
            for (int64_t k = 0; k < count; k += 64 / sizeof(T)) __builtin_prefetch(first + k);
        });
    }

    // Zeroes rows begin..end of a dense field.
    void clear(int64_t begin, int64_t end) const {
        const auto zero = [](T* first, int64_t count) __attribute__((always_inline)) {
            std::memset(static_cast<void*>(first), 0, count * sizeof(T));
        };
        if (begin == end || for_each_stretch(begin, end, zero)) return;
        if (solid_ && row_stride_ == lanes)
            return zero(quad_[0] + begin * lanes, (end - begin) * lanes);
        for (const Group self = *this; begin < end; ++begin)
            for (T* quad : self.quad_) zero(quad + begin * self.row_stride_, Count);
    }

    // Copies a tile into the listed rows of a dense field.
    void write_rows(const int32_t* rows, int64_t count, const A* tile) const {
        const Group self = *this;
        if (self.row_stride_ == 1) {
            for (int lane = 0; lane < lanes; ++lane) {
                if (lane % 4 >= Count) continue;
                T* to = self.plane(lane);
                for (int64_t r = 0; r < count; ++r) to[rows[r]] = T(tile[r * lanes + lane]);
            }
            return;
        }
        for (int64_t r = 0; r < count; ++r) {
            for (int q = 0; q < Size; ++q)
                store<4, Count>(self.quad_[q] + rows[r] * self.row_stride_,
                                load<4>(tile + r * lanes + 4 * q));
        }
    }

    // Copies a tile into rows begin..end of a dense field.
    void write_tile(int64_t begin, int64_t end, const A* tile) const {
        const Group self = *this;  // a copy, which stores cannot alias
        if (self.row_stride_ == 1) return self.write_planes(begin, end, tile);
        const int64_t rows = end - begin, stride = self.row_stride_;
        if (solid_) {
            T* to = quad_[0] + begin * stride;
            for (int64_t r = 0; r < rows; ++r) {
                for (int lane = 0; lane < lanes; lane += width)
                    store<width>(to + r * stride + lane, load<width>(tile + r * lanes + lane));
            }
            return;
        }
        int64_t done = 0;
        if constexpr (kMovesTriples) {
            for (; stride == 3 && done + 6 <= rows; done += 4) {
                Vector<A, 16> block[4];
                for (int k = 0; k < 4; ++k) block[k] = load<16>(tile + (done + k) * lanes);
                rows_to_triples(block);
                for (int q = 0; q < 4; ++q) store<16>(self.quad_[q] + 3 * (begin + done), block[q]);
            }
        }
        if constexpr (Size == 1 && Count == 3 && kWide<A> == 16) {
            for (; stride == 3 && done + 6 <= rows; done += 4) {
                const auto four = load<16>(tile + done * lanes);
                store<16>(self.quad_[0] + 3 * (begin + done),
                          GMAPKIT_SHUFFLE(four, four, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0,
                                          0, 0));
            }
        }
        for (int q = 0; q < Size; ++q) {
            T* to = quad_[q] + begin * stride;
            const A* from = tile + 4 * q;
            int64_t r = done;
            if (Count == 3 && stride == 3) {
                // Whole quads are quicker to store; each row overwrites the last one's spare lane.
#pragma GCC unroll 8
                for (; r < rows - 1; ++r) store<4>(to + 3 * r, load<4>(from + r * lanes));
            }
            for (; r < rows; ++r) store<4, Count>(to + r * stride, load<4>(from + r * lanes));
        }
    }

private:
    // Four rows of xyz move in one vector of 16, which reaches into the two rows after them.
    static constexpr bool kMovesTriples = Size == 4 && Count == 3 && width == 16;

    template <bool Adjacent>
    GMAPKIT_INLINE QuadReader<T, Size, Count, Adjacent> quad_reader(int64_t quick_rows) const {
        QuadReader<T, Size, Count, Adjacent> reader{{}, row_stride_, channel_stride_, quick_rows};
        for (int q = 0; q < Size; ++q) reader.quad[q] = quad_[q];
        return reader;
    }

    // Calls body(first, count) for each plane or item, unless its rows have gaps between them.
    template <class Body>
    GMAPKIT_INLINE bool for_each_stretch(int64_t begin, int64_t end, const Body& body) const {
        if (row_stride_ == 1) {
            for (int lane = 0; lane < lanes; ++lane)
                if (lane % 4 < Count) body(plane(lane) + begin, end - begin);
        } else if (row_stride_ == Count && channel_stride_ == 1) {
            for (T* quad : quad_) body(quad + Count * begin, Count * (end - begin));
        } else {
            return false;
        }
        return true;
    }

    GMAPKIT_INLINE T* plane(int lane) const { return quad_[lane / 4] + lane % 4 * channel_stride_; }

    GMAPKIT_INLINE void write_planes(int64_t begin, int64_t end, const A* tile) const {
        const int64_t whole = begin + (end - begin) / width * width;
        for (int first = 0; first < lanes; first += width) {
            for (int64_t row = begin; row < whole; row += width) {
                Vector<A, width> block[width];
#pragma GCC unroll 16
                for (int k = 0; k < width; ++k)
                    block[k] = load<width>(tile + (row - begin + k) * lanes + first);
                transpose(block);
#pragma GCC unroll 16
                for (int k = 0; k < width; ++k)
                    if (k % 4 < Count) store<width>(plane(first + k) + row, block[k]);
            }
        }
        for (int64_t row = whole; row < end; ++row) {
#pragma GCC unroll 1
            for (int lane = 0; lane < lanes; ++lane)
                if (lane % 4 < Count) plane(lane)[row] = T(tile[(row - begin) * lanes + lane]);
        }
    }

    T* quad_[Size];
    int64_t rows_, row_stride_, channel_stride_;
    bool solid_;  // all its lanes are adjacent
};

template <class T, int Size, int Count>
Group<T, Size, Count> group_of(const Field& field, const Groups<Size, Count>& groups,
                               int64_t index) {
    return {field, groups, index};
}

}  // namespace gmapkit::GMAPKIT_TARGET
