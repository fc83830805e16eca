# The steps of `run`, the most valuable first. It defines `step` and the variables.
# shellcheck shell=bash disable=SC2154

suite_tests='*' # patterns for the kernel suite, and for the tests of single kernels
own_tests='*'
shrinking=()
torch_flags=()
if [[ $mode == emulator ]]; then
  # The same steps, shrunk, so that the folder can be tried before a GPU is paid for.
  suite_tests='*RaggedBatch*'
  own_tests='*VariantNames*'
  shrinking=(--q-heads 2 --kv-heads 1 --batch 1 --context 40 --prompt 12)
  torch_flags=(--device cpu)
fi

# tests NAME SECONDS NEED PROGRAM FILTER
tests() { step "$1" "$2" "$3" "$4" --gtest_filter="$5"; }

# sanitize TOOL SECONDS PROGRAM FILTER
sanitize() {
  local tool=(compute-sanitizer --tool "$1" --error-exitcode 1)
  [[ $mode == host-only ]] && tool=()
  step "$1" "$2" sanitizer "${tool[@]}" "$bundle/bin/$3" --gtest_filter="$4"
}

# sweep NAME SECONDS KERNEL SCENARIO FLAG...: one that is cut short keeps its finished workloads.
sweep() {
  local need=any rows=(-o "$prefix-$1.csv")
  [[ $3 == cuda-hopper ]] && need=sm_90
  [[ $mode == host-only ]] && rows=(--host-only)
  step "$1" "$2" $need attnlab sweep "${@:4}" "${shrinking[@]}" --device "$device" --kernel "$3" "${rows[@]}"
}

# peers NAME SECONDS BACKEND...
peers() {
  step "$1" "$2" torch python3 "$bundle/pytorch_peers.py" "$prefix"*-points.csv -o "$prefix-$1.csv" \
    "${torch_flags[@]}" --backends "${@:3}"
}

# Each kernel has processes of its own, so that its fault or hang costs none of the others' results.
run_steps() {
  local instances='*Every*Instance*' quick=('*RaggedBatch*' '*LongDecode*')
  [[ $mode == emulator ]] && instances=$own_tests

  # An sm_100 or sm_120 has no machine code in the bundle. Its driver compiles the PTX on first use.
  tests first-use 120 not-sm_90 cuda_test "*Tiled$instances/$device"
  tests smoke 10 any kernels_test "$(printf "%s/${device}_cuda:" "${quick[@]}")"
  tests hopper-smoke 10 sm_90 kernels_test "$(printf "%s/${device}_cuda_hopper:" "${quick[@]}")"

  sweep points 54 cuda "$bundle/points.toml"
  sweep hopper-points 34 cuda-hopper "$bundle/points.toml"
  peers pytorch 30 cudnn flash
  peers flex 50 flex
  step table 2 python python3 "$bundle/table.py" "$prefix"

  sweep hopper-pages 13 cuda-hopper "$bundle/pages.toml" --repeats 4
  sweep pages 13 cuda "$bundle/pages.toml" --repeats 4
  sweep hopper-tiles 45 cuda-hopper "$bundle/tiles.toml" --repeats 4

  tests kernel-suite 25 any kernels_test "$suite_tests/${device}_*:-*_hopper"
  tests hopper-suite 13 sm_90 kernels_test "$suite_tests/${device}_cuda_hopper"
  tests tiled-suite 17 any cuda_test "*Tiled$own_tests/$device"
  tests hopper-tests 17 sm_90 cuda_test "*Hopper$own_tests/$device"
  if [[ $device == gpu ]]; then
    tests graphs 5 any cuda_test '*Graph*/gpu'
  else
    tests graphs 5 any cuda_test '*Graph*:-*/gpu'
  fi
  # shellcheck disable=SC2016 # the inner shell expands them
  step instructions 5 any bash -c 'saved=$(mktemp) && trap "rm $saved" EXIT &&
    ATTNLAB_EMULATOR_ARCH=90 attnlab-probe-emulator --write "$saved" && "$0" --compare "$saved" -o "$1"' \
    "attnlab-probe-$device" "$([[ $mode == host-only ]] && echo /dev/null || echo "$prefix-instructions.csv")"
  sweep formats 55 cuda "$bundle/formats.toml"
  sweep terms 36 cuda "$bundle/terms.toml"
  step python 15 torch python3 "$bundle/torch_checks.py" "${torch_flags[@]}"

  sanitize memcheck 37 kernels_test "*/${device}_*"
  sanitize racecheck 20 cuda_test "$instances/$device"
  sanitize synccheck 10 cuda_test "$instances/$device"

  sweep chunk-size 15 cuda chunk-size --repeats 4 --model mistral-7b --chunk 64,256,1024,4096
  sweep batch-size 16 cuda batch-size --repeats 4 --model llama-3-8b
  sweep strides 15 cuda strides --repeats 4
  sweep window 22 cuda window --repeats 4 --window 1024 --decode 4
}
