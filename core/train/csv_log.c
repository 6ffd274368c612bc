#include "core/train/csv_log.h"

#include <errno.h>
#include <inttypes.h>

/* Often enough for someone who watches the file, without a system call in each short step. */
static const double FLUSH_SECONDS = 0.2;

static bool open_log(tw_csv_log *log)
{
    log->numbers = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!log->numbers)
        return false;
    log->file = fopen(log->path, log->append ? "ae" : "we");
    if (!log->file)
        return false;
    return log->append || fputs("step,loss,learning_rate,seconds,epoch,examples\n", log->file) >= 0;
}

static bool write_row(tw_csv_log *log, const tw_progress *update)
{
    locale_t callers = uselocale(log->numbers);
    int written = fprintf(log->file, "%" PRId64 ",%.9g,%.9g,%.9f,%" PRId64 ",%" PRId64 "\n",
                          update->step, update->loss, update->learning_rate, update->seconds,
                          update->epoch, update->examples);
    uselocale(callers);
    if (written < 0)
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
    if ((!log->file && !open_log(log)) || !write_row(log, update))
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
