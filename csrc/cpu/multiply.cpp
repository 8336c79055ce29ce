// A matrix in compressed rows times a batch: a fixed map's operators, and free layouts' gathers.
#include "cpu/cpu.h"
#include "cpu/product.h"

namespace gmapkit::GMAPKIT_TARGET {
namespace {

struct CompressedRows : RowsInOrder {
    Sparse matrix;
    int64_t columns, entries;

    template <bool Prefetch, class A, class Reader>
    __attribute__((noinline)) void multiply_tile(int64_t begin, int64_t end, const Reader& source,
                                                 A* __restrict tile) const {
        const Reader reader = source;
        const Sparse matrix = this->matrix;
        const A* weights = static_cast<const A*>(matrix.weights);
        for (int64_t row = begin; row < end; ++row) {
            decltype(reader.exact(0)) sum{};
            const Entries own(matrix, row);
            for (size_t entry = own.begin; entry < own.end; ++entry) {
                if constexpr (Prefetch)
                    reader.prefetch(
                        matrix.columns[lesser<size_t>(entry + kEntriesAhead, matrix.entries - 1)]);
                const uint32_t column = matrix.columns[entry];
                if (__builtin_expect(column < uint32_t(reader.quick_rows), 1))
                    sum.add(weights[entry], reader.quick(column));
                else if (column < columns)
                    sum.add(weights[entry], reader.exact(column));
            }
            sum.write(tile + (row - begin) * (sizeof sum / sizeof(A)));
        }
    }
};

}  // namespace

void multiply(const Sparse& matrix, const Field& source, const Field& out, const Launch& launch) {
    with_type(source.dtype, [&](auto type) {
        product<decltype(type)>(CompressedRows{{}, matrix, source.rows, matrix.entries}, source,
                                out, launch.threads);
    });
}

}  // namespace gmapkit::GMAPKIT_TARGET
