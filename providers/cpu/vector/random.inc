/* Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Vectors run
 * across blocks. */

#define PHILOX_ROUNDS 10
#define PHILOX_MULTIPLIER_0 UINT64_C(0xD2511F53)
#define PHILOX_MULTIPLIER_1 UINT64_C(0xCD9E8D57)
#define PHILOX_KEY_STEP_0 UINT32_C(0x9E3779B9)
#define PHILOX_KEY_STEP_1 UINT32_C(0xBB67AE85)

static inline float unit_interval(uint32_t word)
{
    return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

static void uniform_blocks(float *y, uint64_t key, uint64_t stream, int64_t first, int64_t count)
{
    for (int64_t block = 0; block < count; block++) {
        uint64_t counter = (uint64_t)(first + block);
        uint32_t word0 = (uint32_t)counter, word1 = (uint32_t)(counter >> 32);
        uint32_t word2 = (uint32_t)stream, word3 = (uint32_t)(stream >> 32);
#pragma GCC unroll 10
        for (uint32_t pass = 0; pass < PHILOX_ROUNDS; pass++) {
            uint64_t product0 = word0 * PHILOX_MULTIPLIER_0;
            uint64_t product1 = word2 * PHILOX_MULTIPLIER_1;
            uint32_t key0 = (uint32_t)key + pass * PHILOX_KEY_STEP_0;
            uint32_t key1 = (uint32_t)(key >> 32) + pass * PHILOX_KEY_STEP_1;
            word0 = (uint32_t)(product1 >> 32) ^ word1 ^ key0;
            word1 = (uint32_t)product1;
            word2 = (uint32_t)(product0 >> 32) ^ word3 ^ key1;
            word3 = (uint32_t)product0;
        }
        y[block * TW_CPU_RANDOM_BLOCK] = unit_interval(word0);
        y[block * TW_CPU_RANDOM_BLOCK + 1] = unit_interval(word1);
        y[block * TW_CPU_RANDOM_BLOCK + 2] = unit_interval(word2);
        y[block * TW_CPU_RANDOM_BLOCK + 3] = unit_interval(word3);
    }
}

static void uniform(float *y, uint64_t key, uint64_t stream, int64_t position, int64_t count)
{
    int64_t first = position / TW_CPU_RANDOM_BLOCK;
    int64_t whole = count / TW_CPU_RANDOM_BLOCK;
    int64_t left = count % TW_CPU_RANDOM_BLOCK;
    uniform_blocks(y, key, stream, first, whole);
    if (left > 0) {
        float last[TW_CPU_RANDOM_BLOCK];
        uniform_blocks(last, key, stream, first + whole, 1);
        memcpy(y + count - left, last, left * sizeof(float));
    }
}

static void drop(float *y, const float *x, const float *draws, float ratio, float scale,
                 int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float kept = x[i] * scale;
        y[i] = draws[i] >= ratio ? kept : 0;
    }
}
