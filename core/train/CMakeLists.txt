add_custom_command(
    OUTPUT event.pb-c.c event.pb-c.h
    COMMAND ${TW_PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --c_out=${CMAKE_CURRENT_BINARY_DIR} event.proto
    DEPENDS event.proto
    VERBATIM)
add_library(tw_event_proto STATIC event.pb-c.c event.pb-c.h)
target_compile_options(tw_event_proto PRIVATE -w)
target_include_directories(tw_event_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_event_proto PUBLIC PkgConfig::PROTOBUF_C)
target_link_libraries(tw_core PUBLIC tw_event_proto)

target_sources(tw_core PRIVATE
    access.c
    csv_data.c
    checkpointing.c
    csv_log.c
    decoder.c
    diagnostics.c
    evaluate.c
    event_log.c
    execute.c
    feeder.c
    fit.c
    groups.c
    loss.c
    loss_parts.c
    loss_scale.c
    low_type.c
    memory.c
    objective.c
    optimizer.c
    option_file.c
    option_rules.c
    option_table.c
    option_values.c
    options.c
    pairs.c
    request.c
    schedule.c
    snapshot.c
    split.c
    standardize.c
    step.c
    step_cache.c
    step_loss.c
    token_data.c
    trainer.c
    training_record.c
    update.c
    weight_files.c
    weights.c
    window.c
)
