// Device memory, and the checks on every access to it.
//
// Kernels are compiled with g++'s thread and undefined-behaviour sanitizers, but their hooks lead
// here. All memory is one arena, so an address gives the place of its records by a subtraction:
//
//   | dynamic shared | static shared, with gaps | global allocations, with gaps ...
//
// Races are found by order, not by luck. A clock ticks at each synchronisation, and each word
// remembers when and by whom it was last used; two uses race if nothing ordered them.
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "internal.h"

namespace emu {

void* reserve(size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
              -1, 0);
}

namespace {

// Mirrored in memory.py.
constexpr size_t kArenaBytes = 1ull << 33, kGlobalStart = 4 << 20, kPage = 4096;
enum State : uint8_t { kBlank, kOutside, kWritten };  // of a byte; untouched pages read as blank

constexpr int kPoison = 0xcd;
constexpr size_t kLarge = 256 << 10;

constexpr size_t kDynamicStart = 1 << 19, kStaticStart = 1 << 20, kStaticLimit = 48 << 10;

using Stamp = uint64_t;  // time + thread, where time is a multiple of kMaxThreads

// Reads do not race with each other, nor do atomics, so for each of these kinds the latest use
// is not enough: the second stamp is the earlier one that is least ordered.
struct Uses {
  Stamp write, reads[2], atomics[2];
  Stamp split;  // when the word's bytes got records of their own
};

char* const arena = static_cast<char*>(reserve(kArenaBytes));
uint8_t* const states = static_cast<uint8_t*>(reserve(kArenaBytes));
Uses* const word_uses = static_cast<Uses*>(reserve(kArenaBytes / 4 * sizeof(Uses)));
Uses* const byte_uses = static_cast<Uses*>(reserve(kArenaBytes * sizeof(Uses)));
// For each page, the start of the latest launch that was given it, plus 1 if it may write there.
Stamp* const grants = static_cast<Stamp*>(reserve(kArenaBytes / kPage * sizeof(Stamp)));

Stamp now, launch_start, block_start, block_synced;
Stamp warp_synced[kMaxThreads / 32], lane_synced[kMaxThreads][32];

// A block publishes what precedes its __threadfence() to blocks that then meet it in an atomic.
struct Fence {
  Stamp block_start, time;
};
std::vector<Fence> fences;
bool acquired;

struct Variable {
  const void* declaration;
  size_t offset, size;
};
std::vector<Variable> variables;
size_t static_bytes, dynamic_bytes;

struct Segment {
  uintptr_t start, size;
};
Segment constants;  // the kernel's own library, with its tables and literals

Stamp tick() { return now += kMaxThreads; }

bool is_published(Stamp stamp) {
  auto next = std::partition_point(fences.begin(), fences.end(),
                                   [&](Fence fence) { return fence.block_start <= stamp; });
  return next != fences.begin() && stamp < next[-1].time;
}

enum Distance { kOrdered, kSameWarp, kSameBlock, kOtherBlock };

// Uses before `horizon` do not count: those of earlier launches, or blocks if memory is shared.
__attribute__((always_inline)) inline Distance distance(Stamp stamp, Stamp horizon) {
  if (stamp < horizon) return kOrdered;
  if (stamp < block_start) return acquired && is_published(stamp) ? kOrdered : kOtherBlock;
  unsigned thread = stamp % kMaxThreads;
  if (stamp < block_synced || thread == running) return kOrdered;
  if (thread / 32 != running / 32) return kSameBlock;
  bool synced = stamp < warp_synced[running / 32] || stamp < lane_synced[running][thread % 32];
  return synced ? kOrdered : kSameWarp;
}

const char* verb(Access access) {
  return access == Access::read ? "read" : access == Access::write ? "write" : "atomic";
}

const char* space(size_t offset) { return offset < kGlobalStart ? "shared" : "global"; }

[[noreturn]] void report_bounds(size_t offset, size_t size, Access access, const void* at) {
  fail(at, "out-of-bounds %s of %zu bytes in %s memory", verb(access), size, space(offset));
}

[[noreturn]] __attribute__((noinline)) void report_race(size_t offset, Access access,
                                                        Access earlier, Stamp stamp,
                                                        const void* at) {
  fail(at, "race in %s memory: %s after the %s of thread %u of %s block", space(offset),
       verb(access), verb(earlier), unsigned(stamp % kMaxThreads),
       stamp < block_start ? "another" : "the same");
}

template <Access access>
__attribute__((always_inline)) inline void record(Uses& uses, size_t offset, Stamp horizon,
                                                  const void* at) {
  auto require_order = [&](Stamp stamp, Access earlier) __attribute__((always_inline)) {
    if (distance(stamp, horizon)) report_race(offset, access, earlier, stamp, at);
  };
  require_order(uses.write, Access::write);
  if (access != Access::read && uses.reads[0] >= horizon)
    for (Stamp stamp : uses.reads) require_order(stamp, Access::read);
  if (access != Access::atomic && uses.atomics[0] >= horizon)
    for (Stamp stamp : uses.atomics) require_order(stamp, Access::atomic);

  if (access == Access::write) {
    uses.write = now + running;
    return;
  }
  Stamp* pair = access == Access::read ? uses.reads : uses.atomics;
  if (access == Access::atomic && !fences.empty() && pair[0] >= horizon && pair[0] < block_start)
    acquired = true;
  Distance apart = distance(pair[0], horizon);
  if (apart && apart >= distance(pair[1], horizon)) pair[1] = pair[0];
  pair[0] = now + running;
}

template <Access access>
__attribute__((noinline)) void record_bytes(size_t offset, size_t size, Stamp horizon,
                                            const void* at) {
  for (size_t byte = offset; byte < offset + size; byte++) {
    Uses& word = word_uses[byte / 4];
    if (word.split < horizon) {
      std::fill_n(byte_uses + byte / 4 * 4, 4, word);
      word.split = now;
    }
    record<access>(byte_uses[byte], offset, horizon, at);
  }
}

template <Access access>
__attribute__((noinline)) void check_states(size_t offset, size_t size, const void* at) {
  uint8_t *first = states + offset, *last = first + size;
  if (std::count(first, last, kOutside)) report_bounds(offset, size, access, at);
  if (access == Access::write) return std::fill(first, last, kWritten);
  // More than 8 bytes are a struct or a vector, which may well be copied with blank padding.
  size_t blank = std::count(first, last, kBlank);
  if (size <= 8 ? blank > 0 : blank == size)
    fail(at, "%s of uninitialised %s memory", verb(access), space(offset));
}

template <Access access>
__attribute__((always_inline)) inline void check(const void* address, size_t size, const void* at) {
  if (!--accesses_left) fail(at, "endless loop");
  auto place = reinterpret_cast<uintptr_t>(address);
  size_t offset = place - reinterpret_cast<uintptr_t>(arena);
  if (offset >= kArenaBytes) {
    if (place - reinterpret_cast<uintptr_t>(stacks + running * kStackBytes) < kStackBytes) return;
    if (access == Access::read && place - constants.start < constants.size) return;
    if (!launch.checked) return;  // a library is being loaded, and sets up its variables
    fail(at, "out-of-bounds %s at %p, which is not device memory", verb(access), address);
  }
  bool global = offset >= kGlobalStart;
  if (global &&
      std::min(grants[offset / kPage], grants[(offset + size - 1) / kPage]) < launch_start)
    report_bounds(offset, size, access, at);
  const uint64_t all_written = 0x0101010101010101ull * kWritten;
  if (size > 8 || memcmp(states + offset, &all_written, size))
    check_states<access>(offset, size, at);

  Stamp horizon = block_start;
  if (global) {
    if (grants[offset / kPage] == launch_start) {
      if (access != Access::read) fail(at, "%s in an array that was passed as const", verb(access));
      return;
    }
    horizon = launch_start;
  }
  if ((offset | size) % 4) return record_bytes<access>(offset, size, horizon, at);
  for (size_t word = offset; word < offset + size; word += 4) {
    if (word_uses[word / 4].split >= horizon)
      record_bytes<access>(word, 4, horizon, at);
    else
      record<access>(word_uses[word / 4], offset, horizon, at);
  }
}

void blank(size_t offset, size_t size) {
  memset(arena + offset, kPoison, size);
  memset(states + offset, kBlank, size);
}

int find_constants(dl_phdr_info* library, size_t, void*) {
  uintptr_t size = 0;
  for (int i = 0; i < library->dlpi_phnum; i++)
    size = std::max(size, library->dlpi_phdr[i].p_vaddr + library->dlpi_phdr[i].p_memsz);
  constants = {library->dlpi_addr, size};
  return reinterpret_cast<uintptr_t>(launch.kernel) - constants.start < size;
}

}  // namespace

