// Turns the tensors of one call into checked kernel arguments.
#pragma once

#include <pybind11/pybind11.h>

#include <initializer_list>
#include <string>

#include "cpu/halving.h"
#include "dlpack.h"
#include "kernels.h"

namespace gmapkit {

inline void require(bool condition, const char* name, const char* problem) {
    if (!condition) throw pybind11::value_error(std::string(name) + " " + problem);
}

inline int32_t narrow(int64_t count, const char* name) {
    require(count < INT32_MAX, name, "must have fewer than 2^31 - 1 rows");
    return int32_t(count);
}

inline Dtype accumulator(Dtype dtype) {
    return dtype == Dtype::float64 ? Dtype::float64 : Dtype::float32;
}

class Arguments {
public:
    explicit Arguments(const dlpack::Exchange& exchange) : exchange_(exchange) {}

    bool on_cuda() const { return device_type_ == dlpack::kCuda; }

    Launch launch(int threads) const {
        Launch launch{threads < 1 ? 1 : threads, device_id_, nullptr};
        if (on_cuda() && exchange_.current_stream(device_type_, device_id_, &launch.stream) != 0)
            throw pybind11::error_already_set();
        return launch;
    }

    // (items, rows, channels), or (items, channels, height, width) with evenly spaced pixels.
    Field field(pybind11::handle object, const char* name) {
        const dlpack::Tensor tensor = view(object, name);
        const int64_t *shape = tensor.shape, *strides = tensor.strides;
        const Dtype dtype = real_type(tensor, name);
        if (tensor.ndim == 3) {
            return {tensor.data, dtype,      shape[0],   narrow(shape[1], name),
                    shape[2],    strides[0], strides[1], strides[2]};
        }
        require(tensor.ndim == 4, name, "must have 3 or 4 dimensions");
        const bool trivial = shape[0] * shape[1] == 0 || shape[2] <= 1 || shape[3] <= 1;
        require(trivial || strides[2] == shape[3] * strides[3], name, "must have even rows");
        return {tensor.data,
                dtype,
                shape[0],
                narrow(shape[2] * shape[3], name),
                shape[1],
                strides[0],
                shape[3] == 1 ? strides[2] : strides[3],
                strides[1]};
    }

    // A field that a kernel fills.
    Field output(pybind11::handle object, Dtype dtype, int64_t items, int64_t channels) {
        const Field out = field(object, "out");
        require(out.dtype == dtype, "out", "has the wrong dtype");
        require(out.items == items && out.channels == channels, "out", "has the wrong shape");
        const bool interleaved = (out.rows == 1 || out.row_stride == channels) &&
                                 (channels == 1 || out.channel_stride == 1);
        const bool planar = (out.rows == 1 || out.row_stride == 1) &&
                            (channels == 1 || out.channel_stride == out.rows);
        const bool packed = items == 1 || out.item_stride == out.rows * channels;
        require(items * out.rows * channels == 0 || (packed && (interleaved || planar)), "out",
                "must be dense");
        return out;
    }

    // `index` holds the row starts and then the columns.
    Sparse sparse(pybind11::handle index, pybind11::handle weights, int64_t rows, Dtype dtype) {
        const dlpack::Tensor values = dense(weights, "weights", {-1});
        require(real_type(values, "weights") == accumulator(dtype), "weights",
                "has the wrong dtype");
        const int32_t entries = narrow(values.shape[0], "weights");
        const auto* starts =
            integers<int32_t>(dense(index, "index", {rows + 1 + entries}), "index");
        return {starts, starts + rows + 1, values.data, entries};
    }

    // `faces` and `triangles` are None for bilinear sampling.
    Layout layout(pybind11::handle uv, pybind11::handle faces, pybind11::handle triangles,
                  int64_t height, int64_t width, bool align_corners) {
        require(height > 0 && width > 0, "size", "must be positive");
        narrow(int64_t(narrow(height, "size")) * narrow(width, "size"), "size");
        const dlpack::Tensor points = dense(uv, "uv", {-1, -1, 2});
        const Dtype dtype = real_type(points, "uv");
        require(dtype == accumulator(dtype), "uv", "must be float32 or float64");
        Layout layout{};
        layout.uv = points.data, layout.uv_is_double = dtype == Dtype::float64;
        layout.items = points.shape[0], layout.points = narrow(points.shape[1], "uv");
        layout.height = int32_t(height), layout.width = int32_t(width);
        layout.align_corners = align_corners, layout.has_faces = !faces.is_none();
        if (layout.has_faces) {
            const dlpack::Tensor corners = dense(faces, "faces", {-1, 3});
            layout.faces = integers<int64_t>(corners, "faces");
            layout.face_count = narrow(corners.shape[0], "faces");
            layout.triangles = integers<int32_t>(
                dense(triangles, "triangles", {layout.items, height, width}), "triangles");
        }
        return layout;
    }

