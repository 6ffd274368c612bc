/* The kernels of test_cuda_device_stand_in.c. Each takes words, and a number that picks a variant.
 * Most are wrong on purpose. */
#include "ptx.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffff;

/* ---- Blocks ---- */

extern "C" __global__ void count_visits(int *words, int)
{
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    atomicAdd(&words[block * blockDim.x * blockDim.y * blockDim.z + thread], 1);
}

extern "C" __global__ void __launch_bounds__(64) reverse(int *words, int has_barrier)
{
    __shared__ int staged[64];
    staged[threadIdx.x] = threadIdx.x;
    if (has_barrier)
        __syncthreads();
    words[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

/* The lanes of a warp do not run in step. */
extern "C" __global__ void swap_with(int *words, int distance)
{
    __shared__ int staged[64];
    staged[threadIdx.x] = threadIdx.x;
    __syncwarp();
    words[threadIdx.x] = staged[threadIdx.x ^ distance];
}

extern "C" __global__ void reuse_too_soon(int *words, int)
{
    __shared__ int total;
    for (int round = 0; round < 2; round++) {
        if (threadIdx.x == 0)
            total = round;
        __syncthreads();
        words[threadIdx.x] = total;
    }
}

extern "C" __global__ void vote(int *words, int)
{
    const int count = __syncthreads_count(threadIdx.x % 3 == 0);
    const int any = __syncthreads_or(threadIdx.x == 40);
    const int all = __syncthreads_and(threadIdx.x != 40);
    words[threadIdx.x] = 100 * count + 10 * any + all;
}

extern "C" __global__ void diverge(int *, int meets_another_barrier)
{
    if (threadIdx.x < 32)
        __syncthreads();
    else if (meets_another_barrier)
        __syncthreads();
}

extern "C" __global__ void store_in_one_word(int *words, int step)
{
    words[0] = 7 + step * blockIdx.x;
}

/* ---- Shared memory ---- */

extern "C" __global__ void read_before_writing(int *words, int is_dynamic)
{
    __shared__ int fixed;
    int *shared = is_dynamic ? static_cast<int *>(tw_device_dynamic_shared()) : &fixed;
    words[blockIdx.x] = *shared;
    *shared = 1;
}

extern "C" __global__ void write_shared_at(int *, int index)
{
    __shared__ int few[4];
    int *volatile first = few;
    first[index] = 1;
}

extern "C" __global__ void write_dynamic_at(int *, int index)
{
    static_cast<int *>(tw_device_dynamic_shared())[index] = 1;
}

/* ---- Warps ---- */

extern "C" __global__ void shuffle(int *words, int width)
{
    const int self = threadIdx.x;
    int *own = words + 5 * self;
    own[0] = __shfl_sync(WHOLE_WARP, self, 35, width);
    own[1] = __shfl_up_sync(WHOLE_WARP, self, 2, width);
    own[2] = __shfl_down_sync(WHOLE_WARP, self, 2, width);
    own[3] = __shfl_xor_sync(WHOLE_WARP, (long long)self << 32, 8, width) >> 32;
    own[4] = __ballot_sync(WHOLE_WARP, self % 32 < 3 + self / 32);
}

/* Only the lower half of the warp takes part. */
extern "C" __global__ void shuffle_half(int *words, int mask)
{
    if (threadIdx.x < 16)
        words[threadIdx.x] = __shfl_xor_sync(mask, threadIdx.x, 1);
}

extern "C" __global__ void shuffle_from_absent_lane(int *words, int)
{
    if (threadIdx.x < 16)
        words[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, 20);
}

/* ---- Global memory ---- */

extern "C" __global__ void read_at(int *words, int index)
{
    words[0] = words[index];
}

extern "C" __global__ void write_at(int *words, int index)
{
    words[index] = 1;
}

struct alignas(16) vector {
    int words[4];
};

extern "C" __global__ void read_vector_at(int *words, int index)
{
    const vector loaded = *reinterpret_cast<const vector *>(words + index);
    words[0] = loaded.words[0];
}

extern "C" __global__ void copy_word_from(int *words, int index)
{
    float copied;
    memcpy(&copied, words + index, sizeof copied);
    words[0] = copied != 0;
}

extern "C" __global__ void copy_bytes(int *words, int count)
{
    memcpy(words, words + 4, count);
}

extern "C" __global__ void read_local_at(int *words, int index)
{
    const int local[2] = {words[0], words[1]};
    words[0] = local[index];
}

/* ---- Arithmetic ---- */

extern "C" __global__ void square_less_one(int *words, int bits)
{
    const float x = __int_as_float(bits);
    words[0] = __float_as_int(x * x - 1);
}

extern "C" __global__ void shift_by(int *words, int count)
{
    words[0] = 1 << count;
}

extern "C" __global__ void divide_by(int *words, int divisor)
{
    words[0] = 1 / divisor;
}

extern "C" __global__ void truncate(int *words, int bits)
{
    words[0] = (int)__int_as_float(bits);
}

extern "C" __global__ void round_to_halves(int *words, int bits)
{
    words[0] = float_to_f16_bits(__int_as_float(bits));
    words[1] = float_to_bf16_bits(__int_as_float(bits));
    words[2] = __float_as_int(f16_bits_to_float(words[0]));
}
