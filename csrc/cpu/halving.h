// One level of a mip atlas in float32, and its transpose. Memory bounds both, so they are compiled
// for the baseline alone. gmapkit/ops/twins.py has their definitions.
#pragma once

#include "kernels.h"

namespace gmapkit {

// (count, height, width, channels), where each line of pixels is dense.
struct Planes {
    float* data;
    int64_t count, height, width, channels;
    int64_t plane_stride, line_stride;

    float* line(int64_t plane, int64_t y) const {
        return data + plane * plane_stride + y * line_stride;
    }

    // All but the outermost ring of pixels.
    Planes inside() const {
        return {line(0, 1) + channels, count,      height - 2, width - 2, channels,
                plane_stride,          line_stride};
    }
};

namespace baseline {
void pack_level(const Planes& source, const Planes& tile, bool repeat, int threads);
// `coarse` is null at the last level.
void unpack_level(const Planes* coarse, const Planes& tile, const Planes& out, bool repeat,
                  int threads);
}  // namespace baseline

}  // namespace gmapkit
