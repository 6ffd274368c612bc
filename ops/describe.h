/* The describe callbacks of the ops whose attributes are declared in headers. Each serves an op and
 * its gradients. */
#ifndef TW_OPS_DESCRIBE_H
#define TW_OPS_DESCRIBE_H

#include "core/graph/graph.h"

void tw_describe_program(const tw_node *node, tw_text *text);
void tw_describe_reduce(const tw_node *node, tw_text *text);
void tw_describe_scan(const tw_node *node, tw_text *text);
void tw_describe_conv(const tw_node *node, tw_text *text);
void tw_describe_pool(const tw_node *node, tw_text *text);
void tw_describe_gather(const tw_node *node, tw_text *text);
void tw_describe_scatter(const tw_node *node, tw_text *text);
void tw_describe_sort(const tw_node *node, tw_text *text);
void tw_describe_random(const tw_node *node, tw_text *text);
void tw_describe_transpose(const tw_node *node, tw_text *text);
void tw_describe_box(const tw_node *node, tw_text *text);
void tw_describe_softmax(const tw_node *node, tw_text *text);
void tw_describe_norm(const tw_node *node, tw_text *text);
void tw_describe_dropout(const tw_node *node, tw_text *text);
void tw_describe_attention(const tw_node *node, tw_text *text);
void tw_describe_sgd(const tw_node *node, tw_text *text);
void tw_describe_adam(const tw_node *node, tw_text *text);
void tw_describe_lamb(const tw_node *node, tw_text *text);

#endif