void begin_launch() {
  if (!now) memset(states, kOutside, kGlobalStart);
  launch_start = tick();
  fences.clear();
  for (Variable variable : variables) memset(states + variable.offset, kOutside, variable.size);
  memset(states + kDynamicStart, kOutside, dynamic_bytes);
  variables.clear();
  static_bytes = 0;
  dynamic_bytes = launch.dynamic_shared;
  if (!launch.checked) return;
  dl_iterate_phdr(find_constants, nullptr);
  for (Grant* grant = launch.grants; grant < launch.grants + launch.n_grants; grant++) {
    size_t offset = grant->start - arena;
    for (size_t page = offset / kPage; page * kPage < offset + grant->size; page++)
      grants[page] = std::max(grants[page], launch_start + grant->writable);
  }
}

void begin_block() {
  block_synced = block_start = tick();
  acquired = false;
  blank(kDynamicStart, dynamic_bytes);
  for (Variable variable : variables) blank(variable.offset, variable.size);
}

void order_block() { block_synced = tick(); }

void order_warp(unsigned warp, unsigned mask) {
  tick();
  if (mask == ~0u) {
    warp_synced[warp] = now;
    return;
  }
  // Each of these lanes also learns of all that the others had been ordered after.
  Stamp known[32] = {};
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    unsigned lane = __builtin_ctz(rest);
    for (int i = 0; i < 32; i++) known[i] = std::max(known[i], lane_synced[warp * 32 + lane][i]);
    known[lane] = now;
  }
  for (unsigned rest = mask; rest; rest &= rest - 1)
    std::copy_n(known, 32, lane_synced[warp * 32 + __builtin_ctz(rest)]);
}

