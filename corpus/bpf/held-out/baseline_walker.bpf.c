// The walker that the benchmark compares ours with.
#include "bench/ebpf/baseline.bpf.c"
