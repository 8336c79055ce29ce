#pragma once

#include <pybind11/pybind11.h>

namespace gmapkit::mesh {

void bind(pybind11::module_& module);

}  // namespace gmapkit::mesh
