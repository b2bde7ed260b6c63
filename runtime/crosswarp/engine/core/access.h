// What generated code calls to reach memory.
//
// An address has its allocation's number in the top 16 bits, so a miss cannot land in another array, also after a
// trip through integers or memory. The other 48 are an offset, counted from their middle. ir.py has the same layout.

enum { ALLOCATION_SHIFT = 48 };
#define MIDDLE (1ull << 47)
// Where an index that is out of bounds leads, so that the access is neither made nor reported again.
#define REPORTED (~0ull << ALLOCATION_SHIFT | MIDDLE)

static i64 offset_in(u64 address) { return (address & (2 * MIDDLE - 1)) - MIDDLE; }

COLD void cw_miss(Engine *e, u64 address, u32 site) {
    u64 number = address >> ALLOCATION_SHIFT;
    if (number == REPORTED >> ALLOCATION_SHIFT && e->has_bad_index) return;
    if (!number || number >= e->allocation_count) report(e, WILD_ADDRESS, running(e, site), nobody, 0, address, 0);
    else report(e, OUT_OF_BOUNDS, running(e, site), nobody, number, offset_in(address), 0);
}

COLD i64 cw_bad_index(Engine *e, i64 index, u64 extent, u64 address, u32 site) {
    u64 number = address >> ALLOCATION_SHIFT;
    if (address == REPORTED || ignores(e, BAD_INDEX)) return address;
    e->has_bad_index = 1;
    report(e, BAD_INDEX, running(e, site), nobody, number < e->allocation_count ? number : 0, index, extent);
    return REPORTED;
}

static int comes_from_mask(Engine *e, u32 origin) { return origin == e->absent[0].origin && e->is_independent; }

COLD void cw_unset(Engine *e, u32 origin, u32 site) {
    Extras *own = comes_from_mask(e, origin) ? extras_of(e, e->thread) : 0;
    if (own && own->missed_at)
        report(e, ABSENT_LANE, running(e, own->missed_at - 1), running(e, site), 0, own->missed_lane, own->missed_mask);
    else report(e, UNSET_VALUE, running(e, site), nobody, origin, 0, 0);
}

COLD void cw_overflow(Engine *e, u32 site) { report(e, OVERFLOWS, running(e, site), nobody, 0, 0, 0); }
COLD void cw_trap(Engine *e, u32 site) { report(e, TRAP, running(e, site), nobody, 0, 0, 0); }

COLD void cw_exhausted(Engine *e, u32 site) { e->request->last = running(e, site); }

COLD static u8 *nowhere(Engine *e) {
    e->origins = e->no_origins;
    return fill(e->scratch, 0, LARGEST_ACCESS);
}

static Allocation *allocation_at(Engine *e, u64 address) {
    return &e->allocations[address >> ALLOCATION_SHIFT < e->allocation_count ? address >> ALLOCATION_SHIFT : 0];
}

static inline int holds(Allocation *allocation, u64 offset, u64 size) {
    return offset >= allocation->start && offset < allocation->size && offset + size <= allocation->size;
}

static inline Allocation *resolve(Engine *e, u64 address, u32 number) {
    u64 which = address >> ALLOCATION_SHIFT, offset = offset_in(address);
    Allocation *allocation = allocation_at(e, address);
    Site *site = &e->sites[number];
    if (!likely(holds(allocation, offset, site->size))) return cw_miss(e, address, number), (void *)0;
    if (!likely(!e->request->trace.size) && allocation->memory->space != PRIVATE) trace(e, which, offset, number);
    if (!likely(!((allocation->offset + offset) & (site->alignment - 1))))
        report(e, MISALIGNED, running(e, number), nobody, which, offset, site->alignment);
    return allocation;
}

// Each byte of a thread's variables has a twin, which is 0 or the origin of its unset value.
static u8 *in_variables(Engine *e, u64 start, u32 number) {
    Site *site = &e->sites[number];
    e->origins = e->variables + e->request->variable_bytes + start;
    if (!only_reads(site)) fill(e->origins, 0, site->size);
    return e->variables + start;
}

