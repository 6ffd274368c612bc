#include "core/logs/event_log.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/utf8.h"
#include "event.pb-c.h"

/* TensorBoard looks for news only every few seconds. */
static const double FLUSH_SECONDS = 1;

static const uint32_t CASTAGNOLI_POLYNOMIAL = 0x82F63B78;
static const uint32_t MASK_OFFSET = 0xA282EAD8;

enum {
    MASK_ROTATION = 15,
    CRC_BITS = 32,
    BYTE_BITS = 8,
};

static double wall_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* ---- Records ---- */

/* CRC-32C, as TFRecord masks it. Records are too short to repay a table. */
static uint32_t masked_checksum(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < BYTE_BITS; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
    }
    crc = ~crc;
    return (crc >> MASK_ROTATION | crc << (CRC_BITS - MASK_ROTATION)) + MASK_OFFSET;
}

static bool write_checked(FILE *file, const void *bytes, size_t size)
{
    uint32_t checksum = htole32(masked_checksum(bytes, size));
    return fwrite(bytes, size, 1, file) == 1 && fwrite(&checksum, sizeof checksum, 1, file) == 1;
}

static void write_event(tw_event_log *log, Board__Event *event)
{
    if (log->error_number != 0)
        return;
    event->has_wall_time = true;
    event->wall_time = wall_time();
    size_t size = board__event__get_packed_size(event);
    if (!tw_arena_reserve(&log->arena, &log->record.items, &log->record.capacity, size, 1)) {
        log->error_number = ENOMEM;
        return;
    }
    board__event__pack(event, log->record.items);

    uint64_t length = htole64(size);
    bool is_written = write_checked(log->file, &length, sizeof length) &&
                      write_checked(log->file, log->record.items, size);
    if (!is_written)
        log->error_number = errno != 0 ? errno : EIO;
}

/* Makes TensorBoard drop what earlier runs in the folder logged from this step on. */
static void write_start(tw_event_log *log, int64_t step)
{
    Board__SessionLog session = BOARD__SESSION_LOG__INIT;
    session.has_status = true;
    session.status = BOARD__SESSION_LOG__STATUS__START;
    Board__Event event = BOARD__EVENT__INIT;
    event.has_step = true;
    event.step = step;
    event.session_log = &session;
    write_event(log, &event);
}

static void write_scalar(tw_event_log *log, int64_t step, const char *tag, double value)
{
    Board__Scalar scalar = BOARD__SCALAR__INIT;
    scalar.tag = (char *)tag;
    scalar.has_value = true;
    scalar.value = (float)value;
    Board__Summary summary = BOARD__SUMMARY__INIT;
    summary.scalars = (Board__Scalar *[]){&scalar};
    summary.n_scalars = 1;

    Board__Event event = BOARD__EVENT__INIT;
    event.has_step = true;
    event.step = step;
    event.summary = &summary;
    write_event(log, &event);
    log->has_scalars = true;
}

/* TensorBoard cannot read an event whose tag is not UTF-8. */
static void write_detail(tw_event_log *log, int64_t step, const tw_tensor *detail)
{
    log->tag.length = 0;
    tw_text_append_escaped(&log->tag, tw_tensor_name(detail), TW_ESCAPE_CONTROLS);
    if (log->tag.failed)
        log->error_number = ENOMEM;
    write_scalar(log, step, tw_text_get(&log->tag), *(const double *)tw_tensor_data(detail));
}

static void flush_if_due(tw_event_log *log)
{
    double now = tw_seconds();
    if (log->error_number != 0 || now - log->flushed_at < FLUSH_SECONDS)
        return;
    log->flushed_at = now;
    if (fflush(log->file) != 0)
        log->error_number = errno;
}

void tw_event_log_write(tw_event_log *log, const tw_progress *progress)
{
    if (!log->file)
        return;
    int64_t step = progress->step;
    if (progress->event == TW_EVENT_UPDATE) {
        if (!log->has_scalars)
            write_start(log, step);
        write_scalar(log, step, "loss", progress->loss);
        write_scalar(log, step, "learning_rate", progress->learning_rate);
        write_scalar(log, step, "seconds", progress->seconds);
        for (size_t i = 0; i < tw_batch_count(progress->details); i++)
            write_detail(log, step, tw_batch_at(progress->details, i));
    }
    if (progress->test) {
        write_scalar(log, step, "test/loss", progress->test->loss);
        if (!isnan(progress->test->accuracy))
            write_scalar(log, step, "test/accuracy", progress->test->accuracy);
    }
    flush_if_due(log);
}

/* ---- The file ---- */

static tw_status create_file(tw_event_log *log, const char *folder)
{
    /* TensorBoard reads a folder's files in the order of their names. */
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    char *path = tw_arena_format(&log->arena, "%s/events.out.tfevents.%010" PRId64 ".%09ld.%ld",
                                 folder, (int64_t)time.tv_sec, time.tv_nsec, (long)getpid());
    if (!path)
        return tw_out_of_memory();
    TW_TRY(tw_annotate(tw_make_folders(folder), "tensorboard"));
    log->path = path;
    log->file = fopen(path, "wxe");
    if (!log->file)
        return tw_fail_system(tw_path_error_code(errno), errno,
                              "tensorboard: cannot write to the folder %s", folder);
    return NULL;
}

tw_status tw_event_log_open(tw_event_log *log, tw_context *context, const char *folder)
{
    *log = (tw_event_log){.arena.context = context, .tag.arena = &log->arena};
    if (!folder)
        return NULL;
    TW_TRY(create_file(log, folder));
    Board__Event first = BOARD__EVENT__INIT;
    first.file_version = "brain.Event:2";
    write_event(log, &first);
    return NULL;
}

tw_status tw_event_log_close(tw_event_log *log)
{
    if (log->file && fclose(log->file) != 0 && log->error_number == 0)
        log->error_number = errno;
    tw_status status = NULL;
    if (log->file && !log->has_scalars)
        (void)unlink(log->path);
    else if (log->error_number == ENOMEM)
        status = tw_out_of_memory();
    else if (log->error_number != 0)
        status =
            tw_fail_system(TW_IO_ERROR, log->error_number, "the log %s is incomplete", log->path);
    tw_arena_release(&log->arena);
    return status;
}
