// What CUDA C needs to compile for the host. System headers would triple the time that takes.
#define __global__
#define __device__
#define __forceinline__ inline
#define __cudart_builtin__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define memcpy __builtin_memcpy
struct Dimension { unsigned x; };
extern "C" {
extern Dimension threadIdx, blockIdx, blockDim, gridDim;
int __syncthreads_or(int flag);
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance);
void multiply_add(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void* checked_place(const void* place, unsigned long size, unsigned long alignment);
float from_float16(unsigned short bits);
unsigned short to_float16(float x);
#define ONE(name) double name(double); float name##f(float);
#define TWO(name) double name(double, double); float name##f(float, float);
ONE(fabs) ONE(sqrt) ONE(cbrt) ONE(floor) ONE(ceil) ONE(trunc) ONE(rint) ONE(exp) ONE(exp2) ONE(expm1)
ONE(log) ONE(log2) ONE(log10) ONE(log1p) ONE(erf) ONE(erfc) ONE(lgamma) ONE(sin) ONE(cos) ONE(tan)
ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh) ONE(acosh) ONE(atanh)
TWO(pow) TWO(atan2) TWO(fmod) TWO(copysign) TWO(nextafter) TWO(hypot)
double fma(double, double, double); float fmaf(float, float, float);
}
inline void __syncthreads() { __syncthreads_or(0); }
inline void __syncwarp() { __shfl_xor_sync(~0u, 0, 0); }
inline void __threadfence_system() {}
template <class T> T* SEEN(T* place) { return (T*)checked_place(place, sizeof(T), alignof(T)); }
template <class T, class U> T atomicCAS(T* place, U old, U value) {
  T found = *place;
  if (found == old) *place = value;
  return found;
}
template <class T> void atomicAdd(T* place, T value) { *place += value; }
struct Word { unsigned long long bits; template <class T> operator T() const { return (T)bits; } };