// A byte's flag is 1 once it is written. In shared memory it may also say that what was written is unset.
enum { STORED_UNSET = 2, STORED_ABSENT = 3, NAMELESS_ORIGIN = 255 };

static inline int is_written(u8 *written, u32 size) {
    u32 word;
    if (likely(size == 4)) return copy(&word, written, 4), word == 0x01010101;
    for (; size >= 4; size -= 4)
        if (copy(&word, written + size - 4, 4), word != 0x01010101) return 0;
    while (size && written[size - 1] == 1) size--;
    return !size;
}

static inline void require_written(Engine *e, u8 *written, u64 address, u32 number) {
    if (is_written(written, e->sites[number].size)) return;
    for (u32 byte = 0; byte < (e->sites[number].traits & OVERWRITES ? 1 : e->sites[number].size); byte++)
        if (written[byte] != 1 && !(written[byte] && e->sites[number].traits & COPIES))
            return written[byte] == STORED_ABSENT
                       ? cw_unset(e, e->absent[0].origin, number)
                       : report(e, UNWRITTEN, running(e, number), nobody, address >> ALLOCATION_SHIFT, offset_in(address) + byte, 0);
}

static inline void mark_written(u8 *written, u32 size) {
    if (size == 4) fill(written, 1, 4);
    else fill(written, 1, size);
}

// A thread spins when it comes back to an address, having changed nothing there. Brent's way finds a cycle of any length.
static void poll(Engine *e, u64 address) {
    Thread *t = e->thread;
    if (t->polled == address) e->spinning = 1, t->polls = 0;  // Or else each wait would take twice as long as the last.
    if (t->polls++, !(t->polls & (t->polls - 1))) t->polled = address;
}

// A memory is neither copied nor watched until something stores to it. Then the launch starts again.
COLD static u8 *needs_writable(Engine *e, Memory *memory) {
    if (!e->request->status) e->request->culprit = memory - e->request->memories;
    stop(e, NEEDS_WRITABLE);
    return nowhere(e);
}

// Most reads of shared memory come after a barrier that orders all stores to their piece, and before another that orders
// all reads. They can race with nothing, so no note is taken. It assumes that a store to shared memory reaches its block.
static inline int skips(Engine *e, Memory *memory, u64 start, u32 number) {
    Thread *t = e->thread;
    Skipping *s = memory->skipping;
    if (!s || t->stamp != e->block->floor[SHARED] || memory->has_copies || e->request->noted[number]) return 0;
    u64 size = e->sites[number].size;
    EACH_PIECE(piece, start, size)
        if (s->pieces[piece].stored >= t->stamp) return 0;
    if (s->stamp != t->stamp) {
        if (s->first < s->end) fill(s->flags + s->first, 0, s->end - s->first);
        s->stamp = t->stamp, s->first = ~0u, s->end = 0;
    }
    EACH_PIECE(piece, start, size) {
        s->pieces[piece].skipped = t->stamp;
        copy(s->flags + piece * PIECE, memory->written + piece * PIECE, PIECE);
        s->first = MIN(s->first, piece * PIECE), s->end = MAX(s->end, (piece + 1) * PIECE);
    }
    e->skipped[number] = (Skipped){memory, e->block->serial, t->stamp};
    t->fenced[SHARED] = THREAD;
    return 1;
}

// A store has come before that second barrier. The launch starts again, and takes notes at the sites of those reads.
// It first ends the block's turn, to learn of more such sites.
COLD static void regret_skipping(Engine *e, Memory *memory) {
    u8 *noted = e->request->noted, is_known = 0;
    for (u64 site = 0; site < e->request->site_count; site++) {
        Skipped *last = &e->skipped[site];
        if (last->memory == memory && last->serial == e->block->serial && last->floor == memory->skipping->stamp)
            noted[site] = is_known = 1;
    }
    if (!is_known) fill(noted, 1, e->request->site_count);  // They have read elsewhere since.
    e->has_skipped_too_much = 1;
    close_windows(e);
}

