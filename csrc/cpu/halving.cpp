#include "cpu/halving.h"

#include <algorithm>
#include <initializer_list>

#include "cpu/parallel.h"
#include "cpu/vectors.h"

namespace gmapkit::baseline {
namespace {

// How many pixels along an axis of this length make one of the next level.
int taps_of(int64_t length) { return length == 1 ? 1 : 2 + length % 2; }

// Calls body(plane, y, scratch for `numbers`, channels) for each line of `out`.
template <class Body>
void for_each_line(const Planes& out, int64_t numbers, int threads, const Body& body) {
    const int64_t lines = out.count * out.height;
    parallel_shares(lines, threads_for(lines * numbers / 4, threads), [&](int64_t at, int64_t end) {
        const Scratch<float> scratch(numbers);
        const auto run = [&](auto channels) {
            for (; at < end; ++at) body(at / out.height, at % out.height, scratch, channels);
        };
        if (out.channels == 1) return run(Int<1>());
        if (out.channels == 3) return run(Int<3>());
        run(out.channels);
    });
}

// The pixels along an axis that the ring repeats before and after it.
struct Repeated {
    int64_t before, after;
    Repeated(int64_t length, bool repeat)
        : before(repeat ? length - 1 : 0), after(length - 1 - before) {}
};

template <class Step>
void halve_line(const Planes& fine, int64_t plane, int64_t y, float* __restrict to, int64_t width,
                float* __restrict sum, Step step) {
    const int down = taps_of(fine.height), across = taps_of(fine.width);
    const float share = 1.0f / float(down * across);
    const int64_t numbers = fine.width * step;
    const float* line = fine.line(plane, 2 * y);
    const int64_t next = fine.line_stride;
    if (down == 1) {
        std::copy_n(line, numbers, sum);
    } else if (down == 2) {
        for (int64_t k = 0; k < numbers; ++k) sum[k] = line[k] + line[k + next];
    } else {
        for (int64_t k = 0; k < numbers; ++k)
            sum[k] = line[k] + line[k + next] + line[k + 2 * next];
    }
    int64_t x = 0;
    // Three channels go as four, whose last the next pixel overwrites.
    for (; step == 3 && across == 2 && x + 1 < width; ++x)
        store<4>(to + 3 * x, (load<4>(sum + 6 * x) + load<4>(sum + 6 * x + 3)) * share);
    const auto shrink = [&](auto taps) {
        for (; x < width; ++x) {
            for (int64_t c = 0; c < step; ++c) {
                float total = sum[2 * x * step + c];
                for (int tap = 1; tap < taps; ++tap) total += sum[(2 * x + tap) * step + c];
                to[x * step + c] = total * share;
            }
        }
    };
    across == 2 ? shrink(Int<2>()) : shrink(across);
}

// Line `y` of `out` becomes `from` plus the transpose of halving.
template <class Step>
void add_doubled_line(const Planes& coarse, const float* __restrict from, const Planes& out,
                      int64_t plane, int64_t y, float* __restrict sum, Step step) {
    const int down = taps_of(out.height), across = taps_of(out.width);
    const float share = 1.0f / float(down * across);
    const int64_t numbers = coarse.width * step;
    std::memset(sum, 0, numbers * sizeof(float));
    for (int64_t source = y / 2; source >= 0 && 2 * source + down > y; --source) {
        if (source == coarse.height) continue;
        const float* line = coarse.line(plane, source);
        for (int64_t k = 0; k < numbers; ++k) sum[k] += line[k] * share;
    }
    float* __restrict to = out.line(plane, y);
    if (across == 2) {
        int64_t x = 0;
        for (; step == 3 && x + 1 < coarse.width; ++x)
            for (int64_t k : {6 * x, 6 * x + 3})
                store<4>(to + k, load<4>(from + k) + load<4>(sum + 3 * x));
        for (; x < coarse.width; ++x)
            for (int64_t k = 2 * x * step, c = 0; c < step; ++k, ++c) {
                to[k] = from[k] + sum[x * step + c];
                to[k + step] = from[k + step] + sum[x * step + c];
            }
        return;
    }
    std::memcpy(to, from, out.width * step * sizeof(float));
    for (int64_t x = 0; x < coarse.width; ++x)
        for (int tap = 0; tap < across; ++tap)
            for (int64_t c = 0; c < step; ++c) to[(2 * x + tap) * step + c] += sum[x * step + c];
}

}  // namespace

void pack_level(const Planes& source, const Planes& tile, bool repeat, int threads) {
    const Planes out = tile.inside();
    const bool copies = out.height == source.height && out.width == source.width;
    const Repeated row(out.height, repeat), column(out.width, repeat);
    const int64_t numbers = source.width * source.channels;
    for_each_line(out, numbers, threads, [&](auto plane, auto y, float* sum, auto step) {
        float* to = out.line(plane, y);
        if (copies) {
            std::copy_n(source.line(plane, y), numbers, to);
        } else {
            halve_line(source, plane, y, to, out.width, sum, step);
        }
        std::copy_n(to + column.before * step, step, to - step);
        std::copy_n(to + column.after * step, step, to + out.width * step);
        if (y == row.before) std::copy_n(to - step, tile.width * step, tile.line(plane, 0));
        if (y == row.after)
            std::copy_n(to - step, tile.width * step, tile.line(plane, tile.height - 1));
    });
}

void unpack_level(const Planes* coarse, const Planes& tile, const Planes& out, bool repeat,
                  int threads) {
    const Planes inside = tile.inside();
    const Repeated row(out.height, repeat), column(out.width, repeat);
    const int64_t numbers = out.width * out.channels;
    for_each_line(out, numbers, threads, [&](auto plane, auto y, float* sum, auto step) {
        float* to = out.line(plane, y);
        if (coarse) {
            add_doubled_line(*coarse, inside.line(plane, y), out, plane, y, sum, step);
        } else {
            std::copy_n(inside.line(plane, y), numbers, to);
        }
        const auto add_ends = [&](const float* line) {
            for (int64_t c = 0; c < step; ++c) {
                to[column.before * step + c] += line[c - step];
                to[column.after * step + c] += line[numbers + c];
            }
        };
        const auto add_whole = [&](const float* line) {
            for (int64_t k = 0; k < numbers; ++k) to[k] += line[k];
            add_ends(line);
        };
        add_ends(inside.line(plane, y));
        if (y == row.before) add_whole(inside.line(plane, -1));
        if (y == row.after) add_whole(inside.line(plane, out.height));
    });
}

}  // namespace gmapkit::baseline
