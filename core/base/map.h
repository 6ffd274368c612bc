/* A hash map from byte strings to pointers, in an arena. */
#ifndef TW_BASE_MAP_H
#define TW_BASE_MAP_H

#include "core/base/arena.h"

/* Empty when zeroed. Keys are borrowed. */
typedef struct tw_map {
    struct tw_map_entry *entries;
    size_t count, capacity;
} tw_map;

/* NULL if the key is absent. */
void *tw_map_find(const tw_map *map, const void *key, size_t key_size);
void *tw_map_find_name(const tw_map *map, const char *name);

/* Adds or replaces. False when memory runs out. */
TW_MUST_USE bool tw_map_put(tw_map *map, tw_arena *arena, const void *key, size_t key_size,
                            void *value);
TW_MUST_USE bool tw_map_put_name(tw_map *map, tw_arena *arena, const char *name, void *value);

/* The same on every machine and in every release, since random streams are derived from it. */
uint64_t tw_hash(const void *bytes, size_t size);

/* Derives a well-spread number from two. Stable, like tw_hash. */
uint64_t tw_hash_combine(uint64_t first, uint64_t second);

#endif
