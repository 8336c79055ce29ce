// Arithmetic on points in space.
#pragma once

#include <array>

namespace gmapkit::mesh {

using Vector = std::array<double, 3>;

inline Vector load(const double* at) { return {at[0], at[1], at[2]}; }
inline Vector operator+(const Vector& a, const Vector& b) {
    return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}
inline Vector operator-(const Vector& a, const Vector& b) {
    return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}
inline Vector operator*(const Vector& a, double b) { return {a[0] * b, a[1] * b, a[2] * b}; }
inline double dot(const Vector& a, const Vector& b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
inline double squared_length(const Vector& a) { return dot(a, a); }
inline Vector cross(const Vector& a, const Vector& b) {
    return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

}  // namespace gmapkit::mesh
