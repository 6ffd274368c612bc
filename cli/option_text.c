#include "option_text.h"

#include <math.h>
#include <string.h>

char *tw_cli_option_usage(const tw_option_info *option)
{
    if (option->type != TW_OPTION_FLAG)
        return tw_cli_format("--%s %s", option->name, option->value_name);
    bool is_on = strcmp(option->default_value, "true") == 0;
    return tw_cli_format("--%s%s", is_on ? "[no-]" : "", option->name);
}

static void describe_range(FILE *stream, const tw_option_info *option)
{
    if (isinf(option->maximum))
        fprintf(stream, " At least %g.", option->minimum);
    else if (nextafter(option->maximum, INFINITY) == ceil(option->maximum))
        fprintf(stream, " From %g to below %g.", option->minimum, ceil(option->maximum));
    else
        fprintf(stream, " From %g to %g.", option->minimum, option->maximum);
}

char *tw_cli_option_description(const tw_option_info *option)
{
    char *text = NULL;
    size_t size;
    FILE *stream = tw_cli_require(open_memstream(&text, &size));
    fputs(option->help, stream);
    if (option->type == TW_OPTION_CHOICE) {
        for (size_t i = 0; option->choices[i]; i++)
            fprintf(stream, "%s %s", i == 0 ? " One of" : ",", option->choices[i]);
        fputc('.', stream);
    } else if (option->type == TW_OPTION_INTEGER || option->type == TW_OPTION_REAL) {
        describe_range(stream, option);
    } else if (option->type == TW_OPTION_LIST) {
        fputs(" Repeatable.", stream);
    }
    if (fclose(stream) != 0)
        tw_cli_exit_out_of_memory();
    return text;
}

bool tw_cli_option_has_notable_default(const tw_option_info *option)
{
    return option->default_value && strcmp(option->default_value, "false") != 0;
}