static inline void before_store(Engine *e, Memory *memory, u64 start, u64 size) {
    Skipping *s = memory->skipping;
    if (s && s->stamp && s->stamp == e->block->floor[SHARED]) EACH_PIECE(piece, start, size)
        if (s->pieces[piece].skipped == s->stamp) s->pieces[piece].skipped = 0, regret_skipping(e, memory);
    stamp_store(memory, start, size, e->thread->stamp);
}

// Blocks that wait for one value should all see it before any goes on to change it. Or else the last would acquire
// what the first did afterwards, which hides a race with that.
static void consider_resting(Engine *e, Site *site, int changes) {
    Block *block = e->block;
    if (only_reads(site)) {
        if (!e->has_waiters || block->rested_at == e->changes) return;
        block->rested_at = e->changes, block->is_resting = 1;
    } else {
        if (!changes || !block->preemptions || !(mix(mix(e->request->seed, e->changes), 4) >> 63)) return;
        block->preemptions--;
    }
    e->yielding = e->is_preempted = 1;
}

// An atomic or volatile access.
static void note_ordered(Engine *e, Memory *memory, u64 start, Access *now, int changes) {
    Site *site = now->site;
    int overwrites = site->action == WRITE || site->action == ATOMIC_WRITE;
    before_store(e, memory, start, site->size);
    // What it acquires happens before the access itself.
    History *history = memory->cells ? history_in(memory->cells[start >> memory->shift]) : 0;
    if (history && history->handovers && !overwrites && !(site->traits & BLIND)) observe(e, &history->handovers, site);
    u64 *cell = site->action == WRITE ? note(e, memory, start, now, note_volatile_write) : note(e, memory, start, now, note_atomic);
    if (!cell || !(history = history_in(*cell))) return;
    if (site->traits & TESTED) e->block->flag = extras_of(e, e->thread)->flag = now->number + 1;
    if (site->traits & VOLATILE && only_reads(site)) extras_of(e, e->thread)->follows_fence = 0;
    if (overwrites) history->handovers = 0;  // Only an update continues a release sequence.
    if (site->traits & BACKGROUND) gather_copies(e, &history->handovers, site);
    else if (e->hands_over && memory == e->request->grid_barrier && !only_reads(site)) arrive_at_grid(e, &history->handovers, site);
    else if (e->hands_over && !only_reads(site)) publish(e, &history->handovers, site);
    if (site->traits & COMPLETES) complete_phase(e, &history->handovers);
    if (site->traits & PREEMPTS && memory->space != SHARED) consider_resting(e, site, changes);
}

__attribute__((noinline)) static void note_unusual(Engine *e, Memory *memory, u64 start, Access *now) {
    if (now->site->traits & STRONG) note_ordered(e, memory, start, now, 1);
    else start_copy(e, memory, start, now);
}

__attribute__((noinline)) static u8 *watched_read(Engine *e, u64 address, u32 number) {
    Allocation *allocation = resolve(e, address, number);
    if (!allocation) return nowhere(e);
    Memory *memory = allocation->memory;
    Access now = {&e->sites[number], number, memory->space, address >> ALLOCATION_SHIFT, offset_in(address)};
    u64 start = allocation->offset + now.offset;
    if (memory->space == PRIVATE) return in_variables(e, start, number);
    if (now.site->traits & POLLS) poll(e, address);
    if (memory->written && !(now.site->traits & BLIND)) require_written(e, memory->written + start, address, number);
    if (memory->writable && now.site->traits & (STRONG | BACKGROUND)) note_unusual(e, memory, start, &now);
    else if (memory->writable && !ignores(e, RACE)) note(e, memory, start, &now, note_read);
    e->origins = e->no_origins;
    if (now.site->traits & COPIES && memory->space == SHARED) {
        e->origins = e->scratch;
        for (u32 byte = 0; byte < now.site->size; byte++)
            e->scratch[byte] = memory->written[start + byte] >= STORED_UNSET ? NAMELESS_ORIGIN : 0;
    }
    return memory->data + start;
}

