// The geometry of gmapkit.mesh, on numpy arrays. Shapes and indices are checked here.
#include "mesh/binding.h"

#include <pybind11/numpy.h>

#include <limits>

#include "mesh/cholesky.h"
#include "mesh/chunks.h"
#include "mesh/graph.h"
#include "mesh/nearest.h"

namespace py = pybind11;

namespace gmapkit::mesh {
namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Unlocked = py::gil_scoped_release;
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max() / 4;

void require(bool condition, const char* message) {
    if (!condition) throw py::value_error(message);
}

int32_t rows_of(const py::array& array, int columns) {
    require(array.ndim() == 2 && array.shape(1) == columns, "an array has the wrong shape");
    require(array.shape(0) < kMaxCount, "an array has too many rows");
    return int32_t(array.shape(0));
}

void require_below(const Array<int64_t>& ids, int64_t count) {
    const auto outside = [&](int64_t id) { return id < 0 || id >= count; };
    if (std::any_of(ids.data(), ids.data() + ids.size(), outside))
        throw py::index_error("an index is out of range");
}

void require_finite(const double* values, int64_t count) {
    require(std::all_of(values, values + count, [](double x) { return std::isfinite(x); }),
            "points must be finite");
}

template <int D>
void bind_point_tree(py::module_& module, const char* name) {
    const auto build = [](const Array<double>& points) {
        const int32_t count = rows_of(points, D);
        require_finite(points.data(), points.size());
        Unlocked unlocked;
        return BoxTree<D>(points.data(), count, 24);
    };
    const auto query = [](const BoxTree<D>& tree, const Array<double>& points, int64_t k,
                          double reach, int threads) {
        const int64_t count = rows_of(points, D);
        require(k > 0, "the number of neighbours must be positive");
        require_finite(points.data(), points.size());
        Array<double> distances({count, k});
        Array<int64_t> ids({count, k});
        double* to_distances = distances.mutable_data();
        int64_t* to_ids = ids.mutable_data();
        {
            Unlocked unlocked;
            in_chunks(count, threads, [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                    nearest_points<D>(tree, points.data() + i * D, k, reach, to_distances + i * k,
                                      to_ids + i * k);
            });
        }
        return py::make_tuple(distances, ids);
    };
    py::class_<BoxTree<D>>(module, name, py::module_local())
        .def(py::init(build))
        .def("query", query);
}

TriangleTree build_triangle_tree(const Array<double>& vertices, const Array<int64_t>& faces) {
    require_below(faces, rows_of(vertices, 3));
    std::vector<TriangleTree::Triangle> triangles(rows_of(faces, 3));
    require(!triangles.empty(), "a surface needs triangles");
    Unlocked unlocked;
    for (int64_t i = 0; i < faces.size(); ++i) {
        const double* corner = vertices.data() + 3 * faces.data()[i];
        require_finite(corner, 3);
        triangles[i / 3][i % 3] = load(corner);
    }
    return TriangleTree(std::move(triangles));
}

py::tuple nearest_on_triangles(const TriangleTree& tree, const Array<double>& points, int threads) {
    const int64_t count = rows_of(points, 3);
    Array<double> found({count, int64_t(3)});
    Array<int64_t> faces(count);
    double* to_found = found.mutable_data();
    int64_t* to_faces = faces.mutable_data();
    {
        Unlocked unlocked;
        in_chunks(count, threads, [&](int64_t begin, int64_t end) {
            Vector point;
            for (int64_t i = begin, face = 0; i < end; ++i) {
                to_faces[i] = face = tree.nearest(load(points.data() + 3 * i), face, point);
                std::copy(point.begin(), point.end(), to_found + 3 * i);
            }
        });
    }
    return py::make_tuple(found, faces);
}

Array<double> hit_distances(const TriangleTree& tree, const Array<double>& origins,
                            const Array<double>& directions, int threads) {
    Array<double> distances(rows_of(origins, 3));
    require(rows_of(directions, 3) == distances.size(), "each ray needs a direction");
    double* to = distances.mutable_data();
    {
        Unlocked unlocked;
        in_chunks(distances.size(), threads, [&](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; ++i)
                to[i] = tree.hit(load(origins.data() + 3 * i), load(directions.data() + 3 * i));
        });
    }
    return distances;
}

Pattern pattern_of(const Array<int64_t>& starts, const Array<int64_t>& columns,
                   const Array<double>& values) {
    require(0 < starts.size() && starts.size() < kMaxCount && columns.size() == values.size() &&
                std::is_sorted(starts.data(), starts.data() + starts.size()),
            "the sparse matrix is malformed");
    require_below(starts, columns.size() + 1);
    require_below(columns, starts.size() - 1);
    return {int32_t(starts.size() - 1), starts.data(), columns.data()};
}

Cholesky factorize(const Array<int64_t>& starts, const Array<int64_t>& columns,
                   const Array<double>& values) {
    const Pattern pattern = pattern_of(starts, columns, values);
    Unlocked unlocked;
    return Cholesky(pattern, values.data());
}

Array<double> solve(const Cholesky& factors, const Array<double>& given) {
    require(given.ndim() == 2 && given.shape(0) == factors.size(), "an array has the wrong shape");
    Array<double> solution({given.shape(0), given.shape(1)});
    double* to = solution.mutable_data();
    {
        Unlocked unlocked;
        factors.solve(given.data(), given.shape(1), to);
    }
    return solution;
}

