// Runs CUDA C on the host. The threads of a block are coroutines that yield at each barrier.
#include <math.h>
#include <string.h>
#include <ucontext.h>
#define __global__
#define __device__
#define __shared__ static
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static inline void atomicCAS(int* p, int old, int value) { if (*p == old) *p = value; }
template <class T> static inline void atomicAdd(T* p, T value) { *p += value; }
static inline float from_float16(unsigned short h) { _Float16 x; memcpy(&x, &h, 2); return x; }
static inline unsigned short to_float16(float x) {
  _Float16 y = x; unsigned short h; memcpy(&h, &y, 2); return h;
}

typedef unsigned long long Word;
#define WORDS8(n) a[n], a[n + 1], a[n + 2], a[n + 3], a[n + 4], a[n + 5], a[n + 6], a[n + 7]
#define WORDS32(n) WORDS8(n), WORDS8(n + 8), WORDS8(n + 16), WORDS8(n + 24)
static ucontext_t scheduler, contexts[1024];
static char stacks[1024][32768], finished[1024];
static void (*kernel)(...);
static Word* a;
static void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }
static void run_thread() {
  kernel(WORDS32(0), WORDS32(32), WORDS32(64), WORDS32(96));
  finished[threadIdx.x] = 1;
}

// Gives 1 if some threads of a block ended while others waited at a barrier.
extern "C" int launch(void (*function)(...), Word* words, int blocks, int threads, int barriers) {
  kernel = function, a = words, gridDim.x = blocks, blockDim.x = threads;
  // Backwards, so that code which relies on the order of threads or blocks goes wrong.
  for (int block = blocks - 1; block >= 0; block--) {
    blockIdx.x = block;
    for (int t = threads - 1; t >= 0; t--) {
      threadIdx.x = t, finished[t] = 0;
      if (!barriers) { run_thread(); continue; }
      getcontext(&contexts[t]);
      contexts[t].uc_stack.ss_sp = stacks[t], contexts[t].uc_stack.ss_size = sizeof stacks[t];
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], run_thread, 0);
    }
    while (!finished[0]) {
      for (int t = threads - 1; t >= 0; t--) threadIdx.x = t, swapcontext(&scheduler, &contexts[t]);
      for (int t = 0; t < threads; t++) if (finished[t] != finished[0]) return 1;
    }
  }
  return 0;
}
