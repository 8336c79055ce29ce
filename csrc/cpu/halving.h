// One step of a mip pyramid in float32, and its transpose. Memory bounds both, so they are compiled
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
};

namespace baseline {
void halve(const Planes& fine, const Planes& out, int threads);
void add_doubled(const Planes& coarse, const Planes& addend, const Planes& out, int threads);
}  // namespace baseline

}  // namespace gmapkit
