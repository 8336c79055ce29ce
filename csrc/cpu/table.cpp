#include "cpu/cpu.h"

namespace gmapkit::GMAPKIT_TARGET {
extern const Kernels kernels{multiply, gather, scatter, slope, cover, multiply_planned};
}
