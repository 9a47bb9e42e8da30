benchmarks: {}
