/* Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Vectors run
 * across blocks. */

#define PHILOX_ROUNDS 10
#define PHILOX_MULTIPLIER_0 UINT64_C(0xD2511F53)
#define PHILOX_MULTIPLIER_1 UINT64_C(0xCD9E8D57)
#define PHILOX_KEY_STEP_0 UINT32_C(0x9E3779B9)
#define PHILOX_KEY_STEP_1 UINT32_C(0xBB67AE85)

/* One word of each of several blocks. A word lies in the low half of 64 bits, where a
 * multiplication takes it from and leaves the low word of its product. The high half is ignored. */
#define WORDS (LANES / 2)
typedef uint64_t words __attribute__((vector_size(sizeof(lanes))));

/* Each round waits for the last, so this many vectors of blocks go through them side by side. */
#define BUNDLES 2
#define DRAWS_AT_ONCE (BUNDLES * WORDS * TW_CPU_RANDOM_BLOCK)

typedef struct bundle {
    words word[TW_CPU_RANDOM_BLOCK];
} bundle;

static inline words multiply_words(words x, uint64_t multiplier)
{
#ifdef X86
    return (words)X86(mul_epu32)((x86_integers)x, (x86_integers)((words){0} + multiplier));
#else
    return (x & UINT32_MAX) * multiplier;
#endif
}

static inline words high_words(words products)
{
#ifdef X86
    /* More execution units shuffle than shift. */
    return (words)X86(shuffle_epi32)((x86_integers)products, _MM_SHUFFLE(3, 3, 1, 1));
#else
    return products >> 32;
#endif
}

static inline bundle philox_round(bundle x, const words keys[2])
{
    words product0 = multiply_words(x.word[0], PHILOX_MULTIPLIER_0);
    words product1 = multiply_words(x.word[2], PHILOX_MULTIPLIER_1);
    return (bundle){{high_words(product1) ^ (x.word[1] ^ keys[0]), product1,
                     high_words(product0) ^ (x.word[3] ^ keys[1]), product0}};
}

/* Even words take the first half of the blocks and odd words the second, so that store_bundle moves
 * nothing further than 128 bits. */
static inline bundle start_bundle(uint64_t first_block, uint64_t stream)
{
    words counters = {0}, zeros = {0};
    for (int i = 0; i < WORDS; i++)
        counters[i] = i / 2 + i % 2 * (WORDS / 2);
    counters += first_block;
    return (bundle){{counters, counters >> 32, zeros + stream, zeros + (stream >> 32)}};
}

static inline lanes unit_interval(words pairs)
{
    return __builtin_convertvector((lane_mask)((lane_bits)pairs >> 8), lanes) * 0x1p-24F;
}

static inline void store_bundle(float *y, bundle x)
{
    words fronts = (x.word[0] & UINT32_MAX) | x.word[1] << 32;
    words backs = (x.word[2] & UINT32_MAX) | x.word[3] << 32;
#ifdef X86
    words even = (words)X86(unpacklo_epi64)((x86_integers)fronts, (x86_integers)backs);
    words odd = (words)X86(unpackhi_epi64)((x86_integers)fronts, (x86_integers)backs);
#else
    words even = {fronts[0], backs[0]}, odd = {fronts[1], backs[1]};
#endif
    store_lanes(y, LANES, unit_interval(even));
    store_lanes(y + LANES, LANES, unit_interval(odd));
}

typedef struct philox {
    words keys[PHILOX_ROUNDS][2];
    uint64_t stream;
} philox;

static inline void start_philox(philox *generator, uint64_t key, uint64_t stream)
{
    generator->stream = stream;
    words key0 = (words){0} + key, key1 = key0 >> 32;
    for (uint32_t pass = 0; pass < PHILOX_ROUNDS; pass++) {
        generator->keys[pass][0] = key0 + pass * PHILOX_KEY_STEP_0;
        generator->keys[pass][1] = key1 + pass * PHILOX_KEY_STEP_1;
    }
}

SPECIALIZED void draw_bundles(float *y, const philox *generator, int64_t position)
{
    bundle bundles[BUNDLES];
#pragma GCC unroll 4
    for (int i = 0; i < BUNDLES; i++)
        bundles[i] = start_bundle(position / TW_CPU_RANDOM_BLOCK + i * WORDS, generator->stream);
#pragma GCC unroll 10
    for (int pass = 0; pass < PHILOX_ROUNDS; pass++) {
#pragma GCC unroll 4
        for (int i = 0; i < BUNDLES; i++)
            bundles[i] = philox_round(bundles[i], generator->keys[pass]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < BUNDLES; i++)
        store_bundle(y + i * WORDS * TW_CPU_RANDOM_BLOCK, bundles[i]);
}

static void uniform(float *y, uint64_t key, uint64_t stream, int64_t position, int64_t count)
{
    philox generator;
    start_philox(&generator, key, stream);
    for (int64_t done = 0; done < count; done += DRAWS_AT_ONCE) {
        float last[DRAWS_AT_ONCE];
        bool is_short = count - done < DRAWS_AT_ONCE;
        draw_bundles(is_short ? last : y + done, &generator, position + done);
        if (is_short)
            memcpy(y + done, last, (count - done) * sizeof(float));
    }
}

/* Drawing a little at a time keeps x and y streaming behind the arithmetic. */
static void drop(const tw_cpu_dropping *dropping, float *y, const float *x, int64_t position,
                 int64_t count)
{
    philox generator;
    start_philox(&generator, dropping->key, dropping->stream);
    lanes ratio = all_lanes(dropping->ratio), scale = all_lanes(dropping->scale);
    for (int64_t done = 0; done < count; done += DRAWS_AT_ONCE) {
        float draws[DRAWS_AT_ONCE];
        draw_bundles(draws, &generator, position + done);
#pragma GCC unroll 4
        for (int64_t i = 0; i < DRAWS_AT_ONCE; i += LANES) {
            int64_t left = count - done - i;
            if (left <= 0)
                break;
            lanes kept = load_lanes(x + done + i, left) * scale;
            lane_mask is_kept = load_lanes(draws + i, LANES) >= ratio;
            store_lanes(y + done + i, left, select_lanes(is_kept, kept, all_lanes(0)));
        }
    }
}
