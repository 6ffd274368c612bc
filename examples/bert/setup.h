/* From the flags to a trainer, with BERT's two losses attached to the model. */
#ifndef BERT_SETUP_H
#define BERT_SETUP_H

#include <trainwright/trainwright.h>

#include "flags.h"

/* The names of the loss terms. */
#define MASKED_WORD_LOSS "mlm_loss"
#define NEXT_SENTENCE_LOSS "nsp_loss"

tw_trainer *create_trainer(tw_context *context, const bert_flags *flags);

#endif
