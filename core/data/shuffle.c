#include "core/data/shuffle.h"

#include "core/base/map.h"

typedef struct random_stream {
    uint64_t key, counter;
} random_stream;

/* From 0 to bound - 1, each equally likely. */
static uint64_t draw_below(random_stream *stream, uint64_t bound)
{
    /* Leaving out the lowest 2^64 mod bound numbers leaves a whole multiple of bound. */
    uint64_t lowest_accepted = -bound % bound;
    uint64_t bits;
    do {
        bits = tw_hash_combine(stream->key, stream->counter++);
    } while (bits < lowest_accepted);
    return bits % bound;
}

/* Fisher and Yates's shuffle, in the form that fills the array as it goes. */
void tw_shuffle(int64_t *order, int64_t count, uint64_t seed, int64_t epoch)
{
    random_stream stream = {.key = tw_hash_combine(seed, (uint64_t)epoch)};
    for (int64_t next = 0; next < count; next++) {
        int64_t place = (int64_t)draw_below(&stream, (uint64_t)next + 1);
        if (place < next)
            order[next] = order[place];
        order[place] = next;
    }
}
