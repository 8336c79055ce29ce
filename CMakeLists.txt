# Builds gmapkit._native and _mesh_native. setup.py runs this; docs/install.md lists the settings.
cmake_minimum_required(VERSION 3.24)
project(gmapkit LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR
    "gmapkit needs a C++17 compiler, GCC or Clang. Install one with `apt install g++` (Debian, "
    "Ubuntu, WSL), `dnf install gcc-c++` (Fedora) or `xcode-select --install` (macOS).")
endif()
enable_language(CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
include_directories(csrc)
# GCC 12 can mistake a function whose loop it has optimized for one with no effect, and drop the call.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-ipa-pure-const;-fno-ipa-modref>")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)
pybind11_add_module(_native NO_EXTRAS csrc/binding.cpp csrc/cpu/plan.cpp csrc/cpu/select.cpp)
pybind11_add_module(_mesh_native NO_EXTRAS csrc/io/binding.cpp csrc/mesh/binding.cpp)
find_package(Threads REQUIRED)
target_link_libraries(_mesh_native PRIVATE Threads::Threads)
target_compile_definitions(_native PRIVATE GMAPKIT_THREADED=$<BOOL:${OpenMP_CXX_FOUND}>)

# Watertight coverage needs each product rounded by itself; see csrc/triangle.h.
set_source_files_properties(csrc/cpu/cover.cpp csrc/cpu/rows.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

function(add_cpu_kernels name)
  add_library(${name} OBJECT csrc/cpu/blend.cpp csrc/cpu/cover.cpp csrc/cpu/multiply.cpp
    csrc/cpu/planned.cpp csrc/cpu/rows.cpp csrc/cpu/slope.cpp csrc/cpu/table.cpp)
  target_compile_definitions(${name} PRIVATE GMAPKIT_TARGET=${name})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-psabi -fno-math-errno
    -fno-trapping-math ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PUBLIC OpenMP::OpenMP_CXX)
  endif()
  target_link_libraries(_native PRIVATE ${name})
endfunction()

# Narrowest first: of the standard library's inline functions, the linker keeps the first copy.
add_cpu_kernels(baseline)
target_sources(baseline PRIVATE csrc/cpu/halving.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  add_cpu_kernels(avx2 ${avx2_flags})
  add_cpu_kernels(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
  target_compile_definitions(_native PRIVATE GMAPKIT_X86)
endif()

if(NOT "$ENV{GMAPKIT_CUDA}" STREQUAL "0")
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  if(NOT DEFINED ENV{CUDAARCHS})
    # Machine code for one GPU of each family that this nvcc knows, and PTX for later ones.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    set(CMAKE_CUDA_ARCHITECTURES "")
    foreach(architecture 70 75 80 90 100 120)
      if(known MATCHES "sm_${architecture}(\n|$)")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
        set(newest ${architecture})
      endif()
    endforeach()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest}-virtual)
  endif()
  add_library(cuda_kernels OBJECT csrc/cuda/cover.cu csrc/cuda/gather.cu csrc/cuda/scatter.cu
    csrc/cuda/slope.cu csrc/cuda/table.cu)
  target_compile_definitions(cuda_kernels PRIVATE GMAPKIT_TARGET=cuda)
  target_compile_options(cuda_kernels PRIVATE -Wno-deprecated-gpu-targets -Xfatbin=-compress-all)
  target_link_libraries(_native PRIVATE cuda_kernels)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_compile_definitions(_native PRIVATE GMAPKIT_CUDA_ARCHITECTURES="${architectures}")
endif()