Array<double> graph_distances(const Array<int64_t>& starts, const Array<int64_t>& columns,
                              const Array<double>& lengths, const Array<int64_t>& sources,
                              double limit) {
    const Pattern graph = pattern_of(starts, columns, lengths);
    require_below(sources, graph.size);
    Array<double> distances(graph.size);
    find_distances(graph, lengths.data(), sources.data(), sources.size(), limit,
                   distances.mutable_data());
    return distances;
}

// Each triangle's area vector is added to the rows `users` of its corners, and the sums normalized.
Array<double> shared_normals(const Array<double>& vertices, const Array<int64_t>& faces,
                             const Array<int64_t>& users, int64_t count) {
    require(rows_of(faces, 3) == rows_of(users, 3), "each corner needs a user");
    require_below(faces, rows_of(vertices, 3));
    require_below(users, count);
    Array<double> normals({count, int64_t(3)});
    double* sums = normals.mutable_data();
    {
        Unlocked unlocked;
        std::fill_n(sums, 3 * count, 0.0);
        const int64_t *corners = faces.data(), *rows = users.data(), size = faces.size();
        const double* all = vertices.data();
        const auto at = [&](int64_t i) { return load(all + 3 * corners[i]); };
        for (int64_t i = 0; i < size; i += 3) {
            const Vector area = cross(at(i + 1) - at(i), at(i + 2) - at(i));
            for (int k = 0; k < 3; ++k)
                for (int d = 0; d < 3; ++d) sums[3 * rows[i + k] + d] += area[d];
        }
        for (double* sum = sums; sum < sums + 3 * count; sum += 3)
            if (const double length = std::sqrt(squared_length(load(sum))); length > 0)
                for (int d = 0; d < 3; ++d) sum[d] /= length;
    }
    return normals;
}

Array<int32_t> group_labels(const Array<int64_t>& links, int32_t count) {
    require_below(links, count);
    Array<int32_t> labels(count);
    label_groups(links.data(), rows_of(links, 2), count, labels.mutable_data());
    return labels;
}

py::tuple edge_table(const Array<int64_t>& faces, int32_t vertices) {
    require(vertices >= 0, "the number of vertices must not be negative");
    require_below(faces, vertices);
    Array<int64_t> edge_of(3 * int64_t(rows_of(faces, 3)));
    int64_t* to = edge_of.mutable_data();
    std::vector<int64_t> ends;
    {
        Unlocked unlocked;
        ends = number_edges(faces.data(), faces.size(), vertices, to);
    }
    return py::make_tuple(Array<int64_t>({int64_t(ends.size() / 2), int64_t(2)}, ends.data()),
                          edge_of);
}

// Row i: how turns, shifts, growth, `count` modes and then all the warps, if `count` goes past the
// modes, move vertex ids[i] along planes[i]. See `ShapeModel` for their layout.
Array<float> shape_jacobian(const Array<double>& shape, const Array<float>& modes,
                            const Array<float>& warps, int64_t count, const Array<int64_t>& ids,
                            const Array<double>& planes) {
    const int64_t vertices = rows_of(shape, 3), size = rows_of(planes, 3);
    require(modes.ndim() == 3 && modes.shape(0) == vertices && modes.shape(1) == 3 &&
                warps.ndim() == 3 && warps.shape(0) == vertices && warps.shape(1) == 2 &&
                ids.size() == size,
            "an array has the wrong shape");
    require_below(ids, vertices);
    const int64_t stride = modes.shape(2), each = warps.shape(2), used = std::min(count, stride);
    require(count >= 0 && (count == used || count == stride + 3 * each), "too many weights");
    Array<float> rows({size, 7 + count});
    float* row = rows.mutable_data();
    {
        Unlocked unlocked;
        for (int64_t i = 0; i < size; ++i, row += 7 + count) {
            const int64_t id = ids.data()[i];
            const Vector point = load(shape.data() + 3 * id), plane = load(planes.data() + 3 * i);
            const Vector turn = cross(point, plane);
            for (int d = 0; d < 3; ++d) row[d] = float(turn[d]), row[3 + d] = float(plane[d]);
            row[6] = float(dot(point, plane));
            const float along[] = {row[3], row[4], row[5]}, *from = modes.data() + 3 * id * stride;
            for (int64_t k = 0; k < used; ++k)
                row[7 + k] = along[0] * from[k] + along[1] * from[stride + k] +
                             along[2] * from[2 * stride + k];
            for (int d = 0; d < 3 && count > used; ++d) {
                from = warps.data() + (2 * id + (d > 0)) * each;
                float* to = row + 7 + used + d * each;
                for (int64_t k = 0; k < each; ++k) to[k] = along[d] * from[k];
            }
        }
    }
    return rows;
}

}  // namespace

void bind(py::module_& module) {
    bind_point_tree<2>(module, "PointTree2");
    bind_point_tree<3>(module, "PointTree3");
    bind_point_tree<4>(module, "PointTree4");
    bind_point_tree<6>(module, "PointTree6");
    py::class_<TriangleTree>(module, "TriangleTree", py::module_local())
        .def(py::init(&build_triangle_tree))
        .def("nearest", nearest_on_triangles)
        .def("hit_distances", hit_distances);
    py::class_<Cholesky>(module, "Cholesky", py::module_local())
        .def(py::init(&factorize))
        .def("solve", solve);
    module.def("graph_distances", graph_distances);
    module.def("shared_normals", shared_normals);
    module.def("group_labels", group_labels);
    module.def("edge_table", edge_table);
    module.def("shape_jacobian", shape_jacobian);
}

}  // namespace gmapkit::mesh
