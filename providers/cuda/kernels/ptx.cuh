/* The instructions that CUDA C++ reaches only through the toolkit's headers, which a user's machine
 * need not have. No other file holds assembly. */
#pragma once

__device__ inline float f16_bits_to_float(unsigned short bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

/* These two round to the nearest, and halves to even. */
__device__ inline unsigned short float_to_f16_bits(float value)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

__device__ inline unsigned short float_to_bf16_bits(float value)
{
#if __CUDA_ARCH__ >= 800
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

/* One access to global memory that is aligned to 16. The compiler may split an assignment of a
 * struct or a vector type into its members, depending on how the address came about. */
__device__ inline void store_16_bytes(void *address, const unsigned (&words)[4])
{
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}
