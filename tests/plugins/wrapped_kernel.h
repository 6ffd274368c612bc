/* A kernel that wraps one of the CPU's, to add a fault for the kernel cases to find. */
#ifndef TW_TESTS_PLUGINS_WRAPPED_KERNEL_H
#define TW_TESTS_PLUGINS_WRAPPED_KERNEL_H

#include "ops/descriptors.h"
#include "plugins/conformance/kernels/trial.h"
#include "plugins/conformance/suite.h"
#include "tests/support/suite.h"

typedef struct call {
    tw_kernel *inner;
    const tw_layout *layouts; /* of the inputs, then of the outputs */
    size_t input_count, output_count;
    char *const *operands;
    uint8_t *scratch; /* EXTRA_SCRATCH bytes that the inner kernel does not use */
    size_t earlier_launches;
} call;

typedef struct fault {
    const tw_op *op;
    const char *message; /* part of what the case must say */
    void (*launch)(const call *c);
    bool (*supports)(tw_device *device, const tw_node_view *node, tw_message *out_reason);
    /* Changes the layouts that the inner kernel is prepared with. */
    void (*misread)(tw_layout *layouts, size_t count);
} fault;

enum {
    EXTRA_SCRATCH = 16
};

/* Its subject is the CPU once open_cpu has been called. The test releases it. */
extern tw_suite suite;

void launch_rightly(const call *c);
tw_target *target(void);
/* The device then has only the faulty kernel, after the sound one if that is kept. */
void install(fault chosen, bool keeps_sound_kernel);
void open_cpu(void);
tw_recipes recipes_of(const tw_op *op);
bool is_quick(const tw_recipe *recipe);
bool is_kernel(const tw_op *op);

#endif
