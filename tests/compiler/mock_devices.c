#include "tests/compiler/mock_devices.h"

#include <stdio.h>
#include <string.h>

#include "core/base/map.h"
#include "core/device/reference.h"
#include "tests/support/graphs.h"

tw_device tw_mocks[TW_MOCK_COUNT];
static size_t opened_count;

static bool mock_takes(const tw_device *mock, const tw_node_view *node)
{
    if (strcmp(node->op, TW_OP_COPY) == 0)
        return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (!tw_layout_is_dense(&node->inputs[i]))
            return false;
    uint64_t kind = tw_hash_combine(tw_hash(node->op, strlen(node->op)),
                                    tw_hash(node->attributes, node->attributes_size));
    return !strstr(mock->missing, node->op) &&
           (mock->seed == 0 || tw_hash_combine(mock->seed, kind) % 3 != 0);
}

static bool mock_supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (device->claims && strcmp(node->op, device->claims) == 0)
        return true;
    if (mock_takes(device, node))
        return tw_reference_provider.kernels[0]->supports(device, node, out_reason);
    snprintf(out_reason->text, sizeof out_reason->text, "not built yet");
    return false;
}

static tw_code open_mock(size_t index, const tw_device_config *config, tw_device **out_device,
                         tw_message *out_error)
{
    (void)index;
    (void)config;
    (void)out_error;
    *out_device = &tw_mocks[opened_count++];
    return TW_OK;
}

void tw_open_mocks(tw_devices *devices, const char *const *missing, size_t count)
{
    static tw_kernel_def kernel;
    static const tw_kernel_def *const kernels[] = {&kernel};
    kernel = *tw_reference_provider.kernels[0];
    kernel.supports = mock_supports;
    static tw_provider providers[2];

    *devices = (tw_devices){.arena.context = tw_test_context(), .named_count = count};
    opened_count = 0;
    for (size_t i = 0; i < count; i++) {
        tw_provider *provider = &providers[i > 0];
        *provider = tw_reference_provider;
        provider->name = i == 0 ? "first" : "later";
        provider->kernels = kernels;
        provider->open_device = open_mock;
        provider->traits = 0;
        tw_mocks[i] = (tw_device){.missing = missing[i]};
        tw_test_add_device(devices, provider);
    }
}

void tw_open_with_fallback(tw_devices *devices, const char *missing)
{
    tw_open_mocks(devices, &missing, 1);
    tw_test_add_device(devices, &tw_reference_provider);
}
