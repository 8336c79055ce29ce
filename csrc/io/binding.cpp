// The Python module gmapkit._mesh_native: mesh text, and the geometry of `mesh/`. It stands apart
// from the kernels because those need OpenMP, which a wheel has only once torch has loaded it.
#include <pybind11/numpy.h>

#include "io/obj.h"
#include "mesh/binding.h"

namespace py = pybind11;

namespace gmapkit {
namespace {

template <typename T>
py::array_t<T> to_numpy(std::vector<T>& values) {
    auto* owned = new std::vector<T>(std::move(values));
    py::capsule owner(owned, [](void* list) { delete static_cast<std::vector<T>*>(list); });
    return py::array_t<T>(static_cast<py::ssize_t>(owned->size()), owned->data(), owner);
}

template <typename Work>
auto without_gil(Work work) {
    py::gil_scoped_release release;
    return work();
}

template <typename T>
using Dense = py::array_t<T, py::array::c_style | py::array::forcecast>;

void bind_mesh_text(py::module_& module) {
    using namespace py::literals;
    module.def("scan_words", [](const py::bytes& data, size_t begin) {
        const std::string_view text = data;
        auto words = without_gil([&] { return io::scan_words(text, begin); });
        return py::make_tuple(to_numpy(words.values), to_numpy(words.offsets),
                              to_numpy(words.line_starts));
    });
    module.def("scan_obj", [](const py::bytes& data) {
        const std::string_view text = data;
        auto obj = without_gil([&] { return io::scan_obj(text); });
        return py::dict(
            "positions"_a = to_numpy(obj.positions), "normals"_a = to_numpy(obj.normals),
            "uvs"_a = to_numpy(obj.uvs), "colors"_a = to_numpy(obj.colors),
            "position_offsets"_a = to_numpy(obj.position_offsets),
            "normal_offsets"_a = to_numpy(obj.normal_offsets), "sizes"_a = to_numpy(obj.sizes),
            "corners"_a = to_numpy(obj.corners), "uv_corners"_a = to_numpy(obj.uv_corners),
            "normal_corners"_a = to_numpy(obj.normal_corners), "bad_line"_a = obj.bad_line);
    });
    module.def("replace_words", [](const py::bytes& data, Dense<int64_t> offsets,
                                   Dense<double> values, Dense<int32_t> decimals) {
        if (values.size() != offsets.size() || decimals.size() != offsets.size())
            throw py::value_error("offsets, values and decimals must be equally long");
        const std::string_view text = data;
        return py::bytes(without_gil([&] {
            return io::replace_words(text, offsets.data(), values.data(), decimals.data(),
                                     offsets.size());
        }));
    });
}

}  // namespace
}  // namespace gmapkit

PYBIND11_MODULE(_mesh_native, module) {
    gmapkit::bind_mesh_text(module);
    gmapkit::mesh::bind(module);
}
