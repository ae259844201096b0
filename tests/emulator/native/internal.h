// What the scheduler and the memory checker know of each other.
#pragma once

#include <cstdint>

#include "engine.h"

namespace emu {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 128 << 10;

// An allocation that one of a launch's pointers leads into.
struct Grant {
  char* start;
  size_t size, writable;
};

// Mirrored by _Launch in module.py.
struct Launch {
  void (*kernel)();  // reads its arguments from its own library
  uint3 grid, block;
  size_t dynamic_shared, shared_limit, seed, checked, n_grants;
  Grant* grants;
  const void* failed_at;  // out: the instruction to blame, if there is one
};

// scheduler.cpp
extern Launch launch;
extern unsigned running;  // the thread's number within its block
extern char* stacks;
extern uint64_t accesses_left;  // until the running thread is taken to loop for ever
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(const void* at, const char* text, ...);

// checker.cpp
void* reserve(size_t bytes);
void begin_launch();
void begin_block();
void order_block();
void order_warp(unsigned warp, unsigned mask);
void check_atomic(const void* address, size_t size, const void* at);

}  // namespace emu