// Generated code then makes that load's reads of the array by itself: for good if nothing stores to the array, and in
// shared memory for as long as they need no note.
static inline void open_window(Engine *e, Window *window, Allocation *allocation, u64 address, Site *site) {
    Memory *memory = allocation->memory;
    u64 first = allocation->offset + allocation->start, span = allocation->size - allocation->start - site->size + 1;
    if (allocation->offset & (site->alignment - 1) || (memory->written && !memory->writable) || window->shared_span) return;
    *window = (Window){address - offset_in(address) + allocation->start, .data = memory->data + first};
    if (!memory->writable) window->constant_span = span;
    else window->shared_span = span, window->flags = memory->skipping->flags + first, window->next = e->opened, e->opened = window;
}

// It assumes that private memory is writable.
__attribute__((always_inline)) static inline u8 *read(Engine *e, u64 address, u32 number, Window *window) {
    Allocation *allocation = allocation_at(e, address);
    Memory *memory = allocation->memory;
    Site *site = &e->sites[number];
    u64 offset = offset_in(address), start = allocation->offset + offset;
    if (!likely(holds(allocation, offset, site->size) && !e->request->trace.size && !(start & (site->alignment - 1)) &&
                !(site->traits & ~(COPIES | ANY_SPACE)) && (!memory->written || is_written(memory->written + start, site->size)) &&
                (!memory->writable || skips(e, memory, start, number))))
        return watched_read(e, address, number);
    if (window) open_window(e, window, allocation, address, site);
    e->origins = e->no_origins;
    return memory->data + start;
}

u8 *cw_read(Engine *e, u64 address, u32 number) { return read(e, address, number, 0); }
u8 *cw_read_opening(Engine *e, u64 address, u32 number, Window *window) { return read(e, address, number, window); }

__attribute__((noinline)) static u8 *watched_write(Engine *e, u64 address, u32 number) {
    Allocation *allocation = resolve(e, address, number);
    if (!allocation) return nowhere(e);
    Memory *memory = allocation->memory;
    Access now = {&e->sites[number], number, memory->space, address >> ALLOCATION_SHIFT, offset_in(address)};
    u64 start = allocation->offset + now.offset;
    if (memory->space == PRIVATE) return in_variables(e, start, number);
    if (!memory->writable) return needs_writable(e, memory);
    if (memory->written) mark_written(memory->written + start, now.site->size);
    before_store(e, memory, start, now.site->size);
    if (!likely(!(now.site->traits & (STRONG | BACKGROUND)))) note_unusual(e, memory, start, &now);
    else if (!ignores(e, RACE)) note(e, memory, start, &now, note_write);
    e->changes += memory->space != SHARED;
    return memory->data + start;
}

// Most stores fill one cell, which is empty or holds an access of the same thread.
u8 *cw_write(Engine *e, u64 address, u32 number) {
    Allocation *allocation = allocation_at(e, address);
    Memory *memory = allocation->memory;
    Site *site = &e->sites[number];
    u64 offset = offset_in(address), start = allocation->offset + offset, size = site->size;
    if (!likely(e->tag && e->is_plain && memory->cells && size == 1u << memory->shift && holds(allocation, offset, size) &&
                !(start & ((size - 1) | (site->alignment - 1))) && !(site->traits & (STRONG | BACKGROUND))))
        return watched_write(e, address, number);
    u64 *cell = memory->cells + (start >> memory->shift);
    if (*cell && (history_in(*cell) || *cell >> THREAD_SHIFT != e->tag >> THREAD_SHIFT)) return watched_write(e, address, number);
    if (memory->written) mark_written(memory->written + start, size);
    before_store(e, memory, start, size);
    e->thread->fenced[memory->space] = THREAD;
    memory->touched[start >> PAGE_SHIFT] = 1;
    *cell = e->tag | number << SITE_SHIFT | ONE_WRITE;
    e->changes += memory->space != SHARED;
    return memory->data + start;
}

