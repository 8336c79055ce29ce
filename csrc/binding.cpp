// The Python module gmapkit._native. It sees tensors through DLPack and does not link libtorch.
#include "arguments.h"
#include "backends.h"
#include "cpu/plan.h"

namespace py = pybind11;

namespace gmapkit {
namespace {

// Looked up on first use, so that reading a mesh does not import torch. The GIL guards it.
const dlpack::Exchange& exchange() {
    static const dlpack::Exchange* found = nullptr;
    if (found) return *found;
    const py::capsule capsule =
        py::module_::import("torch").attr("Tensor").attr("__dlpack_c_exchange_api__");
    const auto* api = capsule.get_pointer<const dlpack::Exchange>();
    while (api && api->major_version != dlpack::kMajorVersion) api = api->older;
    if (!api) throw py::import_error("gmapkit needs DLPack 1.x, which this torch does not offer");
    return *(found = api);
}

template <class Kernel, class... Values>
void run(const Arguments& arguments, int threads, Kernel Kernels::* kernel,
         const Values&... values) {
    const Kernels* kernels = cpu_backend().kernels;
    if (arguments.on_cuda()) {
#ifdef GMAPKIT_CUDA_ARCHITECTURES
        kernels = &cuda::kernels;
#else
        throw std::runtime_error("gmapkit was built without CUDA");
#endif
    }
    const Launch launch = arguments.launch(threads);
    py::gil_scoped_release unlocked;
    (kernels->*kernel)(values..., launch);
}

bool is_empty(const Field& field) { return field.items * field.rows * field.channels == 0; }

// `blended` has the rows of the layout's blend matrix, and `read` its columns.
void check_fits(const Layout& layout, const Field& read, const Field& blended) {
    const int64_t pixels = int64_t(layout.height) * layout.width;
    const Field& image = layout.has_faces ? blended : read;
    const Field& values = layout.has_faces ? read : blended;
    require(image.rows == pixels, "image", "does not have the given size");
    require(values.rows == layout.points, "values", "must have one row for each uv");
    require(layout.items == 1 || layout.items == read.items, "uv", "has the wrong batch size");
    require(layout.has_faces || layout.uv_is_double == (read.dtype == Dtype::float64 ||
                                                        blended.dtype == Dtype::float64),
            "uv", "must be float64 for a float64 image, and float32 otherwise");
}

void multiply(py::handle source, py::handle index, py::handle weights, py::handle out,
              int threads) {
    Arguments arguments(exchange());
    const Field from = arguments.field(source, "source");
    const Field to = arguments.output(out, from.dtype, from.items, from.channels);
    const Sparse matrix = arguments.sparse(index, weights, to.rows, from.dtype);
    if (!is_empty(to)) run(arguments, threads, &Kernels::multiply, matrix, from, to);
}

OwnedPlan make_plan(py::handle index, py::handle weights, py::handle transposed_index,
                    py::handle transposed_weights, int64_t rows, int64_t columns) {
    Arguments arguments(exchange());
    require(rows >= 0 && columns >= 0, "shape", "must not be negative");
    const Sparse matrix = arguments.sparse(index, weights, narrow(rows, "shape"), Dtype::float32);
    const Sparse transpose = arguments.sparse(transposed_index, transposed_weights,
                                              narrow(columns, "shape"), Dtype::float32);
    require(!arguments.on_cuda(), "index", "must be on the CPU");
    py::gil_scoped_release unlocked;
    return OwnedPlan(matrix, transpose, rows, columns);
}

void multiply_planned(const OwnedPlan& owned, py::handle source, py::handle out, int threads) {
    Arguments arguments(exchange());
    const Plan plan = owned.view();
    const Field from = arguments.field(source, "source");
    const Field to = arguments.output(out, Dtype::float32, from.items, from.channels);
    require(from.dtype == to.dtype && !arguments.on_cuda(), "source", "must be float32 on the CPU");
    require(from.rows == plan.columns && to.rows == plan.rows, "source", "has the wrong shape");
    if (!is_empty(to)) run(arguments, threads, &Kernels::multiply_planned, plan, from, to);
}

template <bool Transposed>
void blend(py::handle source, py::handle uv, py::handle faces, py::handle triangles, int64_t height,
           int64_t width, bool align_corners, py::handle out, int threads) {
    Arguments arguments(exchange());
    const Field from = arguments.field(source, "source");
    const Dtype dtype = Transposed ? accumulator(from.dtype) : from.dtype;
    const Field to = arguments.output(out, dtype, from.items, from.channels);
    const Layout layout = arguments.layout(uv, faces, triangles, height, width, align_corners);
    check_fits(layout, Transposed ? to : from, Transposed ? from : to);
    if (is_empty(to)) return;
    run(arguments, threads, Transposed ? &Kernels::scatter : &Kernels::gather, layout, from, to);
}

void slope(py::handle source, py::handle cotangent, py::handle uv, py::handle faces,
           py::handle triangles, int64_t height, int64_t width, bool align_corners, py::handle out,
           int threads) {
    Arguments arguments(exchange());
    const Field read = arguments.field(source, "source");
    const Field blended = arguments.field(cotangent, "cotangent");
    require(blended.dtype == read.dtype && blended.items == read.items &&
                blended.channels == read.channels,
            "cotangent", "must have the dtype, batch size and channels of source");
    const Layout layout = arguments.layout(uv, faces, triangles, height, width, align_corners);
    check_fits(layout, read, blended);
    const Field to = arguments.output(out, accumulator(read.dtype), layout.items, 2);
    require(to.rows == blended.rows, "out", "has the wrong shape");
    if (!is_empty(to)) run(arguments, threads, &Kernels::slope, layout, read, blended, to);
}

void cover(py::handle uv, py::handle faces, py::handle triangles, int64_t height, int64_t width,
           bool align_corners, py::handle weights, int threads) {
    Arguments arguments(exchange());
    require(!faces.is_none(), "faces", "must be a tensor");
    const Layout layout = arguments.layout(uv, faces, triangles, height, width, align_corners);
    void* out = arguments.pixel_weights(weights, layout);
    if (layout.items > 0) run(arguments, threads, &Kernels::cover, layout, out);
}

// Whether `coarse` has the shape of `fine` after that many halvings.
bool is_level_of(const Planes& fine, const Planes& coarse, int halvings) {
    return coarse.count == fine.count && coarse.channels == fine.channels &&
           coarse.height == std::max<int64_t>(fine.height >> halvings, 1) &&
           coarse.width == std::max<int64_t>(fine.width >> halvings, 1);
}

void pack_level(py::handle source, bool repeat, py::handle out, int threads) {
    Arguments arguments(exchange());
    const Planes from = arguments.planes(source, "source"), tile = arguments.planes(out, "out");
    require(is_level_of(from, tile.inside(), 0) || is_level_of(from, tile.inside(), 1), "out",
            "has the wrong shape");
    py::gil_scoped_release unlocked;
    baseline::pack_level(from, tile, repeat, std::max(threads, 1));
}

void unpack_level(py::handle source, py::handle coarser, bool repeat, py::handle out, int threads) {
    Arguments arguments(exchange());
    const Planes tile = arguments.planes(source, "source"), to = arguments.planes(out, "out");
    require(is_level_of(to, tile.inside(), 0), "out", "has the wrong shape");
    const bool last = coarser.is_none();
    const Planes coarse = last ? Planes{} : arguments.planes(coarser, "coarser");
    require(last || is_level_of(to, coarse, 1), "coarser", "has the wrong shape");
    py::gil_scoped_release unlocked;
    baseline::unpack_level(last ? nullptr : &coarse, tile, to, repeat, std::max(threads, 1));
}

}  // namespace
}  // namespace gmapkit

PYBIND11_MODULE(_native, module) {
    using namespace gmapkit;
    module.def("multiply", multiply);
    py::class_<OwnedPlan>(module, "Plan", py::module_local())
        .def(py::init(&make_plan))
        .def("multiply", multiply_planned);
    module.def("gather", blend<false>);
    module.def("scatter", blend<true>);
    module.def("slope", slope);
    module.def("cover", cover);
    module.def("pack_level", pack_level);
    module.def("unpack_level", unpack_level);
    module.attr("instruction_set") = cpu_backend().instruction_set;
    module.attr("threaded") = bool(GMAPKIT_THREADED);
#ifdef GMAPKIT_CUDA_ARCHITECTURES
    module.attr("cuda_architectures") = GMAPKIT_CUDA_ARCHITECTURES;
    module.def("cuda_problem", cuda::problem);
#else
    module.attr("cuda_architectures") = "";
    module.def("cuda_problem", [](int) { return "gmapkit was built without nvcc"; });
#endif
}
