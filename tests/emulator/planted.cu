// Each kernel is right when `bug` is 0 and breaks one rule otherwise. Launched as 2 blocks of 64
// threads with 256 bytes of dynamic shared memory; `in` and `out` hold 128 ints, `out` blank.
#define PLANTED(name) extern "C" __global__ void name(const int* in, int* out, int bug)

constexpr unsigned kAll = ~0u;

__device__ int me() { return blockIdx.x * blockDim.x + threadIdx.x; }

PLANTED(missing_barrier) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = in[me()];
  if (!bug) __syncthreads();
  out[me()] = tile[63 - threadIdx.x];
}

PLANTED(overwrite_while_read) {
  __shared__ int value;
  if (threadIdx.x == 0) value = 1;
  __syncthreads();
  out[me()] = value;
  if (!bug) __syncthreads();
  if (threadIdx.x == 0) value = 2;
}

PLANTED(shuffle_taken_for_syncwarp) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = in[me()];
  int other = __shfl_xor_sync(kAll, me(), 1);
  if (!bug) __syncwarp();
  out[me()] = dynamic[threadIdx.x ^ 1] + other;
}

PLANTED(syncwarp_of_the_wrong_half) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = in[me()];
  __syncwarp(threadIdx.x & 16 ? 0xffff0000 : 0xffff);
  out[me()] = tile[threadIdx.x ^ (bug ? 16 : 8)];
}

PLANTED(atomic_then_plain_read) {
  __shared__ int sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, 1);
  if (!bug) __syncthreads();
  if (threadIdx.x == 5) out[me()] = sum;
}

PLANTED(blocks_share_output) { out[bug ? threadIdx.x : me()] = 1; }

PLANTED(threads_share_a_byte) { reinterpret_cast<char*>(out)[me() / (1 + bug)] = 1; }

PLANTED(byte_inside_anothers_word) {
  if (me() == 0) out[0] = 1;
  if (me() == 1) reinterpret_cast<char*>(out)[4 - bug] = 1;
}

PLANTED(read_past_the_end) { out[me()] = in[me() + bug]; }

PLANTED(write_before_the_start) { out[me() - bug] = 1; }

PLANTED(wild_pointer) { out[me() + ((long long)bug << 40)] = 1; }

PLANTED(write_through_const) {
  if (bug) const_cast<int*>(in)[me()] = 1;
}

PLANTED(past_static_shared) {
  __shared__ int first[64], second[64];
  int* row = in[0] ? second : first;
  row[threadIdx.x + bug] = 1;
}

PLANTED(past_dynamic_shared) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x + bug] = 1;
}

PLANTED(past_a_local_array) {
  int local[4] = {1, 2, 3, 4};
  out[me()] = local[in[me()] % 4 + bug];
}

PLANTED(misaligned_vector) {
  int4 four = *reinterpret_cast<const int4*>(in + 4 - 2 * bug);
  out[me()] = four.x + four.w;
}

PLANTED(histogram_not_cleared) {
  __shared__ int counts[64];
  if (!bug || blockIdx.x == 0) counts[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(counts + in[me()] % 64, 1);
}

PLANTED(output_not_cleared) {
  if (!bug) out[me()] = 0;
  atomicAdd(out + me(), 1);
}

PLANTED(exit_before_barrier) {
  if (bug && threadIdx.x > 40) return;
  __syncthreads();
}

PLANTED(two_barriers) {
  if (bug && threadIdx.x < 32) __syncthreads();
  else __syncthreads();
}

PLANTED(ballot_in_a_branch) {
  if (threadIdx.x % 32 < 16) out[me()] = __ballot_sync(bug ? kAll : 0xffff, 1);
}

PLANTED(ballot_meets_syncwarp) {
  if (bug && threadIdx.x % 2) __syncwarp();
  else __ballot_sync(kAll, 1);
}

PLANTED(lane_outside_its_mask) { __syncwarp(kAll << bug); }

PLANTED(shuffle_from_outside_the_mask) {
  if (threadIdx.x % 32 < 16) out[me()] = __shfl_sync(0xffff, me(), 15 + bug);
}

PLANTED(shift_by_32) { out[me()] = (1u << (threadIdx.x % 32 + bug)) - 1; }

PLANTED(division_by_zero) { out[me()] = in[me()] / (in[1] - bug); }

PLANTED(float_overflows_int) { out[me()] = int(in[me()] * (bug ? 1e9 : 1.0)); }

PLANTED(static_shared_over_48_kb) {
  __shared__ int large[12 << 10];
  large[threadIdx.x] = 1;
  if (bug) {
    __shared__ int more;
    if (threadIdx.x == 0) more = 1;
  }
}

// The last block to finish adds up what all have written, which needs the fence.
extern "C" __global__ void last_block_sums(int* parts, unsigned* finished, int* sum, int bug) {
  if (threadIdx.x) return;
  parts[blockIdx.x] = blockIdx.x;
  if (!bug) __threadfence();
  if (atomicAdd(finished, 1) + 1 < gridDim.x) return;
  for (int i = 0; i < gridDim.x; i++) *sum += parts[i];
}

PLANTED(endless_loop) {
  while (static_cast<const volatile int*>(in)[0] < bug) {}
}
