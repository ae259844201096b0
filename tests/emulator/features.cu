// Correct kernels that use what the emulator offers.
using u64 = unsigned long long;

constexpr unsigned kAll = ~0u;

// One warp; `out` is [operations, 32].
extern "C" __global__ void warp_operations(const int* in, long long* out) {
  int lane = threadIdx.x, x = in[lane];
  long long results[] = {
      __shfl_sync(kAll, x, 37),
      __shfl_up_sync(kAll, x, 3),
      __shfl_down_sync(kAll, x, 3, 8),
      __shfl_xor_sync(kAll, (long long)x << 40, 5),
      (long long)__shfl_xor_sync(kAll, x * 0.5, 1),
      __ballot_sync(kAll, x > 0),
      __match_any_sync(kAll, x),
      __any_sync(kAll, lane == 7) + 2 * __all_sync(kAll, lane != 7),
      __syncthreads_count(x > 0),
      !!__syncthreads_or(lane == 7) + 2 * !!__syncthreads_and(lane != 7),
  };
  for (long long result : results) out[lane] = result, out += 32;
}

// A thread for each value; `out` is [values, operations].
extern "C" __global__ void intrinsics(const u64* in, const double* real, long long* out) {
  u64 x = __ldg(in + threadIdx.x);
  long long results[] = {
      __popcll(x),
      __ffsll(x),
      __clzll(x),
      __clz(x),
      int(__fns(x, 0, 3)),
      (long long)__umul64hi(x, x),
      __mul64hi(x, -3),
      __double2ll_rn(real[threadIdx.x]),
      __double_as_longlong(rint(real[threadIdx.x])),
  };
  memcpy(out + threadIdx.x * 9, results, sizeof results);
}

extern "C" __global__ void atomics(const int* in, int* out, u64* wide, double* real) {
  int x = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicSub(out, x);
  atomicMin(out + 1, x);
  atomicMax(out + 2, x);
  atomicXor(out + 3, x);
  for (int seen = 0, was; (was = atomicCAS(out + 4, seen, seen + x)) != seen;) seen = was;
  atomicAdd(wide, u64(x) << 32);
  atomicAdd(real, x * 0.5);
}

template <class T, int kBins>
__global__ void histogram(const T* __restrict__ values, long long n, unsigned* counts) {
  __shared__ unsigned cells[kBins];
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) cells[bin] = 0;
  __syncthreads();
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(cells + values[i], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) atomicAdd(counts + bin, cells[bin]);
}

// Each thread notes its place in the order of arrival.
extern "C" __global__ void arrivals(int* count, int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  out[(block * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] = atomicAdd(count, 1);
}

struct Record {
  double value;
  int tag;
};

struct Scale {
  bool negate;
  double factor;
};

struct Table {
  int n;
  const Record* __restrict__ records;
  Scale scale;
  const int* new_tags;  // or null
};

extern "C" __global__ void __launch_bounds__(128, 1) rescale(Table table, Record* out) {
  extern __shared__ __align__(16) unsigned char bytes[];
  if (threadIdx.x >= table.n) return;
  Record& record = reinterpret_cast<Record*>(bytes)[threadIdx.x];
  record = table.records[threadIdx.x];
  record.value *= table.scale.negate ? -table.scale.factor : table.scale.factor;
  if (table.new_tags) record.tag = table.new_tags[threadIdx.x];
  out[threadIdx.x] = record;
}

extern "C" __global__ void fill(float* out, int n, float value) {
  if (threadIdx.x < n) out[threadIdx.x] = value;
}
