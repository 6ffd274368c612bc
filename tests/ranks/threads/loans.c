/* The memory that an operation borrows from its caller. */
#include <string.h>

#include "world.h"

enum {
    POISON = 0xff /* NaN in every float type */
};

static bool conflict(const loan *a, const loan *b)
{
    uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
    return (a->is_written || b->is_written) && a_start < b_start + b->bytes &&
           b_start < a_start + a->bytes;
}

bool borrow(tw_operation *operation, const void *start, size_t bytes, bool is_written)
{
    thread_world *world = operation->communicator->world;
    loan new_loan = {(char *)start, bytes, is_written, NULL};
    size_t alignment = tw_dtype_size(operation->call.dtype);
    if (!start || alignment == 0 || (uintptr_t)start % alignment != 0)
        return break_rule(world, "elements are missing or misaligned");
    for (tw_operation *each = seat_of(operation->communicator)->under_way; each; each = each->next)
        for (size_t i = 0; i < each->loan_count; i++)
            if (conflict(&each->loans[i], &new_loan))
                return break_rule(world, "a target overlaps other memory of %s",
                                  each == operation ? "its call" : "an operation under way");
    operation->loans[operation->loan_count++] = new_loan;
    return true;
}

void poison_and_remember(tw_operation *operation)
{
    for (size_t i = 0; i < operation->loan_count; i++) {
        loan *each = &operation->loans[i];
        if (each->is_written)
            memset(each->start, POISON, each->bytes);
        each->contents = copy_of(each->start, each->bytes);
    }
}

bool check_loans(const tw_operation *operation)
{
    for (size_t i = 0; i < operation->loan_count; i++) {
        const loan *each = &operation->loans[i];
        if (memcmp(each->start, each->contents, each->bytes) != 0)
            return break_rule(
                operation->communicator->world, "a %s was written between start and finish of %s",
                each->is_written ? "target" : "source", operation->links[0].description);
    }
    return true;
}
