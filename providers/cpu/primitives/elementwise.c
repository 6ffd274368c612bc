/* Runs an elementwise program over tiles, so that only its operands travel to and from memory. */
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "primitives/program.h"

/* A slot holds a tile of the widest type. The extra cache line keeps slots from starting at equal
 * offsets in a page, where the processor would take their loads and stores for conflicts. */
#define SLOT_BYTES (TW_CPU_TILE * sizeof(int64_t) + 64)

typedef struct elementwise_plan {
    tw_cpu_schedule schedule;
    int64_t count;
    tw_cpu_program program;
    max_align_t storage[]; /* the program's */
} elementwise_plan;

/* One thread's state. */
typedef struct machine {
    const elementwise_plan *plan;
    void *const *operands;
    char *slots;
    int64_t position, count;             /* of the current tile */
    const void *tiles[TW_CPU_MAX_STEPS]; /* what each step gave */
    /* For each step, the output that it fills itself in place of its slot, or NULL. */
    const tw_cpu_access *direct[TW_CPU_MAX_STEPS];
} machine;

static const void *read_input(const machine *self, const tw_cpu_program_step *step, void *out)
{
    const tw_cpu_access *input = &self->plan->program.reads[step->access];
    const void *elements = tw_cpu_walk_read(&input->walk, self->operands[input->operand],
                                            self->position, self->count, out);
    if (!step->must_copy || elements == out)
        return elements;
    return memcpy(out, elements, self->count * tw_dtype_size(input->walk.dtype));
}

static const void *run_step(const machine *self, const tw_cpu_program_step *step, void *out)
{
    if (step->action == TW_CPU_READ)
        return read_input(self, step, out);

    if (step->action == TW_CPU_FILL) {
        tw_cpu_move(step->constant_size, out, &step->constant, TW_CPU_ONE_ROW,
                    (tw_cpu_run){self->count, 1, 0});
    } else {
        const void *args[3] = {NULL};
        for (int i = 0; i < step->arg_count; i++)
            args[i] = self->tiles[step->args[i]];
        step->span(out, args, self->count);
    }
    return out;
}

static void *destination(const machine *self, int step)
{
    const tw_cpu_access *direct = self->direct[step];
    if (!direct)
        return self->slots + self->plan->program.steps[step].slot * SLOT_BYTES;
    return (char *)self->operands[direct->operand] +
           self->position * tw_dtype_size(direct->walk.dtype);
}

static void run_tile(machine *self, bool is_first)
{
    const tw_cpu_program *program = &self->plan->program;
    for (int i = 0; i < program->step_count; i++) {
        if (is_first || !program->steps[i].is_invariant)
            self->tiles[i] = run_step(self, &program->steps[i], destination(self, i));
    }
    for (int i = 0; i < program->write_count; i++) {
        const tw_cpu_access *output = &program->writes[i];
        if (output != self->direct[output->step])
            tw_cpu_walk_write(&output->walk, self->operands[output->operand], self->position,
                              self->count, self->tiles[output->step]);
    }
}

/* Whether the output has replaced an input whose elements are needed after the output's step. */
static bool would_destroy_input(const machine *self, const tw_cpu_access *output)
{
    const tw_cpu_program *program = &self->plan->program;
    for (int i = 0; i < program->read_count; i++) {
        const tw_cpu_access *input = &program->reads[i];
        if (self->operands[input->operand] == self->operands[output->operand] &&
            program->steps[input->step].last_use > output->step)
            return true;
    }
    return false;
}

static void find_direct_writes(machine *self)
{
    const tw_cpu_program *program = &self->plan->program;
    memset(self->direct, 0, program->step_count * sizeof self->direct[0]);
    for (int i = 0; i < program->write_count; i++) {
        const tw_cpu_access *output = &program->writes[i];
        const tw_cpu_program_step *step = &program->steps[output->step];
        if (step->action == TW_CPU_APPLY && !step->is_invariant &&
            tw_cpu_walk_is_contiguous(&output->walk) && !would_destroy_input(self, output))
            self->direct[output->step] = output;
    }
}

static void run_tiles(const tw_cpu_share *share)
{
    const elementwise_plan *plan = share->plan;
    tw_cpu_range range = tw_cpu_share_range(share, TW_CPU_TILE, plan->count);

    /* An initializer would clear all of tiles, which takes as long as a small program. */
    machine self;
    self.plan = plan;
    self.operands = share->operands;
    self.slots = (char *)share->scratch + SLOT_BYTES * plan->program.slot_count * share->worker;
    find_direct_writes(&self);

    for (self.position = range.begin; self.position < range.end; self.position += TW_CPU_TILE) {
        self.count = tw_cpu_min(range.end - self.position, TW_CPU_TILE);
        run_tile(&self, self.position == range.begin);
    }
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return tw_cpu_supports_any(device, node, out_reason) &&
           tw_cpu_program_is_known(tw_cpu_vectors_of(device), node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    elementwise_plan *plan = calloc(1, sizeof *plan + tw_cpu_program_bytes(node));
    if (!plan)
        return tw_cpu_out_of_memory(out_error);
    plan->program = tw_cpu_program_translate(tw_cpu_vectors_of(device), node, plan->storage);
    plan->count = tw_cpu_count(&node->outputs[0]);

    tw_cpu_work work = tw_cpu_work_plan(device->threads, tw_cpu_pieces(plan->count, TW_CPU_TILE),
                                        TW_CPU_TILE * plan->program.step_count);
    plan->schedule.passes[0] = (tw_cpu_pass){run_tiles, work};
    *out_scratch_bytes = SLOT_BYTES * plan->program.slot_count * work.workers;
    *out_kernel = (tw_kernel *)plan;
    return TW_OK;
}

const tw_kernel_def tw_cpu_elementwise = TW_CPU_KERNEL(TW_OP_ELEMENTWISE, supports, prepare);
