// Runs kernels on the host. A block's threads are coroutines, which yield where they must meet.
#include <math.h>
#include <string.h>
#include <ucontext.h>

typedef void Kernel(const unsigned long long* words);
enum Fault { NONE, MISSED_BARRIER, OUT_OF_BOUNDS, MISALIGNED };
struct Meeting { int arrived; unsigned round; };

extern "C" {
struct Dimension { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
char* memory;  // The card's. `shadow` has, for each 16 bytes of it, how many are allocated.
unsigned long memory_size;
unsigned char* shadow;
}
static Kernel* kernel;
static const unsigned long long* words;
static int fault, moves;
static void *scheduler[5], *places[1024][5];
static bool started[1024], finished[1024];
static Meeting block, warps[32];

__attribute__((noipa)) static void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noipa)) static void pause_thread() {
  if (!__builtin_setjmp(places[threadIdx.x])) jump(scheduler);
}
static void thread_main() {
  for (;;) { kernel(words); finished[threadIdx.x] = true; ++moves; pause_thread(); }
}
__attribute__((noipa)) static void resume(int thread) {
  static char stacks[1024][1 << 17];
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (started[thread]) jump(places[thread]);
  static ucontext_t context;
  started[thread] = true;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = sizeof stacks[thread];
  makecontext(&context, thread_main, 0);
  setcontext(&context);
}
static void meet(Meeting& meeting, int count) {
  unsigned round = meeting.round;
  ++moves;
  if (++meeting.arrived == count) meeting.arrived = 0, ++meeting.round;
  while (meeting.round == round) pause_thread();
}
// Every lane's values. Two sets take turns, since a quick lane may be at the next exchange.
static unsigned (*exchanged(const unsigned* values, int count))[6] {
  static unsigned sets[32][2][32][6];
  Meeting& warp = warps[threadIdx.x / 32];
  auto set = sets[threadIdx.x / 32][warp.round % 2];
  memcpy(set[threadIdx.x % 32], values, 4 * count);
  meet(warp, 32);
  return set;
}
static double tf32(unsigned bits) { float x; bits &= ~0x1FFFu; memcpy(&x, &bits, 4); return x; }

extern "C" {
int __syncthreads_or(int flag) {
  static int flags[3];
  unsigned round = block.round;
  flags[round % 3] |= flag != 0, flags[(round + 1) % 3] = 0;
  meet(block, blockDim.x);
  return flags[round % 3];
}
unsigned __shfl_xor_sync(unsigned, unsigned value, int distance) {
  return exchanged(&value, 1)[threadIdx.x % 32 ^ distance][0];
}
// mma.sync.aligned.m16n8k8 on TF32, by the PTX manual's layout. Sums are cut towards 0, as there.
void multiply_add(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  const unsigned own[] = {a[0], a[1], a[2], a[3], b[0], b[1]};
  auto lanes = exchanged(own, 6);
  for (int e = 0; e < 4; ++e) {
    const int group = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + e % 2;
    double sum = sums[e];
    for (int k = 0; k < 8; ++k)
      sum += tf32(lanes[4 * group + k % 4][e / 2 + k / 4 * 2]) * tf32(lanes[4 * column + k % 4][4 + k / 4]);
    sums[e] = sum;
    if (fabs(sums[e]) > fabs(sum) && isfinite(sums[e])) sums[e] = nextafterf(sums[e], 0);
  }
}
void* checked_place(const void* place, unsigned long size, unsigned long alignment) {
  alignas(64) static char harmless[64];
  const unsigned long first = (const char*)place - memory, last = first + size - 1;
  if (first % alignment) fault = MISALIGNED;
  else if (first >= memory_size - size || !shadow[first / 16] || shadow[last / 16] <= last % 16) fault = OUT_OF_BOUNDS;
  else return (void*)place;
  return harmless;
}
float from_float16(unsigned short bits) { _Float16 x; memcpy(&x, &bits, 2); return x; }
unsigned short to_float16(float x) { _Float16 y = x; unsigned short bits; memcpy(&bits, &y, 2); return bits; }
void cudaGraphSetConditional(unsigned long long condition, unsigned value) { *(unsigned*)condition = value; }

// Blocks and threads run backwards or forwards, so that code which relies on an order goes wrong.
int launch(Kernel* function, const unsigned long long* given, int blocks, int threads, int backwards) {
  kernel = function, words = given, gridDim.x = blocks, blockDim.x = threads, fault = NONE;
  for (int number = 0; number < blocks; ++number) {
    blockIdx.x = backwards ? blocks - 1 - number : number;
    memset(finished, 0, sizeof finished);
    for (int left = threads; left;) {
      moves = left = 0;
      for (int n = 0; n < threads; ++n) {
        const int thread = backwards ? threads - 1 - n : n;
        if (!finished[thread]) resume(thread), left += !finished[thread];
      }
      if (!moves) {
        memset(started, 0, sizeof started), memset(warps, 0, sizeof warps), block = {};
        return MISSED_BARRIER;
      }
    }
  }
  return fault;
}
}
