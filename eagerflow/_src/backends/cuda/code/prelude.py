"""The CUDA C that every module starts with. No header is included, since NVRTC has none."""

# What only a card can do is under `__CUDA_ARCH__`, so that tests can run the rest on the host.
PRELUDE = r"""
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
#define INLINE __device__ __forceinline__
template <class To, class From> INLINE To bits_as(From x) {
  To y; memcpy(&y, &x, sizeof y); return y;
}
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

#ifdef __CUDA_ARCH__
#define SEEN(pointer) (pointer)
INLINE float from_float16(u16 h) {
  float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x;
}
INLINE u16 to_float16(float x) {
  u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
}
INLINE void multiply_add(float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}
#endif

INLINE float from_bfloat16(u16 h) { return bits_as<float>((u32)h << 16); }
INLINE u16 to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
  u16 h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
#else
  u32 b = bits_as<u32>(x);
  return (x != x ? b | 0x400000 : b + 0x7FFF + (b >> 16 & 1)) >> 16;
#endif
}
// The nearest TF32. What is left of `x` after it is exact in a float.
INLINE u32 high_part(float x) { return (bits_as<u32>(x) + 0x1000) & ~0x1FFFu; }

// Kahan's sum. Once it is infinite, nothing more is carried.
template <class T> INLINE void add_carefully(T& total, T& lost, T term) {
  const T wanted = term + lost, sum = total + wanted;
  lost = sum - sum == 0 ? wanted - (sum - total) : 0;
  total = sum;
}

#define AT(T, buffer, index) (*SEEN((T*)(buffer) + (index)))
#define PACK(T, N, buffer, index) (*SEEN((Pack<T, N>*)((T*)(buffer) + (index))))

template <class T> INLINE T from_other_lane(T x, int distance) {
  u32 words[2] = {};
  memcpy(words, &x, sizeof x);
  for (int n = 0; n < (sizeof x + 3) / 4; ++n) words[n] = __shfl_xor_sync(~0u, words[n], distance);
  memcpy(&x, words, sizeof x);
  return x;
}

// Each thread gets the totals of those in its team of TEAM that are a multiple of LANES away.
template <int THREADS, int TEAM, int LANES, class T, int N, class Combine>
INLINE void share(T (&totals)[N], u8* room, Combine combine) {
  for (int gap = LANES; gap < TEAM && gap < 32; gap *= 2)
    for (int j = 0; j < N; ++j) totals[j] = combine(totals[j], from_other_lane(totals[j], gap));
  if (TEAM > 32) {
    T* parts = (T*)room;
    __syncthreads();
    for (int j = 0; j < N; ++j) parts[j * THREADS + threadIdx.x] = totals[j];
    __syncthreads();
    parts += threadIdx.x / TEAM * TEAM + threadIdx.x % 32;
    for (int j = 0; j < N; ++j) {
      totals[j] = parts[j * THREADS];
      for (int n = 32; n < TEAM; n += 32) totals[j] = combine(totals[j], parts[j * THREADS + n]);
    }
  }
}

// Replaces an element by `change` of it, through the aligned word that holds it.
template <class Word, class T, class Change>
INLINE void change_atomically(T* element, Change change) {
  const int offset = (u64)element % sizeof(Word);
  Word* word = (Word*)((u8*)element - offset);
  const Word mask = ~(Word)0 >> 8 * (sizeof(Word) - sizeof(T)) << 8 * offset;
  for (Word seen = *word;;) {
    const Word old = seen >> 8 * offset;
    T value; Word bits = 0;
    memcpy(&value, &old, sizeof value);
    value = change(value);
    memcpy(&bits, &value, sizeof value);
    const Word found = atomicCAS(word, seen, (seen & ~mask) | bits << 8 * offset);
    if (found == seen) return;
    seen = found;
  }
}
"""

# Copies the ranges in a table: a source, a target, the place among `addresses` of what to
# add to each (0 for nothing), and the bytes. With a `signal`, one block then reports to the host.
MOVE = r"""
extern "C" __global__ void KERNEL(
    const u64* table, u64 count, const u64* addresses, int* status, int* signal) {
  for (u64 row = blockIdx.x; row < count; row += gridDim.x) {
    const u64* range = SEEN(table + 5 * row);
    const u8* source = (const u8*)(range[0] + (range[2] ? *SEEN(addresses + range[2]) : 0));
    u8* target = (u8*)(range[1] + (range[3] ? *SEEN(addresses + range[3]) : 0));
    const u32 size = range[4], tail = size / 16 * 16 + threadIdx.x;
    for (u32 n = threadIdx.x; n < size / 16; n += blockDim.x)
      PACK(u32, 4, target, 4 * n) = PACK(u32, 4, source, 4 * n);
    if (tail < size) AT(u8, target, tail) = AT(u8, source, tail);
  }
  if (signal) {
    __threadfence_system();
    __syncthreads();
    if (!threadIdx.x) *(volatile int*)SEEN(signal) = 1 + *status;
  }
}
"""

# Sets the condition of a graph's loop or branch. After a failed check, loops end.
DECIDE = r"""
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64, u32);
extern "C" __global__ void KERNEL(u64 condition, const u32* value, u64 most, const int* status) {
  cudaGraphSetConditional(condition, *status ? 0 : *SEEN(value) < most ? *value : most);
}
"""
