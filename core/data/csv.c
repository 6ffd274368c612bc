/* The cells are converted in one pass. Text labels need another before it, to find the classes. */
#include "core/data/csv.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base/scalar.h"
#include "core/data/csv_classes.h"
#include "core/data/csv_columns.h"
#include "core/data/csv_number.h"
#include "core/data/csv_rows.h"
#include "core/data/wide_text.h"

/* Above this, a double stands for several whole numbers. */
static const double LARGEST_EXACT_INTEGER = 0x1p53 - 1;

typedef struct reading {
    const tw_csv_request *request;
    tw_arena *arena;
    tw_csv_table *table;
    tw_mapping text; /* the file, or its copy in UTF-8 */
    tw_bytes copy;
    tw_csv_layout layout;
    tw_csv_columns columns;
    tw_csv_numbers numbers;
    tw_csv_classes classes; /* empty unless the labels are text */
    tw_spool features, labels;
    int64_t example;    /* that is being read; after a pass, the number of them */
    bool ends_pass;     /* set by a handler that has seen enough */
    int64_t blank_line; /* the first between two examples, or 0 */
} reading;

typedef tw_status (*row_handler)(reading *self, const tw_csv_rows *row);

bool tw_csv_has_extension(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && (strcasecmp(extension, ".csv") == 0 || strcasecmp(extension, ".tsv") == 0);
}

/* ---- Passes over the examples ---- */

static tw_status at_cell(tw_status status, const reading *self, const tw_csv_rows *row,
                         size_t column)
{
    return tw_annotate(status, "line %" PRId64 ", column '%s'", row->line,
                       self->layout.names.items[column]);
}

static tw_status check_length(const reading *self, const tw_csv_rows *row)
{
    size_t width = self->layout.names.count;
    if (row->count >= width && row->extent <= width)
        return NULL;
    bool is_short = row->count < width;
    size_t count = is_short ? row->count : row->extent;
    return tw_fail(TW_INVALID_DATA,
                   "line %" PRId64 ", which starts with '%.80s', has %zu cell%s, but line %" PRId64
                   " has %zu; %s",
                   row->line, tw_csv_cell(row, 0), count, count == 1 ? "" : "s",
                   self->layout.first_line, width,
                   is_short ? "complete or remove the row"
                            : "remove the surplus, or quote cells that hold the delimiter");
}

static tw_status visit_rows(reading *self, tw_csv_rows *rows, row_handler handle)
{
    int64_t first_line = self->layout.first_line + self->layout.has_header;
    self->example = 0;
    self->ends_pass = false;
    while (!self->ends_pass) {
        int64_t next_line = rows->next_line;
        TW_TRY(tw_csv_rows_next(rows));
        if (rows->count == 0)
            return NULL;
        if (rows->line < first_line)
            continue;
        if (self->example > 0 && rows->line > next_line && self->blank_line == 0)
            self->blank_line = next_line;
        TW_TRY(check_length(self, rows));
        TW_TRY(handle(self, rows));
        self->example++;
    }
    return NULL;
}

static tw_status make_pass(reading *self, row_handler handle)
{
    tw_csv_rows rows;
    tw_csv_rows_open(&rows, self->arena->context, &self->text, self->layout.delimiter, true);
    tw_status status = visit_rows(self, &rows, handle);
    tw_csv_rows_close(&rows);
    return status;
}

/* ---- Classes ---- */

static tw_status note_class(reading *self, const char *cell)
{
    /* The first label decides whether they are numbers or text. */
    self->ends_pass = tw_csv_is_number(cell) && self->classes.names.count == 0;
    if (self->ends_pass || tw_csv_is_missing(cell))
        return NULL;
    if (tw_csv_is_number(cell))
        return tw_fail(TW_INVALID_DATA,
                       "found the number %s, but the first label is '%.80s'; make all labels "
                       "numbers, or all text",
                       cell, self->classes.names.items[0]);
    return tw_csv_classes_add(&self->classes, cell);
}

static tw_status survey_row(reading *self, const tw_csv_rows *row)
{
    size_t column = self->columns.label;
    return at_cell(note_class(self, tw_csv_cell(row, column)), self, row, column);
}

static tw_status find_classes(reading *self)
{
    TW_TRY(make_pass(self, survey_row));
    if (self->classes.names.count == 0)
        return NULL;
    self->table->numbered_classes = true;
    tw_csv_classes_sort(&self->classes);
    return tw_csv_classes_report(&self->classes, self->request->path);
}

static tw_status number_classes(reading *self)
{
    const tw_csv_request *request = self->request;
    if (!request->label || !request->label_is_class)
        return NULL;
    self->classes.names = request->known.classes;
    if (!request->known.label && self->classes.names.count == 0)
        TW_TRY(find_classes(self));
    return tw_csv_classes_number(&self->classes);
}

/* ---- Cells ---- */

static tw_status store_number(const tw_array *array, tw_spool *spool, double number,
                              const char *cell)
{
    if (array->dtype == TW_I64 && number != trunc(number))
        return tw_fail(TW_INVALID_DATA, "found %s, expected a whole number for '%s'", cell,
                       array->name);
    double largest = array->dtype == TW_F32 ? FLT_MAX : DBL_MAX;
    if (array->dtype == TW_I64)
        largest = LARGEST_EXACT_INTEGER;
    if (fabs(number) > largest)
        return tw_fail(TW_INVALID_DATA, "found %s, expected a magnitude of at most %g for '%s'",
                       cell, largest, array->name);
    union {
        float single;
        double real;
        int64_t integer;
    } element;
    tw_store_real(array->dtype, &element, 0, number);
    return tw_spool_write(spool, &element, tw_dtype_size(array->dtype));
}

