#include "core/shard/node_queue.h"

bool tw_node_queue_add(tw_node_queue *queue, const tw_node *node)
{
    if (!TW_APPEND(&node->graph->arena, queue, node))
        return false;
    size_t place = queue->count - 1;
    for (; place > 0 && queue->items[(place - 1) / 2]->id < node->id; place = (place - 1) / 2)
        queue->items[place] = queue->items[(place - 1) / 2];
    queue->items[place] = node;
    return true;
}

static void remove_top(tw_node_queue *queue)
{
    const tw_node **items = queue->items;
    const tw_node *moved = items[--queue->count];
    size_t place = 0;
    for (size_t child = 1; child < queue->count; child = 2 * place + 1) {
        if (child + 1 < queue->count && items[child + 1]->id > items[child]->id)
            child++;
        if (items[child]->id <= moved->id)
            break;
        items[place] = items[child];
        place = child;
    }
    items[place] = moved;
}

const tw_node *tw_node_queue_take_latest(tw_node_queue *queue)
{
    const tw_node *latest = queue->count > 0 ? queue->items[0] : NULL;
    while (queue->count > 0 && queue->items[0] == latest)
        remove_top(queue);
    return latest;
}