    Planes planes(pybind11::handle object, const char* name) {
        const dlpack::Tensor tensor = view(object, name);
        const int64_t *shape = tensor.shape, *strides = tensor.strides;
        require(tensor.ndim == 4 && real_type(tensor, name) == Dtype::float32 && !on_cuda(), name,
                "must have 4 dimensions, and be float32 on the CPU");
        require(shape[1] * shape[2] * shape[3] > 0 && (shape[3] == 1 || strides[3] == 1) &&
                    (shape[2] == 1 || strides[2] == shape[3]),
                name, "must have dense lines");
        return {static_cast<float*>(tensor.data),
                shape[0],
                shape[1],
                shape[2],
                shape[3],
                strides[0],
                strides[1]};
    }

    void* pixel_weights(pybind11::handle object, const Layout& layout) {
        if (object.is_none()) return nullptr;
        const auto tensor =
            dense(object, "weights", {layout.items, layout.height, layout.width, 3});
        const Dtype expected = layout.uv_is_double ? Dtype::float64 : Dtype::float32;
        require(real_type(tensor, "weights") == expected, "weights", "must have the dtype of uv");
        return tensor.data;
    }

private:
    dlpack::Tensor view(pybind11::handle object, const char* name) {
        dlpack::Tensor tensor;
        if (exchange_.view(object.ptr(), &tensor) != 0) throw pybind11::error_already_set();
        if (tensor.byte_offset) tensor.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
        if (tensor.device_type == dlpack::kPinnedCpu) tensor.device_type = dlpack::kCpu;
        if (tensor.device_type == dlpack::kCpu) tensor.device_id = 0;
        if (device_type_ == 0) device_type_ = tensor.device_type, device_id_ = tensor.device_id;
        require(tensor.device_type == device_type_ && tensor.device_id == device_id_, name,
                "must be on the device of the other arguments");
        require(device_type_ == dlpack::kCpu || on_cuda(), name, "must be on the CPU or CUDA");
        return tensor;
    }

    // A contiguous tensor; -1 in `shape` allows any length.
    dlpack::Tensor dense(pybind11::handle object, const char* name,
                         std::initializer_list<int64_t> shape) {
        const dlpack::Tensor tensor = view(object, name);
        require(tensor.ndim == int32_t(shape.size()), name, "has the wrong number of dimensions");
        int64_t count = 1;
        bool contiguous = true;
        for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
            const int64_t length = tensor.shape[axis], expected = shape.begin()[axis];
            require(expected < 0 || length == expected, name, "has the wrong shape");
            contiguous &= length == 1 || tensor.strides[axis] == count;
            count *= length;
        }
        require(contiguous || count == 0, name, "must be contiguous");
        return tensor;
    }

    static Dtype real_type(const dlpack::Tensor& tensor, const char* name) {
        if (tensor.code == dlpack::kBFloat) return Dtype::bfloat16;
        require(tensor.code == dlpack::kFloat, name, "must have a floating-point dtype");
        return tensor.bits == 16   ? Dtype::float16
               : tensor.bits == 32 ? Dtype::float32
                                   : Dtype::float64;
    }

    template <class Integer>
    static Integer* integers(const dlpack::Tensor& tensor, const char* name) {
        require(tensor.code == dlpack::kInt && tensor.bits == 8 * sizeof(Integer), name,
                sizeof(Integer) == 4 ? "must be int32" : "must be int64");
        return static_cast<Integer*>(tensor.data);
    }

    const dlpack::Exchange& exchange_;
    int32_t device_type_ = 0, device_id_ = 0;
};

}  // namespace gmapkit
