#include "core/train/csv_log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Often enough for someone who watches the file, without a system call in each short step. */
static const double FLUSH_SECONDS = 0.2;

/* Every name starts with a word of ours, so a spreadsheet takes none as a formula. */
static void write_name(FILE *file, const char *name)
{
    bool is_quoted = strpbrk(name, ",\"\r\n") != NULL;
    fputs(is_quoted ? ",\"" : ",", file);
    for (; *name; name++) {
        if (*name == '"')
            fputc('"', file);
        fputc(*name, file);
    }
    if (is_quoted)
        fputc('"', file);
}

static bool open_log(tw_csv_log *log, const tw_batch *details)
{
    log->numbers = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!log->numbers)
        return false;
    log->file = fopen(log->path, log->append ? "ae" : "we");
    if (!log->file || log->append)
        return log->file != NULL;

    fputs("step,loss,learning_rate,seconds,epoch,examples", log->file);
    for (size_t i = 0; i < tw_batch_count(details); i++)
        write_name(log->file, tw_tensor_name(tw_batch_at(details, i)));
    fputc('\n', log->file);
    return true;
}

static bool write_row(tw_csv_log *log, const tw_progress *update)
{
    locale_t callers = uselocale(log->numbers);
    fprintf(log->file, "%" PRId64 ",%.9g,%.9g,%.9f,%" PRId64 ",%" PRId64, update->step,
            update->loss, update->learning_rate, update->seconds, update->epoch, update->examples);
    for (size_t i = 0; i < tw_batch_count(update->details); i++) {
        const double *detail = tw_tensor_data(tw_batch_at(update->details, i));
        fprintf(log->file, ",%.9g", *detail);
    }
    fputc('\n', log->file);
    uselocale(callers);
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

tw_status tw_csv_log_close(tw_csv_log *log)
{
    if (log->file && fclose(log->file) != 0 && log->error_number == 0)
        log->error_number = errno;
    if (log->numbers)
        freelocale(log->numbers);
    if (log->error_number == 0)
        return NULL;
    return tw_fail_system(TW_IO_ERROR, log->error_number, "the log %s is incomplete", log->path);
}
