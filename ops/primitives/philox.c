#include "ops/primitives/philox.h"

#define ROUND_COUNT 10

static const uint64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
static const uint32_t key_increments[] = {0x9E3779B9, 0xBB67AE85};

static uint32_t low_half(uint64_t value)
{
    return (uint32_t)value;
}

static uint32_t high_half(uint64_t value)
{
    return (uint32_t)(value >> 32);
}

tw_philox_block tw_philox(uint64_t key, uint64_t position, uint64_t stream)
{
    tw_philox_block block = {
        {low_half(position), high_half(position), low_half(stream), high_half(stream)}};
    uint32_t round_key[] = {low_half(key), high_half(key)};

    for (int round = 0; round < ROUND_COUNT; round++) {
        uint64_t first = multipliers[0] * block.words[0];
        uint64_t second = multipliers[1] * block.words[2];
        block = (tw_philox_block){{
            high_half(second) ^ block.words[1] ^ round_key[0],
            low_half(second),
            high_half(first) ^ block.words[3] ^ round_key[1],
            low_half(first),
        }};
        round_key[0] += key_increments[0];
        round_key[1] += key_increments[1];
    }
    return block;
}
