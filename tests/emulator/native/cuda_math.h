// CUDA's integer and floating-point intrinsics.
#pragma once

// Bits

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; bit++) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
inline unsigned long long __brevll(unsigned long long x) {
  return (unsigned long long)__brev(x) << 32 | __brev(x >> 32);
}

// The place of the offset-th set bit from base on, downwards if offset is negative.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return mask >> base & 1 ? base : ~0u;
  int step = offset > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += step)
    if (mask >> bit & 1 && (offset -= step) == 0) return bit;
  return ~0u;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; i++) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> by % 32;
}

// Integers

inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

#define EMU_MIN_MAX(Result, A, B)                                       \
  inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; } \
  inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
#define EMU_INTEGER(T)                             \
  EMU_MIN_MAX(T, T, T)                             \
  EMU_MIN_MAX(unsigned T, unsigned T, unsigned T)  \
  EMU_MIN_MAX(unsigned T, T, unsigned T)           \
  EMU_MIN_MAX(unsigned T, unsigned T, T)           \
  inline T abs(T x) { return x < 0 ? -x : x; }
EMU_INTEGER(int)
EMU_INTEGER(long)
EMU_INTEGER(long long)
inline long long llabs(long long x) { return abs(x); }

// Floats. Of the functions that round, only those with one right answer are here: a kernel that
// calls log or exp would differ from the CPU on hardware, and so does not compile.

#define EMU_UNARY(name)                                             \
  inline double name(double x) { return __builtin_##name(x); }      \
  inline float name(float x) { return __builtin_##name##f(x); }     \
  inline float name##f(float x) { return __builtin_##name##f(x); }
#define EMU_BINARY(name, Double, Float)                                          \
  inline double name(double x, Double y) { return __builtin_##name(x, y); }      \
  inline float name(float x, Float y) { return __builtin_##name##f(x, y); }      \
  inline float name##f(float x, Float y) { return __builtin_##name##f(x, y); }
EMU_UNARY(fabs)
EMU_UNARY(floor)
EMU_UNARY(ceil)
EMU_UNARY(trunc)
EMU_UNARY(round)
EMU_UNARY(rint)
EMU_UNARY(nearbyint)
EMU_UNARY(sqrt)
EMU_BINARY(fmin, double, float)
EMU_BINARY(fmax, double, float)
EMU_BINARY(fmod, double, float)
EMU_BINARY(copysign, double, float)
EMU_BINARY(nextafter, double, float)
EMU_BINARY(ldexp, int, int)
EMU_BINARY(scalbn, int, int)
EMU_BINARY(frexp, int*, int*)

#define EMU_FLOAT(T, letter)                                       \
  inline T abs(T x) { return fabs(x); }                            \
  inline T min(T a, T b) { return fmin(a, b); }                    \
  inline T max(T a, T b) { return fmax(a, b); }                    \
  inline bool isnan(T x) { return __builtin_isnan(x); }            \
  inline bool isinf(T x) { return __builtin_isinf(x); }            \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }      \
  inline bool signbit(T x) { return __builtin_signbit(x); }        \
  inline T __##letter##add_rn(T a, T b) { return a + b; }          \
  inline T __##letter##sub_rn(T a, T b) { return a - b; }          \
  inline T __##letter##mul_rn(T a, T b) { return a * b; }          \
  inline T __##letter##div_rn(T a, T b) { return a / b; }          \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }               \
  inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
EMU_FLOAT(float, f)
EMU_FLOAT(double, d)
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }

// Conversions

#define EMU_BIT_CAST(name, To, From) \
  inline To name(From x) { return __builtin_bit_cast(To, x); }
EMU_BIT_CAST(__double_as_longlong, long long, double)
EMU_BIT_CAST(__longlong_as_double, double, long long)
EMU_BIT_CAST(__float_as_int, int, float)
EMU_BIT_CAST(__int_as_float, float, int)
EMU_BIT_CAST(__float_as_uint, unsigned, float)
EMU_BIT_CAST(__uint_as_float, float, unsigned)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

namespace emu {

// CUDA saturates. NaN gives 0 from float to 32 bits, and otherwise only the top bit.
template <class To, class From>
To saturate(From x) {
  constexpr To top_bit = To(1ull << (8 * sizeof(To) - 1));
  constexpr To least = top_bit < 0 ? top_bit : 0, most = ~least;
  if (isnan(x)) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : top_bit;
  return x <= From(least) ? least : x >= From(most) ? most : To(x);
}

template <class To, class From>
To round_down(From x) {
  To near = x;
  return (long double)near > x ? nextafter(near, To(-__builtin_inf())) : near;
}
template <class To, class From>
To round_up(From x) {
  To near = x;
  return (long double)near < x ? nextafter(near, To(__builtin_inf())) : near;
}

}  // namespace emu

#define EMU_TO_FLOAT(name, From, To)                                 \
  inline To name##_rn(From x) { return x; }                          \
  inline To name##_rd(From x) { return emu::round_down<To>(x); }     \
  inline To name##_ru(From x) { return emu::round_up<To>(x); }       \
  inline To name##_rz(From x) { return x < 0 ? name##_ru(x) : name##_rd(x); }
#define EMU_CONVERT(F, name, I)                                                \
  inline I __##F##2##name##_rn(F x) { return emu::saturate<I>(rint(x)); }      \
  inline I __##F##2##name##_rz(F x) { return emu::saturate<I>(trunc(x)); }     \
  inline I __##F##2##name##_rd(F x) { return emu::saturate<I>(floor(x)); }     \
  inline I __##F##2##name##_ru(F x) { return emu::saturate<I>(ceil(x)); }      \
  EMU_TO_FLOAT(__##name##2##F, I, F)
EMU_CONVERT(float, int, int)
EMU_CONVERT(float, uint, unsigned)
EMU_CONVERT(float, ll, long long)
EMU_CONVERT(float, ull, unsigned long long)
EMU_CONVERT(double, int, int)
EMU_CONVERT(double, uint, unsigned)
EMU_CONVERT(double, ll, long long)
EMU_CONVERT(double, ull, unsigned long long)
EMU_TO_FLOAT(__double2float, double, float)
inline long long llrint(double x) { return __double2ll_rn(x); }
