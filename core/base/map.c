#include "core/base/map.h"

#include <string.h>

struct tw_map_entry {
    const void *key; /* NULL in a free entry */
    size_t key_size;
    uint64_t hash;
    void *value;
};

/* SplitMix64's finaliser. */
static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

uint64_t tw_hash_combine(uint64_t first, uint64_t second)
{
    return scramble(scramble(first + 0x9e3779b97f4a7c15U) ^ second);
}

uint64_t tw_hash(const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = size;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = scramble(hash ^ word);
    }
    word = 0;
    if (size > 0)
        memcpy(&word, next, size);
    return tw_hash_combine(hash, word);
}

/* The key's entry, or the free one where it belongs. The map is never full. */
static struct tw_map_entry *probe(const tw_map *map, const void *key, size_t key_size,
                                  uint64_t hash)
{
    size_t mask = map->capacity - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        struct tw_map_entry *entry = &map->entries[i];
        if (!entry->key)
            return entry;
        if (entry->hash == hash && entry->key_size == key_size &&
            memcmp(entry->key, key, key_size) == 0)
            return entry;
    }
}

static bool grow(tw_map *map, tw_arena *arena)
{
    tw_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.entries = tw_arena_allocate(arena, grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct tw_map_entry *entry = &map->entries[i];
        if (entry->key)
            *probe(&grown, entry->key, entry->key_size, entry->hash) = *entry;
    }
    *map = grown;
    return true;
}

void *tw_map_find(const tw_map *map, const void *key, size_t key_size)
{
    if (map->count == 0)
        return NULL;
    return probe(map, key, key_size, tw_hash(key, key_size))->value;
}

void *tw_map_find_name(const tw_map *map, const char *name)
{
    return tw_map_find(map, name, strlen(name));
}

bool tw_map_put(tw_map *map, tw_arena *arena, const void *key, size_t key_size, void *value)
{
    if (map->count >= map->capacity / 2 && !grow(map, arena))
        return false;
    uint64_t hash = tw_hash(key, key_size);
    struct tw_map_entry *entry = probe(map, key, key_size, hash);
    if (!entry->key)
        map->count++;
    *entry = (struct tw_map_entry){key, key_size, hash, value};
    return true;
}

bool tw_map_put_name(tw_map *map, tw_arena *arena, const char *name, void *value)
{
    return tw_map_put(map, arena, name, strlen(name), value);
}
