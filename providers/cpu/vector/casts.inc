/* Conversions to and from f32. Narrowing rounds to the nearest, and halves to even. */

enum {
    F32_INFINITY = 0x7f800000,
    F32_QUIET = 0x400000,
    HALF_SIGN = 0x8000,
    F16_INFINITY = 0x7c00,
    F16_NAN = 0x7e00,
    F16_LEAST_NORMAL = 0x400,
    /* How many more fraction bits f32 has than each. */
    F16_SHIFT = 13,
    BF16_SHIFT = 16,
    /* The difference between the exponent biases, in f32's exponent field. */
    F16_REBIAS = (127 - 15) << 23,
};

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t shift_and_round(uint32_t bits, int shift)
{
    uint32_t just_under_half = (1U << (shift - 1)) - 1;
    return (bits + just_under_half + (bits >> shift & 1)) >> shift;
}

static inline float widen_f16(uint32_t half)
{
    uint32_t magnitude = half & (HALF_SIGN - 1);
    uint32_t bits = (magnitude << F16_SHIFT) + F16_REBIAS;
    if (magnitude >= F16_INFINITY)
        bits |= F32_INFINITY;
    if (magnitude < F16_LEAST_NORMAL)
        bits = bits_of((float)(int32_t)magnitude * 0x1p-24F);
    return float_of(bits | (half & HALF_SIGN) << 16);
}

static inline uint32_t narrow_to_f16(float value)
{
    float magnitude = fabsf(value);
    uint32_t half = shift_and_round(bits_of(magnitude) - F16_REBIAS, F16_SHIFT);
    /* Floats from 0.5 are spaced like f16's subnormals, so the addition does the rounding. */
    if (magnitude < 0x1p-14F)
        half = bits_of(magnitude + 0.5F) - bits_of(0.5F);
    if (magnitude >= 0x1p16F)
        half = F16_INFINITY;
    if (isnan(value))
        half = F16_NAN;
    return half | (bits_of(value) >> 16 & HALF_SIGN);
}

static inline uint32_t narrow_to_bf16(float value)
{
    uint32_t bits = bits_of(value);
    uint32_t rounded = bits + (1U << (BF16_SHIFT - 1)) - 1 + (bits >> BF16_SHIFT & 1);
    return (isnan(value) ? bits | F32_QUIET : rounded) >> BF16_SHIFT;
}

TW_CPU_UNARY(bool_to_f32, float, uint8_t, a)
TW_CPU_UNARY(f16_to_f32, float, uint16_t, widen_f16(a))
TW_CPU_UNARY(bf16_to_f32, float, uint16_t, float_of((uint32_t)a << BF16_SHIFT))
TW_CPU_UNARY(f64_to_f32, float, double, a)

TW_CPU_UNARY(f32_to_bool, uint8_t, float, a != 0)
TW_CPU_UNARY(f32_to_f16, uint16_t, float, narrow_to_f16(a))
TW_CPU_UNARY(f32_to_bf16, uint16_t, float, narrow_to_bf16(a))
TW_CPU_UNARY(f32_to_f64, double, float, a)
