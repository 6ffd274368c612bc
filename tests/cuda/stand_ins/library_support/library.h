/* What the stand-ins for cuBLASLt and cuDNN do alike. */
#ifndef TW_STAND_IN_LIBRARY_H
#define TW_STAND_IN_LIBRARY_H

#include "services.h"

/* Leaves the function with the status, and says which rule was broken, unless condition holds. */
#define TW_REQUIRE(condition, status, ...)     \
    do {                                       \
        if (!(condition)) {                    \
            tw_stand_in_complain(__VA_ARGS__); \
            return status;                     \
        }                                      \
    } while (0)

/* Passes a failure on. Success is 0 in both libraries. */
#define TW_PASS_ON(call)                      \
    do {                                      \
        __typeof__(call) tw_status_ = (call); \
        if (tw_status_ != 0)                  \
            return tw_status_;                \
    } while (0)

/* The real library's function of this name. */
#define TW_REAL(name) ((__typeof__(name) *)tw_real_function(#name))

/* Defines a function that leaves everything to the real library. */
#define TW_FORWARD(result, name, parameters, ...) \
    TW_STAND_IN_EXPORT result name parameters     \
    {                                             \
        return TW_REAL(name)(__VA_ARGS__);        \
    }

/* The same, except that a test can make it return the failure instead. */
#define TW_FORWARD_OR_FAIL(result, failure, name, parameters, ...)                     \
    TW_STAND_IN_EXPORT result name parameters                                          \
    {                                                                                  \
        return tw_stand_in_call_fails(#name) ? (failure) : TW_REAL(name)(__VA_ARGS__); \
    }

/* The paths to load in turn, of which the real library's is the last before NULL. Each stand-in
 * defines it. */
extern const char *const tw_real_library_files[];

/* Loads the library on first use, since that is slow. Aborts if it or the function is missing. */
void *tw_real_function(const char *name);

/* What a library's handle points to. */
typedef struct tw_library_handle {
    CUcontext context; /* the one that was current when it was made */
    CUstream stream;   /* cuDNN's alone */
} tw_library_handle;

/* These complain in the name of the calling function. */
tw_library_handle *tw_library_handle_create(const char *function);
bool tw_library_handle_destroy(const char *function, tw_library_handle *handle);
/* Whether the handle is live, its context is current, and no test has made this call fail. */
bool tw_library_handle_is_usable(const char *function, const tw_library_handle *handle);

/* Enqueues run with a copy of the state. */
bool tw_enqueue_copy(CUstream stream, const char *name, void (*run)(void *state), const void *state,
                     size_t size);

/* For run. Checks that all of a workspace exists, and fills the part in use with NaNs. */
bool tw_scribble(void *workspace, size_t size, size_t used, const char *role);

bool tw_is_aligned(const void *address, size_t alignment);

#endif
