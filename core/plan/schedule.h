/* A step as a flat list of launches over buffers: what remains of a graph once views have become
 * strides, and assemblies, assignments and changes of device have become copies. */
#ifndef TW_PLAN_SCHEDULE_H
#define TW_PLAN_SCHEDULE_H

#include "core/device/devices.h"
#include "core/graph/graph.h"

typedef enum tw_buffer_kind {
    TW_BUFFER_TEMPORARY, /* in the device's arena, while it is in use */
    TW_BUFFER_INPUT,     /* likewise, but filled from the host before the first launch */
    TW_BUFFER_CONSTANT,  /* belongs to the plan */
    TW_BUFFER_VARIABLE,  /* belongs to the trainer */
} tw_buffer_kind;

typedef struct tw_buffer {
    tw_buffer_kind kind;
    int device; /* TW_NO_DEVICE for a leaf that nothing has used yet */
    size_t bytes;
    const tw_value *leaf;     /* unless it is temporary */
    const tw_node *producer;  /* or NULL for a leaf, and for a copy that layout has added */
    struct tw_buffer *mirror; /* the next buffer that has the same contents on another device */
    size_t filling_call; /* during layout: 1 + the number of the collective that fills it, or 0 */

    /* Set by tw_schedule_reuse. Launch number i runs at time i + 1. */
    struct tw_buffer *home; /* the buffer whose memory it uses, or NULL if it has its own */
    size_t first_use, last_use;
    size_t use_before_last; /* 0 if it has only one */

    size_t loans;  /* while memory is planned: the transfers that may still be reading it */
    size_t offset; /* in the arena or among the plan's constants, once memory is planned */
} tw_buffer;

/* Where an operand starts. */
typedef struct tw_place {
    tw_buffer *buffer;
    size_t offset; /* in bytes */
} tw_place;

typedef struct tw_launch {
    /* NULL for a transfer of the whole first buffer to the second, which is on another device. Its
     * site's origin then names the tensor. */
    const tw_node *node;
    /* A collective has two launches with the same operands, which are in use from the first on: one
     * starts it, and this one comes just before its outputs are needed. */
    bool is_wait;
    size_t call; /* of both: how many collectives start before theirs */
    tw_site site;
    size_t input_count, operand_count;
    tw_place *places; /* of the inputs and then the outputs */
    tw_layout *layouts;
} tw_launch;

/* Dense elements that the host reads after a segment. */
typedef struct tw_fetch {
    tw_place place;
    tw_segment segment;
} tw_fetch;

/* Start one as {.arena.context = context}. It borrows from the graph that it is made from. */
typedef struct tw_schedule {
    tw_arena arena;
    bool keeps_row_major; /* set beforehand, to give every kernel dense outputs */
    TW_VECTOR(tw_buffer *) buffers;
    TW_VECTOR(tw_launch) launches;
    /* The graph's results and then its checks' offenders. */
    tw_fetch *fetches;
    size_t fetch_count;
} tw_schedule;

/* Lays out a partitioned graph. Each kernel gets the strides that views have left, or copies if it
 * declines those, and outputs in the order that orders.h proposes. Variables that have no device
 * yet go where they are first used. No tensor, with all its views, comes to a device twice. */
TW_MUST_USE tw_status tw_schedule_build(tw_schedule *schedule, const tw_graph *graph,
                                        const tw_devices *devices);

/* Finds each buffer's lifetime, lets outputs replace dying inputs and write straight into
 * variables where that is safe, and drops the copies that this makes needless. */
void tw_schedule_reuse(tw_schedule *schedule);

/* The buffer that holds this one's memory. */
tw_buffer *tw_buffer_home(tw_buffer *buffer);

#endif
