// The CPU kernels of one instruction set; `Kernels` says what each computes.
#pragma once

#include "numeric.h"

namespace gmapkit::GMAPKIT_TARGET {

void multiply(const Sparse&, const Field& source, const Field& out, const Launch&);
void multiply_planned(const Plan&, const Field& source, const Field& out, const Launch&);
void gather(const Layout&, const Field& source, const Field& out, const Launch&);
void scatter(const Layout&, const Field& source, const Field& out, const Launch&);
void slope(const Layout&, const Field& source, const Field& cotangent, const Field& out,
           const Launch&);
void cover(const Layout&, void* weights, const Launch&);

// Writes rows begin..end of one item's blend matrix, with `taps_of(layout)` entries a row.
template <class A>
void fill_weights(const Layout&, int64_t item, int64_t begin, int64_t end, int32_t* columns,
                  A* weights);

// The weights' derivatives for a few rows. A triangle's fourth tap repeats its first, with none.
template <class A>
struct Slopes {
    static constexpr int64_t most_rows = 256;
    alignas(64) int32_t column[4][most_rows];
    A by_u[4][most_rows], by_v[4][most_rows];
};

template <class A>
void fill_slopes(const Layout&, int64_t item, int64_t begin, int64_t end, Slopes<A>& out);

inline int taps_of(const Layout& layout) { return layout.has_faces ? 3 : 4; }

}  // namespace gmapkit::GMAPKIT_TARGET
