#include "cpu/halving.h"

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

}  // namespace

void halve(const Planes& fine, const Planes& out, int threads) {
    const int down = taps_of(fine.height), across = taps_of(fine.width);
    const float share = 1.0f / float(down * across);
    const int64_t numbers = fine.width * fine.channels;
    for_each_line(out, numbers, threads, [&](auto plane, auto y, float* __restrict sum, auto step) {
        std::memcpy(sum, fine.line(plane, 2 * y), numbers * sizeof(float));
        for (int tap = 1; tap < down; ++tap) {
            const float* line = fine.line(plane, 2 * y + tap);
            for (int64_t k = 0; k < numbers; ++k) sum[k] += line[k];
        }
        float* __restrict to = out.line(plane, y);
        int64_t x = 0;
        // Three channels go as four, whose last the next pixel overwrites.
        for (; step == 3 && across == 2 && x + 1 < out.width; ++x)
            store<4>(to + 3 * x, (load<4>(sum + 6 * x) + load<4>(sum + 6 * x + 3)) * share);
        const auto shrink = [&](auto taps) {
            for (; x < out.width; ++x) {
                for (int64_t c = 0; c < step; ++c) {
                    float total = sum[2 * x * step + c];
                    for (int tap = 1; tap < taps; ++tap) total += sum[(2 * x + tap) * step + c];
                    to[x * step + c] = total * share;
                }
            }
        };
        across == 2 ? shrink(Int<2>()) : shrink(across);
    });
}

void add_doubled(const Planes& coarse, const Planes& addend, const Planes& out, int threads) {
    const int down = taps_of(out.height), across = taps_of(out.width);
    const float share = 1.0f / float(down * across);
    const int64_t numbers = coarse.width * coarse.channels;
    for_each_line(out, numbers, threads, [&](auto plane, auto y, float* __restrict sum, auto step) {
        std::memset(sum, 0, numbers * sizeof(float));
        for (int64_t source = y / 2; source >= 0 && 2 * source + down > y; --source) {
            if (source == coarse.height) continue;
            const float* line = coarse.line(plane, source);
            for (int64_t k = 0; k < numbers; ++k) sum[k] += line[k] * share;
        }
        const float* __restrict from = addend.line(plane, y);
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
                for (int64_t c = 0; c < step; ++c)
                    to[(2 * x + tap) * step + c] += sum[x * step + c];
    });
}

}  // namespace gmapkit::baseline
