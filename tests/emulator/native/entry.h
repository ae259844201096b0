// Makes a kernel callable from Python, and has the compiler describe its parameters.
#pragma once

#include "engine.h"

namespace emu {

// A type is told as its kind, size and alignment. The kinds are NumPy's b, i, u and f; v for
// void and char; p or c for a pointer, plain or const, which its target follows; { for a struct,
// which its fields and a } follow; and ? for anything else.
using Tell = void (*)(int kind, size_t size, size_t alignment);

template <class T> struct Type {};
template <class T> void describe(Tell tell, Type<T>);
template <class T> void describe(Tell tell, Type<const T>) { describe(tell, Type<T>{}); }
inline void describe(Tell tell, Type<void>) { tell('v', 1, 1); }
inline void describe(Tell tell, Type<char>) { tell('v', 1, 1); }
inline void describe(Tell tell, Type<bool>) { tell('b', 1, 1); }

template <class T>
void describe(Tell tell, Type<T*>) {
  tell(__is_same(T, const T) ? 'c' : 'p', 8, 8);
  describe(tell, Type<T>{});
}

// Initialising a struct from these reveals the type of each field in turn.
struct Probe {
  Tell tell;
  template <class T>
  operator T() const {
    describe(tell, Type<T>{});
    return T();
  }
};

template <class T, class... Probes>
void describe_fields(Tell tell, Probes... probes) {
  if constexpr (sizeof...(probes) < 100 && requires { T{probes..., Probe{}}; })
    describe_fields<T>(tell, probes..., Probe{tell});
  else (void)T{probes...};
}

template <class T>
void describe(Tell tell, Type<T>) {
  if constexpr (__is_enum(T)) {
    describe(tell, Type<__underlying_type(T)>{});
  } else if constexpr (__is_class(T) && __is_aggregate(T)) {
    tell('{', sizeof(T), alignof(T));
    describe_fields<T>(tell);
    tell('}', 0, 0);
  } else if constexpr (!__is_class(T) && requires { T(0.5) < T(-1); }) {
    tell(T(0.5) > 0 ? 'f' : T(-1) < 0 ? 'i' : 'u', sizeof(T), alignof(T));
  } else {
    tell('?', sizeof(T), alignof(T));
  }
}

template <class... Parameters>
void describe_kernel(Tell tell, void (*)(Parameters...)) {
  (describe(tell, Type<Parameters>{}), ...);
}

// CUDA's limit on the size of a kernel's arguments. Each starts at a multiple of its alignment.
extern "C" {
alignas(64) char emu_arguments[4096];
}

template <class T>
__attribute__((no_sanitize("thread"))) T take(size_t& offset) {
  offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  return *reinterpret_cast<T*>(emu_arguments + offset - sizeof(T));
}

template <class... Parameters>
struct Call {
  Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
};

template <class... Parameters>
void call(void (*kernel)(Parameters...)) {
  size_t offset = 0;
  Call<Parameters...>{kernel, take<Parameters>(offset)...};  // braces go from left to right
}

}  // namespace emu

#define EMU_ENTRY(number, ...)                                 \
  extern "C" void emu_run_##number() { emu::call(__VA_ARGS__); } \
  extern "C" void emu_describe_##number(emu::Tell tell) { emu::describe_kernel(tell, __VA_ARGS__); }
