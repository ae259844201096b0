// Runs a grid one block after another, each thread a fiber that runs until it has to wait.
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>
#include <vector>

#include "internal.h"

// Pushes the callee-saved registers of the System V x86-64 ABI, and pops those of another stack.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* resume);
asm(R"(
  .text
  .p2align 4
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emu {

Launch launch;
unsigned running;
char* stacks;
uint64_t accesses_left;

namespace {

constexpr uint64_t kPatience = 1 << 28;

struct Fiber {
  void* stack;
  Word value, result;  // of the warp operation that it waits in
  const void* waits_at;
  unsigned mask, source_lane;
  WarpOp op;
  uint3 index;
};

// Shuffles, ballots and syncs of all 32 lanes are most of what kernels wait in, so they take a
// path with no loop over the lanes: each leaves its value, and picks up its own result later.
// A lane can be one operation ahead of another, but not two, so two sets of values suffice.
struct WholeWarp {
  unsigned arrived, parity;
  WarpOp op;
  const void* at;
  unsigned threads[32], ballots[2];
  Word values[2][32];
};

Fiber fibers[kMaxThreads];
void* host_stack;
char failure[400];
uint64_t random_state;

uint3 block;
unsigned n_threads, n_exited;
unsigned ready[kMaxThreads], n_ready;  // a stack, so that a warp tends to stay in the cache
unsigned waiting_lanes[kMaxThreads / 32];
WholeWarp whole_warps[kMaxThreads / 32];
struct {
  unsigned arrived, votes, result;
  int line;
  const void* at;
} at_barrier;

unsigned random_below(unsigned n) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * n >> 32;
}

template <class Visit>
void each_lane(unsigned mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(__builtin_ctz(mask));
}

// Leaves the running thread, or the host, for the next thread that is ready, or for the host.
__attribute__((always_inline)) inline void run_next(void** save) {
  accesses_left = kPatience;
  if (!n_ready) return switch_stack(save, host_stack);
  running = ready[--n_ready];
  if (n_ready) __builtin_prefetch(fibers[ready[n_ready - 1]].stack);
  if (save != &fibers[running].stack) switch_stack(save, fibers[running].stack);
}

void wake_lanes(unsigned warp, unsigned mask) {
  unsigned* first = ready + n_ready;
  unsigned* last = first;
  unsigned turn = random_below(32);
  each_lane(mask >> turn | mask << (-turn & 31),
            [&](unsigned lane) { *last++ = warp * 32 + (lane + turn) % 32; });
  if (random_below(2)) std::reverse(first, last);
  n_ready = last - ready;
}

unsigned existing_lanes(unsigned warp) {
  unsigned count = n_threads - warp * 32;
  return count >= 32 ? ~0u : (1u << count) - 1;
}

void wake_block() {
  unsigned n_warps = (n_threads + 31) / 32, order[kMaxThreads / 32];
  std::iota(order, order + n_warps, 0);
  for (unsigned left = n_warps; left; left--) {
    std::swap(order[left - 1], order[random_below(left)]);
    wake_lanes(order[left - 1], existing_lanes(order[left - 1]));
  }
}

void thread_main() {
  launch.kernel();
  n_exited++;
  run_next(&fibers[running].stack);
}

void prepare_fiber(unsigned thread) {
  // Staggered, or the tops of all stacks would compete for the same cache sets.
  auto top = reinterpret_cast<void**>(stacks + (thread + 1) * kStackBytes - thread % 64 * 320);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(thread_main);
  fibers[thread].stack = top - 8;
}

uint3 unflatten(uint64_t i, uint3 size) {
  return {unsigned(i % size.x), unsigned(i / size.x % size.y), unsigned(i / size.x / size.y)};
}

void report_deadlock() {
  unsigned in_warp_op = n_threads - n_exited - at_barrier.arrived;
  launch.failed_at = at_barrier.at;
  for (unsigned warp = 0; warp * 32 < n_threads; warp++) {
    if (whole_warps[warp].arrived) launch.failed_at = whole_warps[warp].at;
    each_lane(waiting_lanes[warp],
              [&](unsigned lane) { launch.failed_at = fibers[warp * 32 + lane].waits_at; });
  }
  snprintf(failure, sizeof failure,
           "divergent %s in block (%u, %u, %u): %u threads wait at a barrier, %u in a warp "
           "operation, and %u have exited",
           in_warp_op ? "warp operation" : "barrier", block.x, block.y, block.z, at_barrier.arrived,
           in_warp_op, n_exited);
}

void run_block() {
  n_ready = n_exited = 0;
  at_barrier = {};
  for (unsigned warp = 0; warp * 32 < n_threads; warp++)
    waiting_lanes[warp] = whole_warps[warp].arrived = 0;
  for (unsigned thread = 0; thread < n_threads; thread++) prepare_fiber(thread);
  begin_block();
  wake_block();
  run_next(&host_stack);
  if (!*failure && n_exited < n_threads) report_deadlock();
}

Word combine(WarpOp op, Word a, Word b) {
  switch (op) {
    case WarpOp::add:
      return a + b;
    case WarpOp::min:
      return std::min<long long>(a, b);
    case WarpOp::max:
      return std::max<long long>(a, b);
    case WarpOp::bit_and:
      return a & b;
    case WarpOp::bit_xor:
      return a ^ b;
    default:
      return a | b;
  }
}

// The last lane to arrive works out what each lane gets.
void finish_warp_op(WarpOp op, unsigned mask, Fiber* lanes) {
  if (op == WarpOp::shuffle) {
    each_lane(mask, [&](unsigned l) { lanes[l].result = lanes[lanes[l].source_lane].value; });
  } else if (op == WarpOp::match) {
    while (mask) {
      Word value = lanes[__builtin_ctz(mask)].value;
      unsigned peers = 0;
      each_lane(mask, [&](unsigned l) { peers |= unsigned(lanes[l].value == value) << l; });
      each_lane(peers, [&](unsigned l) { lanes[l].result = peers; });
      mask &= ~peers;
    }
  } else if (op == WarpOp::sync) {
    order_warp(running / 32, mask);
  } else {
    Word all = lanes[__builtin_ctz(mask)].value;
    each_lane(mask & (mask - 1), [&](unsigned l) { all = combine(op, all, lanes[l].value); });
    each_lane(mask, [&](unsigned l) { lanes[l].result = all; });
  }
}

__attribute__((always_inline)) inline Word whole_warp_op(WarpOp op, Word value,
                                                         unsigned source_lane, const void* at) {
  WholeWarp& warp = whole_warps[running / 32];
  unsigned parity = warp.parity;
  if (!warp.arrived) warp.op = op, warp.at = at, warp.ballots[parity] = 0;
  if (warp.op != op) fail(at, "divergent warp operation: other lanes are in one of another kind");
  warp.values[parity][running % 32] = value;
  warp.ballots[parity] |= value;
  if (warp.arrived < 31) {
    warp.threads[warp.arrived++] = running;
    run_next(&fibers[running].stack);
  } else {  // the last lane goes straight on, so the lanes' order reverses each time
    warp.arrived = 0;
    warp.parity ^= 1;
    n_ready = std::copy_n(warp.threads, 31, ready + n_ready) - ready;
    if (op == WarpOp::sync) order_warp(running / 32, ~0u);
  }
  return op == WarpOp::ballot ? warp.ballots[parity] : warp.values[parity][source_lane];
}

__attribute__((noinline)) Word any_warp_op(WarpOp op, unsigned mask, Word value,
                                           unsigned source_lane, const void* at) {
  unsigned warp = running / 32;
  Fiber &me = fibers[running], *lanes = fibers + warp * 32;
  me.waits_at = at;
  if (!(mask >> lane() & 1)) fail(at, "lane %u is not in its mask %08x", lane(), mask);
  if (op == WarpOp::shuffle && !(mask >> source_lane & 1))
    fail(at, "shuffle from lane %u, which is not in the mask %08x", source_lane, mask);
  me.op = op, me.mask = mask, me.value = value, me.source_lane = source_lane;

  waiting_lanes[warp] |= 1u << lane();
  bool complete = (waiting_lanes[warp] & mask) == mask;
  if (complete)
    each_lane(mask, [&](unsigned l) { complete &= lanes[l].op == op && lanes[l].mask == mask; });
  if (complete) {
    finish_warp_op(op, mask, lanes);
    waiting_lanes[warp] &= ~mask;
    wake_lanes(warp, mask);
  }
  run_next(&me.stack);
  return me.result;
}

}  // namespace

uint3 thread_index() { return fibers[running].index; }
uint3 block_index() { return block; }
uint3 block_size() { return launch.block; }
uint3 grid_size() { return launch.grid; }
unsigned lane() { return running % 32; }

void fail(const void* at, const char* text, ...) {
  va_list values;
  va_start(values, text);
  int length = vsnprintf(failure, sizeof failure, text, values);
  va_end(values);
  snprintf(failure + length, sizeof failure - length, ", in thread %u of block (%u, %u, %u)",
           running, block.x, block.y, block.z);
  launch.failed_at = at;
  switch_stack(&fibers[running].stack, host_stack);
  __builtin_unreachable();
}

unsigned barrier(bool predicate, int line) {
  const void* at = __builtin_return_address(0);
  if (at_barrier.arrived && at_barrier.line != line)
    fail(at, "divergent barrier: other threads wait at line %d", at_barrier.line);
  at_barrier.line = line;
  at_barrier.at = at;
  at_barrier.votes += predicate;
  if (++at_barrier.arrived == n_threads) {
    at_barrier = {.result = at_barrier.votes};
    order_block();
    wake_block();
  }
  run_next(&fibers[running].stack);
  return at_barrier.result;
}

Word warp_op(WarpOp op, unsigned mask, Word value, unsigned source_lane) {
  const void* at = __builtin_return_address(0);
  mask &= existing_lanes(running / 32);
  if (mask == ~0u && op <= WarpOp::ballot) return whole_warp_op(op, value, source_lane, at);
  return any_warp_op(op, mask, value, source_lane, at);
}

void before_atomic(const volatile void* address, size_t size) {
  // Now and then another thread gets in first, so that sequences of atomics interleave.
  if (n_ready && !random_below(16)) {
    unsigned other = random_below(n_ready);
    ready[n_ready++] = ready[other];
    ready[other] = running;
    run_next(&fibers[running].stack);
  }
  if (launch.checked)
    check_atomic(const_cast<const void*>(address), size, __builtin_return_address(0));
}

// Returns what went wrong, or null.
extern "C" const char* emu_launch(Launch* request) {
  if (!stacks) {
    stacks = static_cast<char*>(reserve(kMaxThreads * kStackBytes));
    for (unsigned i = 0; i < kMaxThreads; i++) mprotect(stacks + i * kStackBytes, 4096, PROT_NONE);
  }
  launch = *request;
  *failure = 0;
  random_state = launch.seed * 0x9e3779b97f4a7c15ull;
  n_threads = launch.block.x * launch.block.y * launch.block.z;
  for (unsigned i = 0; i < n_threads; i++) fibers[i].index = unflatten(i, launch.block);
  begin_launch();

  std::vector<unsigned> order(size_t(launch.grid.x) * launch.grid.y * launch.grid.z);
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = order.size(); left && !*failure; left--) {
    std::swap(order[left - 1], order[random_below(left)]);
    block = unflatten(order[left - 1], launch.grid);
    run_block();
  }
  request->failed_at = launch.failed_at;
  launch.checked = false;
  return *failure ? failure : nullptr;
}

}  // namespace emu
