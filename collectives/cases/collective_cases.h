/* What any collectives plugin must do, checked through its table. Every rank calls these functions,
 * as a thread or as a process. They return false, and say why, on a rank that finds a fault. */
#ifndef TW_COLLECTIVES_CASES_COLLECTIVE_CASES_H
#define TW_COLLECTIVES_CASES_COLLECTIVE_CASES_H

#include <trainwright/collectives.h>

/* The memory of the plugin's provider. */
typedef struct tw_test_device_memory {
    void *data;
    tw_stream *stream;
    void *(*allocate)(void *data, size_t bytes);
    void (*release)(void *data, void *memory);
    /* Enqueues a copy on the stream. source lasts until the next download. */
    void (*upload)(void *data, void *target, const void *source, size_t bytes);
    /* Enqueues a copy on the stream, and waits for it. */
    void (*download)(void *data, void *target, const void *source, size_t bytes);
} tw_test_device_memory;

typedef struct tw_test_subject {
    const tw_collectives *plugin;
    tw_communicator *communicator; /* of at most 16 ranks */
    int32_t rank, size;
    const tw_test_device_memory *device; /* NULL for host memory */
} tw_test_subject;

/* Every kind and type, in place, rounding, groups, and operations that finish out of order. After
 * a fault, the communicator can only be aborted. */
bool tw_test_check_collectives(const tw_test_subject *subject, tw_message *out_fault);

/* Returns once all ranks have called it. */
bool tw_test_meet(const tw_test_subject *subject, tw_message *out_fault);

typedef enum tw_test_stall {
    TW_TEST_STALL_SUM,
    TW_TEST_STALL_PARCEL,
    TW_TEST_STALL_SUBGROUP, /* of all ranks but the second; with two ranks, of both */
    TW_TEST_STALL_WHOLE_GROUP,
    TW_TEST_STALL_COUNT,
} tw_test_stall;

/* hasty is a second communicator of the subject's two or more ranks, with a short timeout. The last
 * rank leaves a call on it out, and the others must fail in time. All then abort hasty. */
bool tw_test_check_deadline(const tw_test_subject *subject, tw_communicator *hasty,
                            double timeout_seconds, tw_test_stall stall, tw_message *out_fault);

#endif
