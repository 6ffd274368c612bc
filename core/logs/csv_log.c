#include "core/logs/csv_log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/format.h"
#include "core/base/utf8.h"

/* Often enough for someone who watches the file, without a system call in each short step. */
static const double FLUSH_SECONDS = 0.2;

/* Every name starts with a word of ours, so a spreadsheet takes none as a formula. One that splits
 * at semicolons overlooks the quotes, so those and line breaks are escaped, lest they start a cell.
 */
static void write_name(FILE *file, const char *name)
{
    bool is_quoted = strpbrk(name, ",\"") != NULL;
    fputs(is_quoted ? ",\"" : ",", file);
    while (*name != '\0') {
        if (*name == '"')
            fputc('"', file);
        tw_character character = tw_utf8_take(&name, TW_ESCAPE_CONTROLS);
        fputs(character.text[0] == ';' ? "\\x3b" : character.text, file);
    }
    if (is_quoted)
        fputc('"', file);
}

static void write_header(FILE *file, const tw_batch *details)
{
    fputs("step,loss,learning_rate,seconds,epoch,examples", file);
    for (size_t i = 0; i < tw_batch_count(details); i++)
        write_name(file, tw_tensor_name(tw_batch_at(details, i)));
    fputc('\n', file);
}

static bool open_log(tw_csv_log *log, const tw_batch *details)
{
    log->file = fopen(log->path, log->append ? "ae" : "we");
    if (log->file && !log->append)
        write_header(log->file, details);
    return log->file != NULL;
}

static bool write_row(tw_csv_log *log, const tw_progress *update)
{
    char cells[512]; /* enough for any values: the seconds take at most 320 */
    tw_format(cells, sizeof cells, "%" PRId64 ",%.9g,%.9g,%.9f,%" PRId64 ",%" PRId64, update->step,
              update->loss, update->learning_rate, update->seconds, update->epoch,
              update->examples);
    fputs(cells, log->file);
    for (size_t i = 0; i < tw_batch_count(update->details); i++) {
        const double *detail = tw_tensor_data(tw_batch_at(update->details, i));
        tw_format(cells, sizeof cells, ",%.9g", *detail);
        fputs(cells, log->file);
    }
    fputc('\n', log->file);
    if (ferror(log->file))
        return false;

    log->unflushed_seconds += update->seconds;
    if (log->unflushed_seconds < FLUSH_SECONDS)
        return true;
    log->unflushed_seconds = 0;
    return fflush(log->file) == 0;
}

void tw_csv_log_write(tw_csv_log *log, const tw_progress *update)
{
    if (!log->path || log->error_number != 0)
        return;
    if ((!log->file && !open_log(log, update->details)) || !write_row(log, update))
        log->error_number = errno != 0 ? errno : EIO;
}

void tw_csv_log_sync(tw_csv_log *log)
{
    if (!log->file || log->error_number != 0)
        return;
    /* A pipe or a terminal has nothing to sync. */
    if (fflush(log->file) != 0 || (fdatasync(fileno(log->file)) != 0 && errno != EINVAL))
        log->error_number = errno;
}

/* Where the whole rows up to last_step end. They begin at start. */
static size_t end_of_rows(tw_mapping text, size_t start, int64_t last_step)
{
    const unsigned char *line_end;
    while ((line_end = memchr(text.bytes + start, '\n', text.size - start))) {
        const char *row = (const char *)text.bytes + start;
        if (*row < '1' || *row > '9' || strtoll(row, NULL, 10) > last_step)
            break;
        start = (size_t)(line_end - text.bytes) + 1;
    }
    return start;
}

static tw_status keep_rows(tw_csv_log *log, const char *header, size_t header_size,
                           int64_t last_step)
{
    tw_mapping text;
    TW_TRY(tw_mapping_open(log->path, &text));
    log->append = text.size >= header_size;
    bool matches = memcmp(text.bytes, header, log->append ? header_size : text.size) == 0;
    size_t kept = log->append ? end_of_rows(text, header_size, last_step) : 0;
    tw_mapping_close(&text);
    if (!matches)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "cannot continue the log %s, whose columns are not this run's; choose "
                       "another path",
                       log->path);
    if (truncate(log->path, (off_t)kept) != 0)
        return tw_fail_system(TW_IO_ERROR, errno, "cannot continue the log %s", log->path);
    return NULL;
}

tw_status tw_csv_log_resume(tw_csv_log *log, const tw_batch *details, int64_t last_step)
{
    struct stat info;
    log->append = false;
    if (!log->path || stat(log->path, &info) != 0 || !S_ISREG(info.st_mode))
        return NULL;

    char *header = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&header, &size);
    if (!stream)
        return tw_out_of_memory();
    write_header(stream, details);
    bool is_whole = !ferror(stream);
    is_whole &= fclose(stream) == 0 && header;
    tw_status status = is_whole ? keep_rows(log, header, size, last_step) : tw_out_of_memory();
    free(header);
    return status;
}

tw_status tw_csv_log_close(tw_csv_log *log)
{
    if (log->file && fclose(log->file) != 0 && log->error_number == 0)
        log->error_number = errno;
    if (log->error_number == 0)
        return NULL;
    tw_code code = log->error_number == ENOMEM ? TW_OUT_OF_MEMORY : TW_IO_ERROR;
    return tw_fail_system(code, log->error_number, "the log %s is incomplete", log->path);
}
