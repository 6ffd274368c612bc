/* For functions that the linker's --wrap option replaces. */
#ifndef TW_TESTS_ENDURANCE_WRAPPING_H
#define TW_TESTS_ENDURANCE_WRAPPING_H

/* Declares the replacement, __wrap_NAME, and the original, __real_NAME. */
#define TW_WRAPS(name) __typeof__(name) __wrap_##name, __real_##name

#endif
