/* The CPU provider under another name, and without the kernel for a convolution's weight gradient.
 */
#include <dlfcn.h>
#include <string.h>

#include <trainwright/provider.h>

enum {
    MOST_KERNELS = 128
};

const tw_provider *tw_provider_entry(uint32_t core_abi_major)
{
    static tw_provider provider;
    static const tw_kernel_def *kernels[MOST_KERNELS];

    void *library = dlopen(TW_CPU_PLUGIN, RTLD_NOW);
    void *symbol = library ? dlsym(library, "tw_provider_entry") : NULL;
    if (!symbol)
        return NULL;
    const tw_provider *(*cpu_entry)(uint32_t);
    memcpy(&cpu_entry, &symbol, sizeof cpu_entry);
    const tw_provider *cpu = cpu_entry(core_abi_major);
    if (cpu->kernel_count > MOST_KERNELS)
        return NULL;

    provider = *cpu;
    provider.name = "incomplete";
    provider.kernels = kernels;
    provider.kernel_count = 0;
    for (size_t i = 0; i < cpu->kernel_count; i++)
        if (strcmp(cpu->kernels[i]->op, TW_OP_CONV_WEIGHT_GRADIENT) != 0)
            kernels[provider.kernel_count++] = cpu->kernels[i];
    return &provider;
}
