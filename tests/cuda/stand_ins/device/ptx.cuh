/* Takes the place of the provider's ptx.cuh. */
#pragma once

#define f16_bits_to_float tw_device_from_f16
#define float_to_f16_bits tw_device_to_f16
#define float_to_bf16_bits tw_device_to_bf16

inline void store_16_bytes(void *address, const unsigned (&words)[4])
{
    struct alignas(16) vector {
        unsigned x, y, z, w;
    };
    *static_cast<vector *>(address) = vector{words[0], words[1], words[2], words[3]};
}
