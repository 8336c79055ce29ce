// What the binding hands to a back end, and the kernels that every back end has.
#pragma once

#include <cstdint>

namespace gmapkit {

using std::int32_t;
using std::int64_t;
using std::uint16_t;
using std::uint32_t;

enum class Dtype { float16, bfloat16, float32, float64 };

// A strided (items, rows, channels) array. A row is a vertex, a point or a pixel.
struct Field {
    void* data;
    Dtype dtype;
    int64_t items, rows, channels;
    int64_t item_stride, row_stride, channel_stride;
};

// Compressed sparse rows, with weights of the fields' accumulator type. Kernels skip columns and
// entries that are out of range, so no contents can make them leave their arrays.
struct Sparse {
    const int32_t* starts;
    const int32_t* columns;
    const void* weights;
    int32_t entries;
};

struct Plan;  // cpu/plan.h

// Where points lie on an image. With faces, a row is a pixel that blends its triangle's three
// points; without, a row is a point that blends the four pixels around it.
struct Layout {
    const void* uv;  // (items, points, 2)
    bool uv_is_double;
    int64_t items;  // 1 where the whole batch shares the layout
    int32_t points;
    int32_t height, width;
    bool align_corners;
    bool has_faces;
    const int64_t* faces;  // (face_count, 3)
    int32_t face_count;
    int32_t* triangles;  // (items, height, width), -1 where there is none
};

struct Launch {
    int threads;   // CPU
    int device;    // CUDA
    void* stream;  // CUDA
};

struct Kernels {
    // out = matrix · source
    void (*multiply)(const Sparse&, const Field& source, const Field& out, const Launch&);
    // out = blend · source, where the layout defines the matrix `blend`
    void (*gather)(const Layout&, const Field& source, const Field& out, const Launch&);
    // out = blendᵀ · source, with `out` of the accumulator type
    void (*scatter)(const Layout&, const Field& source, const Field& out, const Launch&);
    // out = the derivative of <cotangent, blend · source> by each row's own (u, v)
    void (*slope)(const Layout&, const Field& source, const Field& cotangent, const Field& out,
                  const Launch&);
    // Fills layout.triangles and, if not null, (items, height, width, 3) weights of uv's type.
    void (*cover)(const Layout&, void* weights, const Launch&);
    // `multiply` in float32, for a matrix that was rearranged beforehand. Only the CPU has it.
    void (*multiply_planned)(const Plan&, const Field& source, const Field& out, const Launch&);
};

}  // namespace gmapkit
