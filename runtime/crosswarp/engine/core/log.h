// What a launch tells besides its faults.

static void append(Log *log, const void *data, u64 bytes) {
    if (log->used < log->size) copy(log->data + log->used, data, MIN(bytes, log->size - log->used));
    log->used += bytes;
}

// logs.py has the same record.
COLD static void trace(Engine *e, u64 allocation, u64 offset, u32 site) {
    u64 record[] = {e->block->number, e->thread->number, site, allocation, offset};
    append(&e->request->trace, record, sizeof record);
}