static tw_status convert_cell(reading *self, const tw_csv_rows *row, size_t column)
{
    bool is_label = column == self->columns.label;
    const char *cell = tw_csv_cell(row, column);
    double number = 0;
    if (!tw_csv_is_number(cell) && tw_csv_is_missing(cell))
        return tw_fail(TW_INVALID_DATA,
                       "the value is missing (found '%s'); fill it in, or remove the row", cell);
    if (is_label && self->classes.names.count > 0)
        TW_TRY(tw_csv_classes_find(&self->classes, cell, &number));
    else
        TW_TRY(tw_csv_number_read(&self->numbers, cell, row->line, &number));
    return is_label ? store_number(&self->table->label, &self->labels, number, cell)
                    : store_number(&self->table->features, &self->features, number, cell);
}

static tw_status convert_row(reading *self, const tw_csv_rows *row)
{
    for (size_t i = 0; i < self->columns.features.count; i++) {
        size_t column = self->columns.features.items[i];
        TW_TRY(at_cell(convert_cell(self, row, column), self, row, column));
    }
    if (!self->request->label)
        return NULL;
    size_t column = self->columns.label;
    return at_cell(convert_cell(self, row, column), self, row, column);
}

/* The loader converts from these types to the narrower ones. */
static tw_dtype stored_dtype(tw_dtype wanted)
{
    if (wanted == TW_F64)
        return TW_F64;
    return tw_dtype_is_float(wanted) ? TW_F32 : TW_I64;
}

static tw_array array_for(const tw_tensor *target, const char *path)
{
    return (tw_array){.name = target->name, .path = path, .dtype = stored_dtype(target->dtype)};
}

static tw_status convert(reading *self)
{
    const tw_csv_request *request = self->request;
    tw_csv_table *table = self->table;
    table->features = array_for(request->features, request->path);
    if (request->label)
        table->label = array_for(request->label, request->path);

    self->features = self->labels = (tw_spool){.context = self->arena->context};
    tw_status status = make_pass(self, convert_row);
    status = tw_spool_finish(&self->features, status, &table->features.elements);
    TW_TRY(tw_spool_finish(&self->labels, status, &table->label.elements));
    if (self->example == 0)
        return tw_fail(TW_INVALID_DATA, "no rows follow the header on line %" PRId64,
                       self->layout.first_line);
    table->features.shape = TW_SHAPE(self->example, (int64_t)self->columns.features.count);
    table->label.shape = TW_SHAPE(self->example);
    return tw_csv_numbers_check(&self->numbers, self->layout.delimiter);
}

/* ---- The whole ---- */

static tw_status describe(const reading *self, tw_csv_schema *schema)
{
    const char **names = self->layout.names.items;
    for (size_t i = 0; i < self->columns.features.count; i++)
        if (!TW_APPEND(self->arena, &schema->features, names[self->columns.features.items[i]]))
            return tw_out_of_memory();
    schema->label = self->request->label ? names[self->columns.label] : NULL;
    schema->classes = self->classes.names;
    return NULL;
}

static tw_status read_table(reading *self)
{
    const tw_csv_request *request = self->request;
    self->text = *request->file;
    TW_TRY(tw_wide_text_decode(self->arena->context, &self->text, &self->copy));
    tw_text_list expected;
    TW_TRY(tw_csv_columns_expect(request, self->arena, &expected));
    TW_TRY(tw_csv_layout_detect(&self->text, &expected, self->arena, &self->layout));
    if (self->layout.has_title)
        tw_log(self->arena->context, TW_LOG_NOTICE,
               "%s: the table starts on line %" PRId64 "; what stands above is left out",
               request->path, self->layout.first_line);
    TW_TRY(tw_csv_columns_choose(request, &self->layout, self->arena, &self->columns));
    TW_TRY(number_classes(self));
    TW_TRY(convert(self));
    if (self->layout.names.count == 1 && self->blank_line > 0)
        tw_log(self->arena->context, TW_LOG_WARNING,
               "%s: line %" PRId64 " is blank, which in a single column may be a missing value; "
               "such lines give no example",
               request->path, self->blank_line);
    return describe(self, &self->table->schema);
}

tw_status tw_csv_read(const tw_csv_request *request, tw_arena *arena, tw_csv_table *out_table)
{
    *out_table = (tw_csv_table){0};
    reading self = {.request = request, .arena = arena, .table = out_table, .classes.arena = arena};
    self.numbers.plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!self.numbers.plain)
        return tw_out_of_memory();
    tw_status status = read_table(&self);
    freelocale(self.numbers.plain);
    tw_bytes_release(arena->context, &self.copy);
    if (status)
        tw_csv_table_release(arena->context, out_table);
    return tw_annotate(status, "%s", request->path);
}

void tw_csv_table_release(tw_context *context, tw_csv_table *table)
{
    if (!table)
        return;
    tw_bytes_release(context, &table->features.elements);
    tw_bytes_release(context, &table->label.elements);
}