void fence() {
  if (fences.empty() || fences.back().block_start != block_start) fences.push_back({block_start});
  fences.back().time = tick();
}

void check_atomic(const void* address, size_t size, const void* at) {
  if (size_t(static_cast<const char*>(address) - arena) >= kArenaBytes)
    fail(at, "out-of-bounds atomic at %p, which is neither shared nor global memory", address);
  if (reinterpret_cast<uintptr_t>(address) & (size - 1)) fail(at, "misaligned atomic");
  if (size == 4)
    check<Access::atomic>(address, 4, at);
  else
    check<Access::atomic>(address, size, at);
}

void before_copy(const void* address, size_t size, Access access) {
  if (!launch.checked || !size) return;
  if (access == Access::read)
    check<Access::read>(address, size, __builtin_return_address(0));
  else
    check<Access::write>(address, size, __builtin_return_address(0));
}

void* dynamic_shared() { return arena + kDynamicStart; }

// A variable gets its place when a thread first reaches its declaration.
void* static_shared(const void* declaration, size_t size) {
  for (Variable variable : variables)
    if (variable.declaration == declaration) return arena + variable.offset;
  static_bytes += size;
  if (static_bytes > kStaticLimit || static_bytes + dynamic_bytes > launch.shared_limit)
    fail(__builtin_return_address(0), "too much shared memory: %zu bytes static and %zu dynamic",
         static_bytes, dynamic_bytes);
  size_t end = variables.empty() ? kStaticStart : variables.back().offset + variables.back().size;
  variables.push_back({declaration, (end / kPage + 2) * kPage, size});
  blank(variables.back().offset, size);
  return arena + variables.back().offset;
}

extern "C" {

char* emu_arena() { return arena; }
uint8_t* emu_states() { return states; }

// An allocation starts at a page, and its pages are its own. Workspaces are large and mostly
// unused, so the cost of these two must not grow with the size.
void emu_allocate(char* start, size_t size, bool written) {
  uint8_t* first = states + (start - arena);
  if (written)
    memset(first, kWritten, size);
  else
    memset(start, kPoison, std::min(size, kLarge));
  memset(first + size, kOutside, -size % kPage);
}

void emu_free(char* start, size_t size) {
  uint8_t* first = states + (start - arena);
  if (size > kLarge)
    madvise(first, size, MADV_DONTNEED);
  else
    memset(first, kBlank, size + -size % kPage);
}

#define CALLER __builtin_return_address(0)
#define HOOKS(size)                                                         \
  void __tsan_read##size(void* p) { check<Access::read>(p, size, CALLER); } \
  void __tsan_write##size(void* p) { check<Access::write>(p, size, CALLER); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) void __tsan_read_range(void* p, size_t size) {
  check<Access::read>(p, size, CALLER);
}
void __tsan_write_range(void* p, size_t size) { check<Access::write>(p, size, CALLER); }
void __tsan_init() {}

// What C++ leaves undefined, and a GPU does differently from this processor.
void __ubsan_handle_type_mismatch_v1_abort(void*, void* p) { fail(CALLER, "misaligned %p", p); }
void __ubsan_handle_out_of_bounds_abort() { fail(CALLER, "out-of-bounds index of an array"); }
void __ubsan_handle_divrem_overflow_abort() { fail(CALLER, "integer division by zero"); }
void __ubsan_handle_shift_out_of_bounds_abort() { fail(CALLER, "shift by the width or more"); }
void __ubsan_handle_float_cast_overflow_abort() { fail(CALLER, "float too large for its integer"); }

}  // extern "C"

}  // namespace emu
