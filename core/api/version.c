#include <trainwright/trainwright.h>

const char *tw_version(void)
{
    return TW_VERSION;
}
