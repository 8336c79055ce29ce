#!/usr/bin/env bash
# Builds gmapkit offline, then tests, sanitizes and times its kernels on a GPU.
#
#     bash benchmarks/gpu.sh [RESULTS_FOLDER]
#
# Needs nvcc, compute-sanitizer, and a Python with torch, scipy, safetensors, click, matplotlib,
# pytest, pytest-xdist, hypothesis, setuptools, pybind11, cmake and ninja.
set -euo pipefail
results=$(realpath -m "${1:-gpu-results}")
mkdir -p "$results"
cd "$(dirname "$0")/.."
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
cores=$(nproc)
pytest=(python -P -m pytest -q --tb=short -p no:cacheprovider)

python -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$site" .
echo "built after $SECONDS s"

sanitize() {
    # Without torch's cache, every tensor has its own bounds.
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --tool "$1" \
        --kernel-name kns=gmapkit "${pytest[@]}" "${@:3}" \
        -k "cuda and not -twin and not vmap and not compiles and not opcheck and ($2)"
}

# Nothing is timed yet, so the checks run side by side, and torch.compile fills its cache meanwhile.
checks=() failed=0
export OMP_NUM_THREADS=1
"${pytest[@]}" -n $((cores / 4 + 1)) tests/ops tests/maps/test_geometric_map.py >"$site/tests.log" 2>&1 &
checks+=($!)
sanitize memcheck matches_scipy tests/ops/test_values.py >"$site/memcheck-1.log" 2>&1 &
checks+=($!)
sanitize memcheck "not matches_scipy" tests/ops/test_values.py >"$site/memcheck-2.log" 2>&1 &
checks+=($!)
sanitize memcheck cuda tests/ops/test_{coverage,bad_input}.py >"$site/memcheck-3.log" 2>&1 &
checks+=($!)
for tool in racecheck synccheck; do
    sanitize $tool "gradients_match_the_twin or large_layouts" tests/ops >"$site/$tool.log" 2>&1 &
    checks+=($!)
done
seq 0 18 | TORCHINDUCTOR_COMPILE_THREADS=1 xargs -P $((cores / 2 + 1)) -I CELL \
    python benchmarks/ops/run.py --device cuda --cell CELL --rehearse >/dev/null || failed=1
for check in "${checks[@]}"; do wait "$check" || failed=1; done
(cd "$site" && tail -n 200 ./*.log >"$results/checks.log" && tail -n 2 ./*.log)
echo "checked after $SECONDS s"

unset OMP_NUM_THREADS
python benchmarks/ops/run.py --device cuda --chart "$results/operators.png" |
    tee "$results/operators.md"
echo "timed after $SECONDS s; the results are in $results"
exit $failed