u64 cw_space_of(Engine *e, u64 address) { return allocation_at(e, address)->memory->space; }

u64 cw_bytes_from(Engine *e, u64 address) {
    Allocation *allocation = allocation_at(e, address);
    return holds(allocation, offset_in(address), 0) ? allocation->size - offset_in(address) : 0;
}

// Follows the store of an unset value. Where the memory can remember that, only a later read is at fault.
COLD void cw_store_unset(Engine *e, u64 address, u32 size, u32 origin, u32 number) {
    Memory *memory = allocation_at(e, address)->memory;
    u64 start = allocation_at(e, address)->offset + offset_in(address);
    if (cw_bytes_from(e, address) < size) return;
    if (memory->space == PRIVATE) fill(e->variables + e->request->variable_bytes + start, origin, size);
    else if (memory->space == SHARED) fill(memory->written + start, comes_from_mask(e, origin) ? STORED_ABSENT : STORED_UNSET, size);
    else if (!(e->sites[number].traits & COPIES)) cw_unset(e, origin, number);
}

// An aggregate may go to a buffer with unset members, but not with nothing else.
void cw_move(Engine *e, u64 to, u64 from, u32 write, u32 read) {
    u32 size = e->sites[read].size, unset = 0;
    u8 data[LARGEST_ACCESS], origins[LARGEST_ACCESS];
    copy(data, watched_read(e, from, read), size);
    if (e->origins != e->no_origins)
        for (u32 byte = 0; byte < size; byte++) unset += (origins[byte] = e->origins[byte]) != 0;
    copy(cw_write(e, to, write), data, size);
    if (unset == size && size > 1 && cw_space_of(e, to) == GLOBAL) return cw_unset(e, origins[0], write);
    for (u32 byte = 0; unset && byte < size; byte++)
        if (origins[byte]) cw_store_unset(e, to + byte, 1, origins[byte], write);
}

// An atomic has two halves, with its arithmetic in between. This one gives the old value.
u64 cw_peek(Engine *e, u64 address, u32 number) {
    Allocation *allocation = resolve(e, address, number);
    u64 bits = 0;
    if (!allocation) return 0;
    Memory *memory = allocation->memory;
    u64 start = allocation->offset + offset_in(address);
    if (memory->written && !(e->sites[number].traits & OVERWRITES)) require_written(e, memory->written + start, address, number);
    copy(&bits, (memory->space == PRIVATE ? e->variables : memory->data) + start, e->sites[number].size);
    return bits;
}

void cw_commit(Engine *e, u64 address, u32 number, u64 old, u64 bits) {
    Allocation *allocation = allocation_at(e, address);
    Memory *memory = allocation->memory;
    Access now = {&e->sites[number], number, memory->space, address >> ALLOCATION_SHIFT, offset_in(address)};
    Site *site = now.site;
    if (cw_bytes_from(e, address) < site->size) return;
    u64 start = allocation->offset + now.offset;
    int stores = site->action != ATOMIC_READ;
    e->fuel -= 16;
    if (memory->space == PRIVATE) {
        if (stores) copy(in_variables(e, start, number), &bits, site->size);
        return;
    }
    if (stores && old != bits) e->changes++;
    else if (site->action != ATOMIC_WRITE) poll(e, address);
    if (!memory->writable) {
        if (stores) needs_writable(e, memory);
        return;
    }
    note_ordered(e, memory, start, &now, old != bits);
    if (!stores) return;
    copy(memory->data + start, &bits, site->size);
    if (memory->written) mark_written(memory->written + start, site->size);
}
