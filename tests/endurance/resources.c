#include "tests/endurance/resources.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/endurance/heap.h"

static size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void count_mappings(tw_resources *held)
{
    char folder[PATH_MAX];
    char line[2 * PATH_MAX];
    if (!getcwd(folder, sizeof folder))
        abort();
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        held->mappings++;
        held->mapped_files += strstr(line, folder) != NULL;
    }
    fclose(maps);
}

static void read_field(const char *line, const char *name, size_t unit, size_t *out_value)
{
    if (strncmp(line, name, strlen(name)) == 0)
        *out_value = strtoull(line + strlen(name), NULL, 10) * unit;
}

static void read_status(tw_resources *held)
{
    char line[PATH_MAX];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) {
        read_field(line, "RssAnon:", 1024, &held->resident_bytes);
        read_field(line, "Threads:", 1, &held->threads);
    }
    fclose(status);
}

tw_resources tw_resources_measure(void)
{
    tw_resources held = {.descriptors = count_descriptors()};
    count_mappings(&held);
    read_status(&held);
    held.heap_bytes = tw_heap_live_bytes();
    return held;
}
